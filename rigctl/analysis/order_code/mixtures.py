"""Whether a binary mixture's Q-vector lies on the way from one component's to the other's."""

from dataclasses import dataclass

import numpy as np

from rigctl.core.arrays import Array

from .vectors import unit

_TRIPLETS = 5000


@dataclass(frozen=True)
class Triangles:
    """A point between two ends. The detour is insensitive, so the other measures come with it."""

    direct: Array
    """From end to end."""
    detour: Array
    """From end to end through the point."""
    along: Array
    """0 at the first end, and 1 at the second."""
    aside: Array
    """The distance from the straight line, as a share of its length."""
    off_plane_deg: Array
    """Q-vectors have much the same length, so their geodesic is an arc in the plane of the ends."""

    @property
    def between(self) -> Array:
        found: Array = (self.along > 0) & (self.along < 1)
        return found


def triangles(first: Array, point: Array, second: Array) -> Triangles:
    """Each is (triangle, dimension), and the two ends differ."""
    line, out = second - first, point - first
    direct = np.linalg.norm(line, axis=1)
    detour = np.linalg.norm(out, axis=1) + np.linalg.norm(second - point, axis=1)
    along = np.vecdot(out, line) / direct**2
    aside = np.linalg.norm(out - along[:, None] * line, axis=1) / direct
    u, heading = unit(first), unit(point)
    v = unit(second - np.vecdot(second, u)[:, None] * u)
    in_plane = np.minimum(np.hypot(np.vecdot(heading, u), np.vecdot(heading, v)), 1)
    return Triangles(direct, detour, along, aside, np.degrees(np.arccos(in_plane)))


def arbitrary_triangles(q: Array, rng: np.random.Generator) -> Triangles:
    """Of any three odors in one animal, from (animal, odor, concentration, dimension)."""
    animal, level = (rng.integers(q.shape[axis], size=(_TRIPLETS, 1)) for axis in (0, 2))
    picks = np.unique(
        np.hstack([animal, level, rng.integers(q.shape[1], size=(_TRIPLETS, 3))]), axis=0
    )
    corners = q[picks[:, :1], picks[:, 2:], picks[:, 1:2]]
    apart = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2) > 1e-9
    return triangles(*corners[(apart & corners.any(axis=2)).all(axis=1)].swapaxes(0, 1))


def in_order(series: Array, share: Array, along: Array) -> float:
    """Of the pairs of mixtures within a series, the share that lie in the order of their ratios."""
    pairs = (series[:, None] == series) & (share[:, None] < share)
    return float(np.mean((along[:, None] < along)[pairs])) if pairs.any() else np.nan
