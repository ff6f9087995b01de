"""What the ROI editor does to a label image. Positions are (x, y) from the image's corner."""

import numpy as np

from rigctl.analysis import rois
from rigctl.analysis.arrays import Array


def lasso(shape: tuple[int, ...], path: Array) -> Array:
    """The pixels on a path, and inside it."""
    from PIL import Image, ImageDraw

    image = Image.new("1", (shape[1], shape[0]))
    ImageDraw.Draw(image).polygon(np.floor([*path, path[0]]).ravel().tolist(), fill=1)
    return np.array(image)


def added(labels: Array, inside: Array) -> Array:
    return np.where(inside & (labels == 0), labels.max() + 1, labels)


def erased(labels: Array, touched: Array) -> Array:
    return np.where(np.isin(labels, labels[touched]), 0, labels)


def moved(labels: Array, start: Array, end: Array) -> Array:
    """The ROI under `start` keeps its number, and takes no pixel from another."""
    held = labels[lasso(labels.shape, start[None])]
    if not held.any():
        return labels
    places = np.argwhere(labels == held[0]) + np.round(end - start)[::-1].astype(int)
    rows, columns = places[((places >= 0) & (places < labels.shape)).all(axis=1)].T
    rest = np.where(labels == held[0], 0, labels)
    rest[rows, columns] = np.where(rest[rows, columns], rest[rows, columns], held[0])
    return rest


def with_new_ids(before: Array, after: Array, highest: int) -> Array:
    """An ROI is known across days by its id, so that of an erased one is not used again."""
    return np.where(after > before.max(), after - before.max() + highest, after)


def found(
    labels: Array, resting: Array, responsive: Array | None, diameter_px: float | None
) -> Array:
    at_rest = rois.find_resting(resting, diameter_px=diameter_px)
    return rois.merged(labels if responsive is None else rois.merged(labels, responsive), at_rest)
