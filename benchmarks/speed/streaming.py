"""Durable streaming of frames."""

import os
import shutil
import tempfile
from pathlib import Path
from time import process_time
from timeit import timeit

import acquire_zarr as aqz
import numpy as np
from scipy import ndimage

from rigctl.storage import StreamWriter

from . import RNG, race


def streaming(folder):
    frames = RNG.poisson(ndimage.zoom(RNG.uniform(200, 2000, (8, 8)), 64).clip(50), (50, 512, 512))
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
    gigabytes = 40 * frames.nbytes / 1e9
    costs = [
        [timeit(work, timer=process_time, number=1) for work in (ours, peer)] for _ in range(3)
    ]
    mine, theirs = np.median(costs, axis=0) / gigabytes
    print(f"CPU per GB: {mine:.2f} s; acquire-zarr {theirs:.2f} s; {theirs / mine:.1f}x")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        streaming(Path(scratch))
