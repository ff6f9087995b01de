"""Changes to a label image that are drawn by hand. Positions are (x, y) from its corner."""

import numpy as np
from PIL import Image, ImageDraw

from rigctl.core.arrays import Array


def lasso(shape: tuple[int, ...], path: Array) -> Array:
    """The pixels on a path, and inside it."""
    image = Image.new("1", (shape[1], shape[0]))
    ImageDraw.Draw(image).polygon(np.floor([*path, path[0]]).ravel().tolist(), fill=1)
    return np.array(image)


def added(labels: Array, inside: Array) -> Array:
    return np.where(inside & (labels == 0), labels.max() + 1, labels)


def erased(labels: Array, touched: Array) -> Array:
    kept = np.arange(labels.max() + 1, dtype=labels.dtype)
    kept[labels[touched]] = 0
    return np.asarray(kept[labels])


def moved(labels: Array, start: Array, end: Array) -> Array:
    """The ROI under `start` keeps its number, and takes no pixel from another."""
    held = labels[lasso(labels.shape, start[None])]
    if not held.any():
        return labels
    own = np.flatnonzero(labels == held[0])
    shift = np.round(end - start)[::-1].astype(int)
    places = np.transpose(np.unravel_index(own, labels.shape)) + shift
    rows, columns = places[((places >= 0) & (places < labels.shape)).all(axis=1)].T
    rest = labels.copy()
    rest.put(own, 0)
    rest[rows, columns] = np.where(rest[rows, columns], rest[rows, columns], held[0])
    return rest
