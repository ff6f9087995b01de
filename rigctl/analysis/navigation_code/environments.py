"""A plume, sampled on one or more grids of locations."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from rigctl.analysis import plume
from rigctl.core.arrays import Array, whole
from rigctl.errors import InputError

from .codes import Samples
from .comparison import KEYS, LEAST_SAMPLES, Method, compare
from .movies import JITTER_PX, Movie, Region, grids, jittered

if TYPE_CHECKING:
    import pandas

N_FRAMES, _MOST_FRAMES = 36_000, 360_000
_PICTURE_FRAMES, _PICTURE_PX = 1000, 135


@dataclass(frozen=True)
class Grid:
    samples: list[list[Array]]
    """(jitter, location, time), with the locations themselves first."""
    labels: list[str]
    points: Array | None = None

    def compare(self, *, sweeps: bool = False, method: Method = "recommended") -> pandas.DataFrame:
        """`compare`, averaged over the jittered positions."""
        import pandas

        found = pandas.concat(compare(s, sweeps=sweeps, method=method) for s in self.samples)
        return found.groupby(KEYS, sort=False, as_index=False).mean()


@dataclass(frozen=True)
class Environment:
    name: str
    grids: dict[str, Grid]
    """The main one first."""
    pictures: Array | None = None
    """One frame and the mean, of every `picture_step`th pixel."""
    picture_step: int = 1
    is_synthetic: bool = False

    @classmethod
    def of_samples(cls, name: str, samples: Samples | Mapping[str, ArrayLike]) -> Environment:
        """A plume that was sampled at a few locations.

        Parameters
        ----------
        name : str
            For the report.
        samples : array of (location, time), or dict
            Concentrations. A dict has each location's, by its name.
        """
        named = samples.items() if isinstance(samples, Mapping) else enumerate(samples)
        rows = {str(label): np.asarray(row, dtype=float) for label, row in named}
        for label, row in rows.items():
            if (n := np.sum(~np.isnan(row))) < LEAST_SAMPLES:
                raise InputError(
                    f'{name}: the location "{label}" has {n} samples, and needs {LEAST_SAMPLES}.'
                )
        if len(rows) < 2:
            raise InputError(
                f"{name} has {len(rows)} location. Codes need 2 or more to tell apart."
            )
        return cls(name, {"all": Grid([list(rows.values())], list(rows))})

    @classmethod
    def of_movie(
        cls,
        name: str,
        runs: Iterable[Movie],
        *,
        region: Region | None = None,
        flow: str = "right",
        jitter_px: int = JITTER_PX,
    ) -> Environment:
        """The runs are read one at a time, and joined in time. The first gives the pictures."""
        parts: list[Array] = []
        for run in runs:
            if not parts:
                n, *shape = run.frames.shape
                points = grids((shape[0], shape[1]), region, flow)
                pixels = jittered(np.concatenate(list(points.values())), jitter_px)
                step, coarse = _coarse(shape)
                mean = np.mean(run.frames[:: -(-n // _PICTURE_FRAMES)], axis=0, dtype=float)
                pictures = replace(run, frames=np.stack([run.frames[n // 2], mean])).at(coarse)
            elif list(run.frames.shape[1:]) != shape:
                raise InputError(f"{name}: the frames of run {len(parts) + 1} have another size.")
            parts.append(run.at(pixels))
        if not parts:
            raise InputError(f"{name} has no frames.")
        return cls(name, _sampled(name, points, np.concatenate(parts, axis=-1)), pictures, step)

    @classmethod
    def synthetic(cls, setting: str, *, seed: int = 0, n_frames: int = N_FRAMES) -> Environment:
        """A movie of `plume.Plume`, with a camera's noise."""
        model, points = plume.Plume(setting, seed=seed), grids(plume.SHAPE_PX)
        n_frames = whole("The number of frames", n_frames, LEAST_SAMPLES, _MOST_FRAMES)
        samples = model.filmed(jittered(np.concatenate(list(points.values()))), n_frames)
        step, coarse = _coarse(plume.SHAPE_PX)
        film = model.filmed(coarse, _PICTURE_FRAMES)
        pictures = np.stack([film[..., 0], film.mean(axis=-1)], axis=-1)
        name = f"synthetic {setting}"
        return cls(name, _sampled(name, points, samples), pictures, step, is_synthetic=True)


def _coarse(shape: Iterable[int]) -> tuple[int, Array]:
    height, width = shape
    step = -(-max(height, width) // _PICTURE_PX)
    return step, np.moveaxis(np.mgrid[:height:step, :width:step], 0, -1)


def _sampled(name: str, points: dict[str, Array], samples: Array) -> dict[str, Grid]:
    """A point counts only if it can be seen at all of its jittered positions."""
    found = {}
    by_grid = np.split(samples, np.cumsum([len(p) for p in points.values()])[:-1], axis=1)
    for (grid, pixels), values in zip(points.items(), by_grid, strict=True):
        seen = np.flatnonzero((np.sum(~np.isnan(values), axis=2) >= LEAST_SAMPLES).all(axis=0))
        if len(seen) > 1:
            labels = [f"row {row}, column {column}" for row, column in pixels[seen]]
            found[grid] = Grid([[rows[k] for k in seen] for rows in values], labels, pixels[seen])
    if not found:
        raise InputError(
            f"{name}: no grid has two points that are in view for {LEAST_SAMPLES} frames. Check "
            "the region, the flat field, and which axis is time."
        )
    return found
