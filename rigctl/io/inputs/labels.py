"""ROIs, as a label image: 0 outside them, and 1, 2, ... inside."""

import os
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError
from rigctl.io.readers.arrays import TIFF_SUFFIXES, read_array, split_source
from rigctl.io.readers.opening import library, reading, require_size, unpacked_bytes
from rigctl.io.readers.variables import SUFFIXES
from rigctl.model.settings import AnalysisSettings
from rigctl.storage.session import Session

Pixels = tuple[Array, ...]
"""Rows and columns."""


def read_labels(source: str | os.PathLike[str], shape: tuple[int, ...]) -> Array:
    """From ImageJ's .zip or .roi, NWB, a label image, a mask, or a stack of masks."""
    path, name = split_source(str(source))
    if (suffix := path.suffix.lower()) in (".zip", ".roi"):
        return _painted(path, _imagej(path, shape), shape)
    if suffix == ".nwb":
        from rigctl.io.readers.formats.nwb import masks_in

        return _painted(path, masks_in(path, name), shape)
    image = read_array(source) if suffix in TIFF_SUFFIXES + SUFFIXES else _picture(path)
    if image.ndim == 3 and shape in (image.shape[1:], image.shape[:2]) and suffix != ".png":
        masks = image if image.shape[1:] == shape else np.moveaxis(image, 2, 0)
        return _painted(path, ((f"{k + 1}", m.nonzero()) for k, m in enumerate(masks)), shape)
    if image.ndim == 2 and image.shape != shape:
        raise InputError(f"{path} is {_size(image.shape)}, but frames are {_size(shape)}.")
    whole = image.dtype.kind in "fiub" and ((image >= 0) & (image < 2**31) & (image % 1 == 0)).all()
    if image.ndim != 2 or not whole or not image.any():
        raise InputError(f"{path} must be greyscale, with 0 outside the ROIs and 1, 2, ... inside.")
    if len(np.unique(image[image > 0])) == 1:  # a mask, in which each patch is an ROI
        from scipy import ndimage

        image = ndimage.label(image, np.ones((3, 3)))[0]
    return image.astype(np.int32)


def rois_for(session: Session, settings: AnalysisSettings) -> Array | None:
    """The session's own ROIs, unless `settings` name another file."""
    name = settings.glomeruli.rois
    if name == session.settings.glomeruli.rois:
        return session.given_rois
    if name and not len(session.frames):
        raise InputError(f"analysis.glomeruli.rois: {session.path} has no frames.")
    return read_labels(name, session.frames.shape[1:]) if name else None


def _size(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))


def _picture(path: Path) -> Array:
    from PIL import Image

    with reading(path, "an image"), Image.open(path) as image:
        return np.array(image)


def _imagej(path: Path, shape: tuple[int, ...]) -> Iterator[tuple[str, Pixels]]:
    roifile = library("roifile", "files")
    with reading(path, "ImageJ ROIs"):
        if path.suffix.lower() == ".zip":
            require_size(path, unpacked_bytes(path))
            with zipfile.ZipFile(path) as archive:
                # Zipping on a Mac adds a hidden twin of each file.
                names = [
                    n
                    for n in archive.namelist()
                    if n.lower().endswith(".roi") and "/._" not in f"/{n}"
                ]
                rois = [roifile.ImagejRoi.frombytes(archive.read(name)) for name in names]
        else:
            rois = [roifile.ImagejRoi.fromfile(path)]
    for number, roi in enumerate(rois, 1):
        name = roi.name or str(number)
        if roi.roitype.name in ("LINE", "POLYLINE", "FREELINE", "ANGLE", "POINT", "NOROI"):
            raise InputError(f'{path}: the ROI "{name}" is a line or a point, not an area.')
        if (
            roi.bottom > shape[0] + 1 + (roi.bottom - roi.top) / 2
            or roi.right > shape[1] + 1 + (roi.right - roi.left) / 2
        ):
            raise InputError(f'{path}: the ROI "{name}" lies outside frames of {_size(shape)}.')
        yield name, _inside(roi, shape)


def _inside(roi: Any, shape: tuple[int, ...]) -> Pixels:
    """As in ImageJ, outlines run along pixels' edges, and a pixel is in if its centre is."""
    from skimage.measure import points_in_poly

    box = np.mgrid[
        max(roi.top, 0) : min(roi.bottom + 1, shape[0]),
        max(roi.left, 0) : min(roi.right + 1, shape[1]),
    ]
    rows, columns = box.reshape(2, -1)
    centres = np.column_stack([columns + 0.5, rows + 0.5])
    if roi.roitype.name == "OVAL":
        corners = np.array([[roi.left, roi.top], [roi.right, roi.bottom]])
        offsets = (centres - corners.mean(axis=0)) / (np.ptp(corners, axis=0).clip(1) / 2)
        inside = (offsets**2).sum(axis=1) <= 1
    else:
        # A centre that lies on an outline belongs to one side only.
        hits = [
            points_in_poly(centres - [1e-6, 0], outline) for outline in roi.coordinates(multi=True)
        ]
        inside = np.logical_xor.reduce(hits)
    return rows[inside], columns[inside]


def _painted(path: Path, rois: Iterable[tuple[str, Pixels]], shape: tuple[int, ...]) -> Array:
    """A pixel that ROIs share goes to none of them, so that no signal leaks between them."""
    labels, names = np.zeros(shape, np.int32), []
    for name, pixels in rois:
        names.append(name)
        if any((at >= n).any() for at, n in zip(pixels, shape, strict=True)):
            raise InputError(f'{path}: the ROI "{name}" lies outside frames of {_size(shape)}.')
        labels[pixels] = np.where(labels[pixels] == 0, len(names), -1)
    if not names:
        raise InputError(f"{path} holds no ROI.")
    labels = labels.clip(0)
    if len(empty := np.setdiff1d(np.arange(len(names)), labels - 1)):
        raise InputError(
            f'{path}: the ROI "{names[empty[0]]}" has no pixel of its own. Is it there twice, or '
            "inside another?"
        )
    return labels
