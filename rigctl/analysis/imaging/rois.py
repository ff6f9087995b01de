"""Regions of interest. A label image holds 0 for background, and each ROI's id inside it.

ROIs are numbered from 0 in the order of their ids, which may have gaps.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage, sparse, spatial

from rigctl.core.arrays import Array, robust_sd

_DIAMETERS_PX = np.geomspace(4, 40, 13)
_USUAL_DIAMETER_PX = 9.0
_RESPONSE_Z = 5.5


def ids(labels: Array) -> Array:
    flat = labels.ravel()
    found = np.unique(np.r_[flat[:1], flat[1:][flat[1:] != flat[:-1]]])  # one pixel of each run
    return found[found > 0]


def centres(labels: Array) -> Array:
    """The (row, column) centre of each ROI."""
    where = ndimage.center_of_mass(labels > 0, labels, ids(labels)) if labels.any() else []
    return np.reshape(where, (-1, 2))


def areas(labels: Array, known: Array) -> Array:
    """The pixels of each of the `known` ids, which include all that `labels` has."""
    return np.bincount(np.searchsorted(known, labels[labels > 0]), minlength=len(known))


def mean_diameter(labels: Array) -> float:
    n = len(ids(labels))
    return float(2 * np.sqrt(np.count_nonzero(labels) / n / np.pi)) if n else _USUAL_DIAMETER_PX


def described(labels: Array) -> dict[str, Array]:
    """The columns of a table of the ROIs."""
    known, (rows, columns) = ids(labels), centres(labels).T
    where = {"row_px": rows, "column_px": columns, "area_px": areas(labels, known)}
    return {"roi": np.arange(len(known)), "id": known, **where}


def typical_diameter(image: Array) -> float:
    """The size, in pixels, at which the image's bright spots stand out most."""
    k = max(1, min(image.shape) // 256)
    rows, columns = (n // k for n in image.shape)
    small = image[: rows * k, : columns * k].reshape(rows, k, columns, k).mean(axis=(1, 3))
    sizes, heights = _DIAMETERS_PX[max(min(rows, columns) / 2, 4) >= _DIAMETERS_PX], []
    for size in sizes:
        # Noise alone gives spots, and the smaller the higher.
        heights.append(max(_blobs(small, size).max() - 5 * _white(small, size), 0))
        if heights[-1] < 0.85 * max(heights):  # anything larger is a group of them
            break
    return float(k * sizes[np.argmax(heights)])


def find_resting(image: Array, *, diameter_px: float | None = None) -> Array:
    """A disc on each glomerulus that is brighter at rest than its surround."""
    image = np.asarray(image, dtype=np.float64)
    diameter_px = diameter_px or typical_diameter(image)
    blobs = _blobs(image, diameter_px)
    noise = _white(image, diameter_px)
    floor = max(8 * noise, 0.3 * float(np.quantile(blobs, 0.98)), 2e-3 * abs(image.mean()))
    return _discs(blobs, floor, diameter_px)


def find_responsive(maps: Sequence[Array], *, diameter_px: float | None = None) -> Array:
    """A disc on each spot that stands out from the noise in any of some dF/F maps."""
    strongest = np.max(maps, axis=0)
    diameter_px = diameter_px or typical_diameter(strongest)
    # Beyond the edge there is no tissue to average over, so the noise is larger near it.
    edges = (np.minimum(np.arange(n), np.arange(n)[::-1]) for n in strongest.shape)
    noisier = np.outer(*(np.sqrt(1 + np.exp(-((2.5 * e / diameter_px) ** 2))) for e in edges))
    score = np.zeros(strongest.shape)
    for image in maps:
        blobs = _blobs(image, diameter_px)
        # Responses spoil the spread of the blobs, but hardly that between neighbouring pixels.
        white = _white(image, diameter_px)
        noise = np.clip(robust_sd(blobs), white, 2 * white)
        score = np.maximum(score, blobs / noisier / max(noise, 0.02 * blobs.max(), 1e-9))
    return _discs(score, _RESPONSE_Z, diameter_px)


def merged(labels: Array, others: Array) -> Array:
    """`labels`, with new ids for those of `others` that lie mostly outside its ROIs."""
    size = int(others.max()) + 1
    free = np.bincount(others[labels == 0], minlength=size)
    new = free > 0.6 * np.bincount(others.ravel(), minlength=size)
    new[0] = False
    new_ids = np.where(new, labels.max() + np.cumsum(new), 0)
    return np.where(labels > 0, labels, new_ids[others]).astype(np.int32)


def with_disc(labels: Array, row: float, column: float, diameter_px: float) -> Array:
    """`labels` with a new ROI on the free pixels of a disc."""
    reach, changed = diameter_px / 2, labels.copy()
    top, left = (max(int(at - reach), 0) for at in (row, column))
    near = changed[top : top + int(diameter_px) + 2, left : left + int(diameter_px) + 2]
    rows, columns = np.ogrid[top : top + near.shape[0], left : left + near.shape[1]]
    near[(np.hypot(rows - row, columns - column) <= reach) & (near == 0)] = labels.max() + 1
    return changed


class RoiMeans:
    """Each ROI's mean in a frame, and the mean of the tissue around it that is in no ROI."""

    def __init__(self, labels: Array) -> None:
        known = ids(labels)
        self._n = n = len(known)
        diameter = mean_diameter(labels)
        # Free pixels are summed in blocks first, so that each pixel is read only once.
        size = max(2, round(diameter / 2))
        rows, columns = np.indices(labels.shape) // size
        blocks = rows * (columns.max() + 1) + columns
        free = ~ndimage.binary_dilation(labels > 0, iterations=max(1, round(diameter / 8)))
        groups = np.where(labels > 0, np.searchsorted(known, labels), n + blocks).ravel()
        used = np.flatnonzero(free | (labels > 0))
        counts = np.bincount(groups[used], minlength=n + blocks.max() + 1)
        places = groups[used].astype(np.int32), used.astype(np.int32)
        ones = np.ones(len(used), np.float32)
        self._sums = sparse.csr_array((ones, places), (len(counts), labels.size))
        self._areas, counts = counts[:n], counts[n:]

        middles = (
            np.column_stack(np.divmod(np.arange(len(counts)), columns.max() + 1)) + 0.5
        ) * size
        trees = spatial.KDTree(centres(labels) + 0.5), spatial.KDTree(middles)
        near = trees[0].sparse_distance_matrix(trees[1], 3 * diameter, output_type="ndarray")
        weights = np.exp(-0.5 * (near["v"] / (1.5 * diameter)) ** 2)
        pixels = np.bincount(near["i"], weights * counts[near["j"]], n)
        # A surround that is much smaller than its ROI would add more noise than it takes.
        scale = np.where(pixels >= self._areas / 2, 1 / np.maximum(pixels, 1e-9), 0)
        places = near["i"], near["j"]
        self._around = sparse.csr_array((weights * scale[near["i"]], places), (n, len(counts)))

    def __call__(self, frame: Array) -> Array:
        """As (2, roi). An ROI that has no free tissue around it has a surround of 0."""
        sums = self._sums @ np.asarray(frame, np.float32).ravel()
        return np.array([sums[: self._n] / self._areas, self._around @ sums[self._n :]], "f4")


def _blobs(image: Array, diameter_px: float) -> Array:
    """A difference of Gaussians, which peaks on discs of this size."""
    inner = ndimage.gaussian_filter(np.asarray(image, np.float32), diameter_px / 4)
    blobs: Array = inner - ndimage.gaussian_filter(inner, diameter_px / 4 * np.sqrt(3))
    return blobs


def _white(image: Array, diameter_px: float) -> float:
    """The SD that independent noise in the image's pixels gives to its blobs."""
    return float(0.76 * robust_sd(np.diff(image)) / np.sqrt(2) / diameter_px)


def _discs(score: Array, floor: float, diameter_px: float) -> Array:
    highest = score == ndimage.maximum_filter(score, size=int(diameter_px) | 1)
    peaks, n = ndimage.label(highest & (score > floor))
    if not n:
        return np.zeros(score.shape, dtype=np.int32)
    pixels = np.indices(score.shape).reshape(2, -1).T
    tree = spatial.KDTree(centres(peaks))
    distance, nearest = tree.query(pixels, distance_upper_bound=diameter_px / 2)
    return np.where(np.isfinite(distance), nearest + 1, 0).reshape(score.shape).astype(np.int32)
