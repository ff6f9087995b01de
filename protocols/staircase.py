"""Concentration steps, after Kim, Lazar and Slutskiy (2011)."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field, PositiveFloat

from rigctl.model.protocol import MAX_TRIALS, Phase, Trial
from rigctl.model.trial_marks import STAIRCASE_CONDITION

from .plume_source import OptimalLevels
from .waveform import WaveformProtocol


class Staircase(WaveformProtocol):
    """Step the concentration up through the levels and back down."""

    levels_ppm: list[PositiveFloat] = Field(
        [40, 80, 110], min_length=1, description="Plateaus, lowest first."
    )
    levels_from: OptimalLevels | None = Field(
        None, description="In place of levels_ppm: the cuts that best tell places in a plume apart."
    )
    step_s: float = Field(2.0, ge=0.01, le=60, description="Time on each plateau.")
    bandwidth_hz: float = Field(10, ge=1, le=100, description="Tuning rounds the corners to this.")
    repeats: int = Field(10, ge=1, le=MAX_TRIALS, description="The number of trials.")

    def trials(self, rng: np.random.Generator) -> Iterator[Trial]:
        rising = self.levels_from.levels_ppm(rng) if self.levels_from else self.levels_ppm
        levels = rising + rising[-2::-1]
        steps = [
            Phase(
                f"{ppm:g} ppm", self.step_s, odor=self.odor, ppm=ppm, bandwidth_hz=self.bandwidth_hz
            )
            for ppm in levels
        ]
        for _ in range(self.repeats):
            yield Trial(STAIRCASE_CONDITION, self.between_clean_air(*steps))
