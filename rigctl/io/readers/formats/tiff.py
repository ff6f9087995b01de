"""TIFF stacks: plain, ImageJ, OME and ScanImage."""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError
from rigctl.io.readers.arrays import TIFF_SUFFIXES
from rigctl.io.readers.base import FileReader
from rigctl.io.readers.columns import ColumnTable
from rigctl.io.readers.movie_file import MovieFile, frames_per_block
from rigctl.io.readers.opening import library, reading
from rigctl.io.readers.options import SECONDS, Hints, time_unit

_AXES = {"C": "channel", "Z": "plane", "P": "position", "S": "colour"}


class TiffReader(FileReader):
    suffixes = TIFF_SUFFIXES

    def sweeps(self, sheet: str | None) -> list[ColumnTable]:
        raise InputError(f"{self.path} is an image. Import it with --movie or --rois.")

    def movies(self, names: list[str], hints: Hints) -> list[MovieFile]:
        return open_tiff(self.path, names)


def open_tiff(path: Path, names: list[str]) -> list[MovieFile]:
    """`names`, such as C2 or Z1, choose among channels and planes.

    Empty for a later file of an OME set, whose frames come with the first.
    """
    chosen = _choices(path, names)
    with _opened(path) as tiff:
        position = _pick(path, chosen, "P", len(tiff.series))
        series = tiff.series[position]
        if series.is_multifile and series.pages[0].parent is not tiff:
            return []
        page = series.keyframe
        if any(one is None for one in series.pages if series.dataoffset is None):
            raise InputError(
                f"{path} lacks frames that its header lists. Is a file of the set missing?"
            )
        sizes, rate_hz = _layout(path, tiff, series)
        timed = next((k for k, (axis, n) in enumerate(sizes) if axis == "T" and n > 1), None)
        if timed is None:  # stacks often call their frames slices, or nothing at all
            timed = next((k for k, (axis, n) in enumerate(sizes) if axis != "C" and n > 1), None)
        key = tuple(
            slice(None) if k == timed else _pick(path, chosen, axis if axis in _AXES else "C", n)
            for k, (axis, n) in enumerate(sizes)
        )
        shape = [n for _, n in sizes]
        pages = np.atleast_1d(np.arange(prod(shape)).reshape(shape)[key])
        colour = _pick(path, chosen, "S", page.samplesperpixel)
        if unused := next((axis for axis, k in chosen.items() if k != 1), None):
            raise InputError(f"{path} has only one {_AXES[unused]}.")
        within = tuple(colour if axis == "S" else slice(None) for axis in page.axes)
        frame, dtype = (page.imagelength, page.imagewidth), np.dtype(series.dtype)
        starts_s = None
        if tiff.is_ome and timed is not None:
            at = {axis: k for (axis, _), k in zip(sizes, key, strict=True)}
            rate_hz, starts_s = _ome_times(tiff, position, at, len(pages))

    def blocks() -> Iterator[Array]:
        with _opened(path) as tiff:
            step = frames_per_block(frame, dtype)
            for start in range(0, len(pages), step):
                yield _read(tiff, position, pages[start : start + step])[(slice(None), *within)]

    return [MovieFile(path, (len(pages), *frame), dtype, blocks, rate_hz, starts_s)]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Open a TIFF, and raise if it is cut short, which tifffile only logs."""
    tifffile, damage = library("tifffile", "files"), []

    def listen(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            damage.append(re.sub(r"^<.*?> ", "", record.getMessage()))
        return False

    tifffile.logger().addFilter(listen)
    try:
        with reading(path, "TIFF"), ExitStack() as stack:
            tiff = stack.enter_context(tifffile.TiffFile(path))
            if len(tiff.series) > 1 and tiff.is_shaped:  # it was written a frame at a time
                tiff = stack.enter_context(tifffile.TiffFile(path, is_shaped=False))
            if damage or not tiff.series:
                cause = damage[0] if damage else "it has no image"
                raise InputError(f"{path} is damaged or cut short: {cause}.")
            yield tiff
    finally:
        tifffile.logger().removeFilter(listen)


def _read(tiff: Any, position: int, pages: Array) -> Array:
    series = tiff.series[position]
    page = series.keyframe
    frames = np.empty((len(pages), *page.shape), series.dtype)
    for frame, number in zip(frames, pages.tolist(), strict=True):
        if series.dataoffset is None:
            one = series.pages[number]
            with ExitStack() as stack:
                if (file := one.parent.filehandle).closed:  # another file of an OME set
                    file.open()
                    stack.callback(file.close)
                frame[:] = one.asarray()
        else:  # ImageJ lists only the first page of a large stack
            tiff.filehandle.seek(series.dataoffset + number * page.nbytes)
            tiff.filehandle.read_array(tiff.byteorder + series.dtype.char, out=frame)
    return frames


def _choices(path: Path, names: list[str]) -> dict[str, int]:
    found = [re.fullmatch(r"([CZPS]?)\s*(\d+)", name.upper()) for name in names]
    if not all(found):
        raise InputError(f"{path}: after its colon, write C2 for channel 2, or Z3 for plane 3.")
    return {match[1] or "C": int(match[2]) for match in found if match}


def _pick(path: Path, chosen: dict[str, int], axis: str, n: int) -> int:
    if n == 1:
        return 0
    if not 1 <= (k := chosen.pop(axis, 0)) <= n:
        raise InputError(
            f"{path} has {n} {_AXES[axis]}s. Write FILE:{axis}1 to take the first; commas join "
            "such choices."
        )
    return k - 1


def _layout(path: Path, tiff: Any, series: Any) -> tuple[list[tuple[str, int]], float | None]:
    """The axes that its pages run along, slowest first, and its frame rate if it says."""
    n_axes = series.ndim - series.keyframe.ndim
    sizes = list(zip(series.axes[:n_axes], series.shape, strict=False))
    if tiff.is_scanimage:
        return _scanimage(path, tiff)
    if tiff.is_imagej:
        about = tiff.imagej_metadata
        # Its `fps` is only the speed at which ImageJ plays the stack.
        unit = str(about.get("tunit", "s"))
        unit_s = 60 if unit == "min" else SECONDS.get(time_unit(unit) or "", 0)
        interval_s = about.get("finterval", 0) * unit_s
        return sizes, 1 / interval_s if interval_s > 0 else None
    return sizes, None


def _scanimage(path: Path, tiff: Any) -> tuple[list[tuple[str, int]], float | None]:
    """ScanImage's layout, counted from its pages: the planned frames are wrong after an abort."""
    first = tiff.pages.first
    text = first.software if "=" in first.software else first.description
    stated = tiff.scanimage_metadata.get("FrameData") or library("tifffile", "files").matlabstr2py(
        text
    )
    about = {key.rpartition(".")[2]: value for key, value in stated.items()}
    saved = about.get("channelSave", about.get("channelsSave", 1))
    channels = about.get("numberOfChannelsSave") or np.size(saved)
    fast_z = stated.get("SI.hFastZ.enable") or about.get("fastZEnable")
    planes = (
        fast_z and (about.get("numFramesPerVolumeWithFlyback") or about.get("numFramesPerVolume"))
    ) or 1
    n, over = divmod(len(tiff.pages), channels * planes)
    if over:
        raise InputError(
            f"{path}: its {len(tiff.pages)} pages do not divide into {channels} channels and "
            f"{planes} planes, so it stops in the middle of a frame or a volume."
        )
    rate_hz = about.get("scanFrameRate") or about.get("frameRate")
    rate_hz = rate_hz and rate_hz / planes / about.get("logAverageFactor", 1)
    return [("T", n), ("Z", planes), ("C", int(channels))], rate_hz


def _ome_times(
    tiff: Any, position: int, at: dict[str, Any], n: int
) -> tuple[float | None, Array | None]:
    def seconds(element: dict[str, Any], key: str) -> float:
        unit = time_unit(element.get(f"{key}Unit", "s"))
        return float(element.get(key, np.nan) * SECONDS[unit]) if unit else np.nan

    def listed(value: Any) -> list[Any]:
        return value if isinstance(value, list) else [value]

    images = library("tifffile", "files").xml2dict(tiff.ome_metadata)["OME"]["Image"]
    pixels = listed(images)[position]["Pixels"]
    planes = [
        plane
        for plane in listed(pixels.get("Plane", []))
        if all(plane.get(f"The{axis}", 0) == at.get(axis, 0) for axis in "CZ")
    ]
    starts = np.array(
        [seconds(plane, "DeltaT") for plane in sorted(planes, key=lambda p: p["TheT"])]
    )
    if len(starts) == n and (np.diff(starts) > 0).all():
        return float(1 / np.median(np.diff(starts))), starts - starts[0]
    interval_s = seconds(pixels, "TimeIncrement")
    return 1 / interval_s if interval_s > 0 else None, None
