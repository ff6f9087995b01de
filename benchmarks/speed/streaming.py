"""Durable streaming of frames."""

import os
import shutil
import tempfile
from pathlib import Path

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

    def plain():
        with (folder / "frames.raw").open("wb") as file:
            for _ in range(40):
                file.write(frames)
        os.sync()

    def clear():
        shutil.rmtree(folder)
        folder.mkdir()
        os.sync()

    title, gigabytes = "Storing 2,000 frames of 512 x 512", 40 * frames.nbytes / 1e9
    (wall_s, mine), (_, theirs) = race(title, ours, "acquire-zarr", peer, 9, clear) / gigabytes
    print(f"  {1 / wall_s:.2f} GB/s")
    print(f"  CPU per GB: {mine:.2f} s; acquire-zarr {theirs:.2f} s; {theirs / mine:.1f}x")
    race(title, ours, "one plain file", plain, 5, clear)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        streaming(Path(scratch))
