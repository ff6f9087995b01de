"""rigctl beside its peers, interleaved, on seeded synthetic inputs.

python -m pip install ".[peers]" && python benchmarks/peers.py
"""

import os
import shutil
import tempfile
import time
from pathlib import Path

import acquire_zarr as aqz
import numpy as np
from pyret import filtertools
from scipy import ndimage

from rigctl.analysis import lnp, rois
from rigctl.storage import StreamWriter

RNG = np.random.default_rng(2027)


def race(name, ours, peer_name, peer, rounds=5):
    seconds = {ours: [], peer: []}
    for _ in range(rounds):
        for work, times in seconds.items():
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    mine, theirs = (np.median(times) for times in seconds.values())
    print(f"{name}: {1000 * mine:.3g} ms; {peer_name} {1000 * theirs:.4g} ms; {theirs / mine:.1f}x")


def kernels(minutes):
    x = RNG.standard_normal(60_000 * minutes)
    spikes = (np.flatnonzero(RNG.random(len(x)) < 0.05) + 0.5) / 1000
    times, options = np.arange(len(x)) / 1000, {"rate_hz": 1000, "n_lags": 256}
    for name in ("sta", "stc"):
        race(
            f"{name.upper()}, {minutes} min, 256 lags",
            lambda name=name: getattr(lnp, name)(x, spikes, **options),
            "pyret",
            lambda name=name: getattr(filtertools, name)(times, x, spikes, 256),
        )


def traces():
    labels = np.zeros((512, 512), int)
    for k, (row, column) in enumerate(RNG.integers(0, 492, (250, 2)), 1):
        labels[row : row + 18, column : column + 18] = k
    frames, index = RNG.poisson(400, (50, 512, 512)).astype(np.uint16), np.unique(labels)[1:]
    race(
        "250 ROIs in 50 frames of 512 x 512",
        lambda: rois.RoiMeans(labels)(frames),
        "ndimage",
        lambda: [ndimage.mean(frame, labels, index) for frame in frames],
    )


def streaming(folder):
    frames = RNG.poisson(ndimage.zoom(RNG.uniform(200, 2000, (8, 8)), 64), (50, 512, 512))
    frames, path = frames.astype(np.uint16), folder / "frames.zarr"

    def ours():
        with StreamWriter(path, row_shape=(512, 512), dtype="uint16", rate_hz=100) as writer:
            for frame in (frame for _ in range(40) for frame in frames):
                writer.append(frame[None])
        os.sync()
        shutil.rmtree(path)

    def peer():
        axes = [("t", aqz.DimensionType.TIME, 0, 32, 1)]
        axes += [(name, aqz.DimensionType.SPACE, 512, 256, 2) for name in "yx"]
        keys = ("name", "kind", "array_size_px", "chunk_size_px", "shard_size_chunks")
        blosc = aqz.CompressionSettings(
            compressor=aqz.Compressor.BLOSC1,
            codec=aqz.CompressionCodec.BLOSC_LZ4,
            level=1,
            shuffle=2,
        )
        array = aqz.ArraySettings(
            dimensions=[aqz.Dimension(**dict(zip(keys, axis, strict=True))) for axis in axes],
            data_type=np.uint16,
            compression=blosc,
        )
        stream = aqz.ZarrStream(aqz.StreamSettings(store_path=str(path), arrays=[array]))
        for frame in (frame for _ in range(40) for frame in frames):
            stream.append(frame)
        stream.close()
        os.sync()
        shutil.rmtree(path)

    race("Storing 2,000 frames of 512 x 512", ours, "acquire-zarr", peer)


if __name__ == "__main__":
    kernels(1)
    kernels(10)
    traces()
    with tempfile.TemporaryDirectory() as scratch:
        streaming(Path(scratch))
