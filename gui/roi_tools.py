"""What the ROI editor does to a label image. Positions are (x, y) from the image's corner."""

from pathlib import Path

import numpy as np

from rigctl.analysis.arrays import Array
from rigctl.api.sessions import amend
from rigctl.model.edits import ROIS, Edit
from rigctl.storage.session import Session
from rigctl.storage.stream import refuse_existing


def disc(shape: tuple[int, ...], x: float, y: float, diameter_px: float) -> Array:
    """At least the pixel under the point."""
    rows, columns = np.indices(shape, sparse=True)
    near = np.hypot(rows + 0.5 - y, columns + 0.5 - x) <= diameter_px / 2
    inside: Array = near | ((rows == np.floor(y)) & (columns == np.floor(x)))
    return inside


def lasso(shape: tuple[int, ...], path: Array) -> Array:
    from PIL import Image, ImageDraw

    image = Image.new("1", (shape[1], shape[0]))
    ImageDraw.Draw(image).polygon(np.floor(path).ravel().tolist(), fill=1)
    return np.array(image)


def added(labels: Array, inside: Array) -> Array:
    return np.where(inside & (labels == 0), labels.max() + 1, labels)


def erased(labels: Array, touched: Array) -> Array:
    return np.where(np.isin(labels, labels[touched]), 0, labels)


def moved(labels: Array, start: Array, end: Array) -> Array:
    """The ROI under `start` keeps its number, and takes no pixel from another."""
    held = labels[disc(labels.shape, start[0], start[1], 0)]
    if not held.any():
        return labels
    places = np.argwhere(labels == held[0]) + np.round(end - start)[::-1].astype(int)
    rows, columns = places[((places >= 0) & (places < labels.shape)).all(axis=1)].T
    rest = np.where(labels == held[0], 0, labels)
    rest[rows, columns] = np.where(rest[rows, columns], rest[rows, columns], held[0])
    return rest


def centres(labels: Array) -> tuple[Array, Array, Array]:
    """Each ROI's number, x and y."""
    rows, columns = np.nonzero(labels)
    ids, which, sizes = np.unique(labels[rows, columns], return_inverse=True, return_counts=True)
    return ids, np.bincount(which, columns) / sizes + 0.5, np.bincount(which, rows) / sizes + 0.5


def found(labels: Array, resting: Array, responsive: Array | None, diameter_px: float) -> Array:
    from rigctl.analysis import rois

    at_rest = rois.find_resting(resting, diameter_px=diameter_px)
    return rois.merged(labels if responsive is None else rois.merged(labels, responsive), at_rest)


def read(path: Path, shape: tuple[int, ...]) -> Array:
    from rigctl.exchange.labels import read_labels

    return read_labels(path, shape)


def apply(path: Path, labels: Array) -> Session:
    return amend(path, Edit(ROIS, values=labels))


def write(labels: Array, path: Path) -> Path:
    from PIL import Image

    refuse_existing(path := path if path.suffix else path.with_suffix(".tif"))
    Image.fromarray(labels.astype(np.uint16)).save(path)
    return path
