"""What an animal would smell at several places in a plume, after Victor et al. (2019)."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from rigctl.model import trial_marks
from rigctl.model.base import TICK_HZ, ticks
from rigctl.model.protocol import MAX_DURATION_S, MAX_TRIALS, Phase, Trial

from .plume_source import PlumeSource
from .waveform import WaveformProtocol


class Plume(PlumeSource, WaveformProtocol):
    """Each block plays the plume's next stretch at every location, in a new order."""

    duration_s: float = Field(10.0, ge=1, le=600, description="The length of a stretch.")
    repeats: int = Field(12, ge=1, le=MAX_TRIALS, description="The number of blocks.")

    @model_validator(mode="after")
    def _fits_in_a_day(self) -> Self:
        """Refuse a plume that lasts over a day, before any of it is made."""
        each_s = self.baseline_s + self.duration_s + self.interval_s
        if not self.file and len(self.locations_cm) * self.repeats * each_s > MAX_DURATION_S:
            raise ValueError("it runs past the limit of 24 hours. Lower repeats or duration_s")
        return self

    def trials(self, rng: np.random.Generator) -> Iterator[Trial]:
        names, ppm_at = self.series(rng, self.repeats * self.duration_s)
        times_s = np.arange(ticks(self.duration_s)) / TICK_HZ
        for block in range(self.repeats):
            from_s = block * self.duration_s
            ppm = ppm_at(from_s + times_s)
            for k in rng.permutation(len(names)):
                phase = Phase("plume", self.duration_s, odor=self.odor, ppm=ppm[k])
                params = {
                    trial_marks.PLUME_LOCATION_PARAM: names[k],
                    "from_s": from_s,
                    trial_marks.SYNTHETIC_PLUME_PARAM: not self.file,
                }
                yield Trial(names[k], self.between_clean_air(phase), params=params)
