"""From a plume movie, or from readings with positions, to samples at each location."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rigctl.core.arrays import Array, positive, whole
from rigctl.errors import InputError, suggest

JITTER_PX = 3
_FLOWS = ("right", "left", "down", "up")
_LEAST_GAIN = 0.02
_BATCH_BYTES = 64 << 20

Region = tuple[int, int, int, int]
"""The first and last row, then the first and last column."""


def grids(
    shape: tuple[int, int], region: Region | None = None, flow: str = "right"
) -> dict[str, Array]:
    """Nine sets of (row, column) pixels, in a picture whose air goes the way of `flow`.

    They span `region`: by default the middle 80% along the flow, and the middle half across it.
    """
    height, width = shape
    if flow not in _FLOWS:
        raise InputError(f'The air cannot flow "{flow}". {suggest(flow, _FLOWS)}')
    upright = flow in ("up", "down")
    y, x = (0.1, 0.25) if upright else (0.25, 0.1)
    top, bottom, left, right = region or (y * height, (1 - y) * height, x * width, (1 - x) * width)
    if not (0 <= top < bottom < height and 0 <= left < right < width):
        raise InputError(
            f"The region is rows {top:g} to {bottom:g} and columns {left:g} to {right:g}, but the "
            f"movie has {height} rows and {width} columns, from 0."
        )

    def grid(across: ArrayLike, along: ArrayLike) -> Array:
        downwind = np.subtract(1, along) if flow in ("left", "up") else along
        rows, columns = np.meshgrid(*((downwind, across) if upright else (across, downwind)))
        points = [top + rows * (bottom - top), left + columns * (right - left)]
        pixels = np.floor(points).astype(int).reshape(2, -1).T
        return np.unique(pixels, axis=0)

    four, seven, line = (np.linspace(0, 1, n) for n in (4, 7, 16))
    return {
        "full": grid(seven, seven),
        "narrow": grid(np.linspace(1 / 3, 2 / 3, 4), four),
        "wide": grid(four, four),
        "across, near": grid(line, 0),
        "across, middle": grid(line, 0.5),
        "across, far": grid(line, 1),
        "along, centre": grid(0.5, line),
        "along, side": grid(0.75, line),
        "along, edge": grid(1, line),
    }


def jittered(points: ArrayLike, jitter_px: int = JITTER_PX) -> Array:
    """(5, point, 2): the points, and then the points moved along each diagonal."""
    offsets = jitter_px * np.array([(0, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)])
    moved: Array = np.asarray(points) + offsets[:, None]
    return moved


@dataclass(frozen=True)
class Movie:
    """`frames` is (time, row, column), and may be anything that slices like an array.

    A concentration is (frame - background) / (flat - background) / source. A pixel is obscured
    where that flat field is under 2% of its bright parts, or where `obscured` is true.
    """

    frames: Any
    background: Array | None = None
    flat: Array | None = None
    obscured: Array | None = None
    source: float = 1.0

    def __post_init__(self) -> None:
        positive("source", self.source)
        if len(self.frames.shape) != 3:
            raise InputError(f"A movie is (time, row, column), not {self.frames.shape}.")
        for name in ("background", "flat", "obscured"):
            if (image := getattr(self, name)) is not None and image.shape != self.frames.shape[1:]:
                raise InputError(
                    f"The {name} image has shape {image.shape}, but the movie's frames have "
                    f"{self.frames.shape[1:]}."
                )

    def at(self, points: ArrayLike) -> Array:
        """(..., time) concentrations at (..., 2) pixels; NaN where obscured or out of frame."""
        asked, (n, *shape) = np.asarray(points), self.frames.shape
        inside = np.clip(asked, 0, np.array(shape) - 1)
        pixels = inside[..., 0], inside[..., 1]
        step = max(1, _BATCH_BYTES // (8 * shape[0] * shape[1]))
        parts = [np.asarray(self.frames[k : k + step])[:, *pixels] for k in range(0, n, step)]
        dark = np.zeros(shape) if self.background is None else self.background.astype(float)
        gain = np.ones(shape) if self.flat is None else self.flat - dark
        seen = gain[pixels] > _LEAST_GAIN * max(np.nanquantile(gain, 0.9), 0)
        seen &= (inside == asked).all(axis=-1)
        if self.obscured is not None:
            seen &= self.obscured[pixels] == 0
        light = np.concatenate(parts) - dark[pixels]
        if parts[0].dtype.kind in "iu" and (np.ptp(gain) or np.ptp(dark)):
            # Whole counts, once corrected, fall on steps that differ between pixels, and a code
            # would read the location off those. So each count is spread over its own step.
            light += np.random.default_rng(0).uniform(-0.5, 0.5, light.shape)
        corrected = light / np.where(seen, gain[pixels] * self.source, np.nan)
        return np.asarray(np.moveaxis(corrected, 0, -1))


def by_position(positions: ArrayLike, values: ArrayLike, *, n_bins: int) -> dict[str, Array]:
    """Readings in bins of position that hold about equally many, named by their ranges."""
    where, readings = np.asarray(positions, dtype=float), np.asarray(values, dtype=float)
    kept = ~np.isnan(where) & ~np.isnan(readings)
    where, readings = where[kept], readings[kept]
    if not len(where):
        raise InputError("No reading has both a position and a value.")
    edges = np.quantile(where, np.arange(1, whole("n_bins", n_bins)) / n_bins)
    bins = np.searchsorted(edges, where, side="right")
    groups = [bins == k for k in np.unique(bins)]
    for digits in range(3, 18):  # as many as tell the bins apart
        names = [f"{where[g].min():.{digits}g} to {where[g].max():.{digits}g}" for g in groups]
        if len(set(names)) == len(names):
            break
    return {name: readings[group] for name, group in zip(names, groups, strict=True)}
