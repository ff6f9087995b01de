"""A plume's concentrations, from the synthetic model or from a table, in the rig's range."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from rigctl.analysis import navigation_code
from rigctl.analysis.plume import RATE_HZ, Plume, Setting
from rigctl.core.arrays import Array
from rigctl.errors import InputError
from rigctl.model.base import FilePath, Settings

Series = Callable[[Array], Array]
"""From times in seconds to (location, time) concentrations."""

_Point = tuple[Annotated[float, Field(gt=0, le=1000)], Annotated[float, Field(ge=-1000, le=1000)]]
_PEAK_QUANTILE = 0.999
_SURVEY_S = 1200


class PlumeSource(Settings):
    plume: Setting = Field("turbulent", description="The kind of synthetic plume.")
    speed_cm_s: float = Field(10, gt=0, le=20, description="Its wind.")
    locations_cm: list[_Point] = Field(
        [(6, 0), (12, 0), (24, 0), (12, 2)],
        min_length=1,
        max_length=200,
        description="Places in it: downwind of the source, then across.",
    )
    plume_seed: int | None = Field(
        None, ge=0, description="Set it to play the same plume to every cell."
    )
    file: FilePath | None = Field(
        None, description="A measured plume instead: a column of times, and one for each location."
    )
    peak_ppm: float = Field(150, gt=0, description="What the top 0.1% of samples are played as.")
    floor_ppm: float = Field(5, ge=0, description="The least that is played, between whiffs.")

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.floor_ppm >= self.peak_ppm:
            raise ValueError("floor_ppm must be below peak_ppm")
        if len(set(self.locations_cm)) < len(self.locations_cm):
            raise ValueError('locations_cm lists a place twice. For more trials, raise "repeats"')
        return self

    def series(self, rng: np.random.Generator, need_s: float) -> tuple[list[str], Series]:
        """The locations' names, and their ppm. All share one scale."""
        names, series, _ = self._scaled(rng, need_s)
        return names, series

    def _scaled(self, rng: np.random.Generator, need_s: float) -> tuple[list[str], Series, Array]:
        """Also gives times that sample the whole plume."""
        drawn = int(rng.integers(2**53))
        if self.file:
            from rigctl.io.inputs.plumes import read_series

            names, times_s, columns = read_series(self.file)
            if need_s > (length_s := times_s[-1] + np.median(np.diff(times_s))) * (1 + 1e-4):
                raise InputError(
                    f"{self.file} lasts {length_s:.4g} s, but repeats times duration_s is "
                    f"{need_s:g} s. Lower either."
                )

            def raw(at_s: Array) -> Array:
                return np.array([np.interp(at_s, times_s, column) for column in columns])
        else:
            seed = drawn if self.plume_seed is None else self.plume_seed
            model = Plume(self.plume, seed=seed, speed_cm_s=self.speed_cm_s)
            names = [f"({x:g}, {y:g}) cm" for x, y in self.locations_cm]
            times_s = np.arange(0, _SURVEY_S, 1 / RATE_HZ)
            raw = partial(model.at, self.locations_cm)
        if (peak := float(np.quantile(raw(times_s), _PEAK_QUANTILE))) <= 1e-300:
            raise InputError(f"There is no odor at these locations: {', '.join(names)}.")

        def ppm(at_s: Array) -> Array:
            scaled: Array = raw(at_s).astype(float) * (self.peak_ppm / peak)
            return scaled.clip(self.floor_ppm, self.peak_ppm)

        return names, ppm, times_s


class OptimalLevels(PlumeSource):
    """A staircase's levels: the cuts that best tell a plume's locations apart."""

    n_levels: int = Field(3, ge=1, le=63, description="How many.")

    def levels_ppm(self, rng: np.random.Generator) -> list[float]:
        names, ppm, times_s = self._scaled(rng, 0)
        if len(names) < 2:
            raise InputError("levels_from needs 2 locations or more to tell apart.")
        cuts = navigation_code.optimal_code(ppm(times_s), n_words=self.n_levels + 1).cuts
        if len(levels := sorted({float(f"{cut:.4g}") for cut in cuts})) < self.n_levels:
            raise InputError(f"This plume gives only {len(levels)} levels. Lower n_levels.")
        return levels
