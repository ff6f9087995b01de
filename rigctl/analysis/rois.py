"""Regions of interest. A label image holds 0 for background, and 1, 2, ... for the ROIs."""

import numpy as np
from scipy import ndimage, spatial

from .arrays import Array, robust_sd


def find_resting(image: Array, *, diameter_px: float) -> Array:
    """A disc on each glomerulus that is brighter at rest than its surround."""
    image = np.asarray(image, dtype=np.float64)
    radius = diameter_px / 2
    blobs = ndimage.gaussian_filter(image, radius / 2) - ndimage.gaussian_filter(image, radius)
    # Smoothing over a blob leaves about 1 / (2 radius) of the pixel noise.
    noise = robust_sd(np.diff(image)) / np.sqrt(2) / (2 * radius)
    peaks = blobs == ndimage.maximum_filter(blobs, size=int(diameter_px) | 1)
    floor = max(6 * noise, 0.2 * float(np.quantile(blobs, 0.98)), 1e-9 * abs(image.mean()))
    found = np.argwhere(peaks & (blobs > floor))
    if not len(found):
        return np.zeros(image.shape, dtype=np.int32)
    pixels = np.argwhere(np.ones(image.shape, dtype=bool))
    distance, nearest = spatial.KDTree(found).query(pixels, distance_upper_bound=radius)
    return np.where(np.isfinite(distance), nearest + 1, 0).reshape(image.shape).astype(np.int32)


class RoiMeans:
    """Each ROI's mean in each frame, with ROIs in the order of their labels."""

    def __init__(self, labels: Array) -> None:
        flat = labels.ravel()
        inside = np.flatnonzero(flat)
        self._pixels = inside[np.argsort(flat[inside], kind="stable")]
        self.labels, self._starts, self._sizes = np.unique(
            flat[self._pixels], return_index=True, return_counts=True
        )

    def __call__(self, frames: Array) -> Array:
        pixels = frames.reshape(len(frames), -1).take(self._pixels, axis=1)
        means: Array = np.add.reduceat(pixels, self._starts, axis=1, dtype=np.float64) / self._sizes
        return means


def centres(labels: Array) -> Array:
    """The (row, column) centre of each ROI."""
    return RoiMeans(labels)(np.indices(labels.shape)).T
