"""Every stimulus of Kim, Lazar and Slutskiy (2011), interleaved."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from rigctl.model.protocol import MAX_TRIALS, Trial

from .convergence import Converging
from .staircase import Staircase
from .triangles import Triangles
from .waveform import WaveformProtocol
from .white_noise import WhiteNoise


class WholeExperiment(WhiteNoise, Converging):
    """A reference noise, noises of other means and contrasts, triangles and a staircase."""

    fresh_trials: int = Field(
        30, ge=0, le=MAX_TRIALS, description="Trials with new reference noise, to fit on."
    )
    series_ppm: list[PositiveFloat] = Field(
        [23, 45, 102, 58, 62, 67], description="The means of the further noises."
    )
    series_contrasts: list[Annotated[float, Field(gt=0, le=1)]] = Field(
        [0.33, 0.34, 0.35, 0.1, 0.19, 0.26], description="Their contrasts, in the same order."
    )
    series_trials: int = Field(
        10, ge=1, le=MAX_TRIALS, description="Fresh trials of each, and as many frozen."
    )
    triangle_peaks_ppm: list[PositiveFloat] = Field(
        [40, 80, 125], description="Heights of the sets of nine triangles."
    )
    triangle_repeats: int = Field(4, ge=0, le=MAX_TRIALS, description="Of each triangle.")
    levels_ppm: list[PositiveFloat] = Field(
        [40, 80, 110], min_length=1, description="The staircase's plateaus, lowest first."
    )
    staircase_repeats: int = Field(10, ge=0, le=MAX_TRIALS, description="Of the staircase.")
    stop_converged: bool = Field(
        True, description="End a further noise once its model has converged."
    )

    @model_validator(mode="after")
    def _series_match(self) -> Self:
        if len(self.series_ppm) != len(self.series_contrasts):
            raise ValueError("series_ppm and series_contrasts must be equally long")
        return self

    def trials(self, rng: np.random.Generator) -> Iterator[Trial]:
        parts = list(self._parts())
        streams = [
            part.trials(own) for (part, _, _), own in zip(parts, rng.spawn(len(parts)), strict=True)
        ]
        # Each part is spread evenly over the run, so a cell lost early has a share of all.
        turns = [
            ((k + 0.5 * rng.random()) / n, number)
            for number, (_, n, _) in enumerate(parts)
            for k in range(n)
        ]
        for _, number in sorted(turns):
            trial = next(streams[number])
            yield replace(trial, condition=parts[number][2] + trial.condition)

    def enough(self, condition: str, results: Mapping[str, Any]) -> str | None:
        # The reference runs in full: a second kernel needs more data than the rule waits for.
        return None if condition in ("fresh", "frozen") else super().enough(condition, results)

    def _parts(self) -> Iterator[tuple[WhiteNoise | Triangles | Staircase, int, str]]:
        """Each protocol, how many trials it has, and the prefix of their conditions."""
        shared = {key: getattr(self, key) for key in WaveformProtocol.model_fields}
        noise = {key: getattr(self, key) for key in WhiteNoise.model_fields}
        yield WhiteNoise(**noise), self.fresh_trials + self.frozen_trials, ""
        noise |= dict.fromkeys(("fresh_trials", "frozen_trials"), self.series_trials)
        for ppm, contrast in zip(self.series_ppm, self.series_contrasts, strict=True):
            part = WhiteNoise(**noise | {"mean_ppm": ppm, "contrast": contrast})
            yield part, 2 * self.series_trials, f"{ppm:g} ppm, contrast {contrast:g} "
        for ppm in self.triangle_peaks_ppm if self.triangle_repeats else ():
            triangles = Triangles(**shared, peak_ppm=ppm, repeats=self.triangle_repeats)
            yield triangles, triangles.shapes * triangles.repeats, f"{ppm:g} ppm "
        if n := self.staircase_repeats:
            yield Staircase(**shared, levels_ppm=self.levels_ppm, repeats=n), n, ""
