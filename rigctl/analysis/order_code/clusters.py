"""Two clusters of receptors, by a watershed of their density on the first two axes."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.morphology import local_maxima, reconstruction
from skimage.segmentation import watershed as flood

from rigctl.core.arrays import Array

GRID, SMOOTHING_BINS = 0.1, 1.3


@dataclass(frozen=True)
class Basins:
    """A plain watershed finds any number of basins, so all but the two deepest are merged."""

    density: Array
    corner: Array
    labels: Array
    """0 or 1 for each bin; all 0 if there is only one peak."""
    n_peaks: int
    """Before merging."""
    depth: float
    """How far the second peak stands above the pass to the first, over their counting noise."""

    def of(self, coordinates: Array) -> Array:
        """The cluster of each point, also of one outside the grid."""
        bins = ((coordinates[:, :2] - self.corner) // GRID).astype(int)
        found: Array = self.labels[tuple(np.clip(bins, 0, np.array(self.labels.shape) - 1).T)]
        return found


def watershed(coordinates: Array) -> Basins:
    """Split glomeruli into two clusters, by their density on the first two axes.

    Parameters
    ----------
    coordinates : array of (glomerulus, dimension)
        In the receptor space, as `embed` gives them.

    Returns
    -------
    Basins
    """
    plane = coordinates[:, :2]
    corner = plane.min(axis=0) - 2 * GRID
    bins = ((plane - corner) // GRID).astype(int)
    counts = np.zeros(bins.max(axis=0) + 3)
    np.add.at(counts, tuple(bins.T), 1)
    density = ndimage.gaussian_filter(counts, SMOOTHING_BINS, mode="constant")
    markers = np.zeros(density.shape, dtype=int)
    markers.flat[density.argmax()] = 1
    above_pass = density - reconstruction(density * markers, density)
    second = above_pass.argmax()
    height, peak = above_pass.flat[second], density.flat[second]
    depth = float(height / np.sqrt(2 * peak - height)) if height else 0.0
    if depth:
        markers.flat[second] = 2
    labels = flood(-density, markers, connectivity=2) - 1
    n_peaks = ndimage.label(local_maxima(density), np.ones((3, 3)))[1]
    return Basins(density, corner, labels, int(n_peaks), depth)


def agreement(a: Array, b: Array) -> float:
    """The share of points that two splits treat alike, whichever cluster each calls 0."""
    same = float(np.mean(a == b))
    return max(same, 1 - same)


def stability(coordinates: Array, rng: np.random.Generator, n: int = 50) -> float:
    """The mean agreement with the splits of resampled points. 0.5 is none."""
    found = watershed(coordinates).of(coordinates)
    again = (watershed(rng.choice(coordinates, len(coordinates))) for _ in range(n))
    return float(np.mean([agreement(found, basins.of(coordinates)) for basins in again]))


def one_cloud_p(coordinates: Array, rng: np.random.Generator, n: int = 199) -> float:
    """How often one even cloud of this shape and size has so deep a second peak.

    An even ellipse is the single cloud that most readily shows one.
    """
    size, semi_axes = len(coordinates), 2 * coordinates[:, :2].std(axis=0)
    depth, deeper = watershed(coordinates).depth, 0
    for _ in range(n):
        points = np.sqrt(rng.random(size)) * np.exp(2j * np.pi * rng.random(size))
        deeper += watershed(np.column_stack([points.real, points.imag]) * semi_axes).depth >= depth
    return (deeper + 1) / (n + 1)
