"""Trains of pulses, and single pulses at a series of concentrations or mixtures."""

from collections.abc import Iterator
from itertools import product
from typing import Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from rigctl.model.protocol import MAX_TRIALS, Component, Phase, Trial

from .waveform import WaveformProtocol, in_blocks


class PulseTrain(WaveformProtocol):
    """Square pulses, cut by the vial's valve, at each of several rates."""

    ppm: float = Field(66, gt=0, description="Their height.")
    pulse_s: float = Field(0.05, ge=0.005, le=60, description="The length of each.")
    rates_hz: list[PositiveFloat] = Field([2, 5, 10], min_length=1, description="A train for each.")
    pulses: int = Field(10, ge=1, le=1000, description="In each train.")
    repeats: int = Field(
        10, ge=1, le=MAX_TRIALS, description="Blocks, each with every train in a new order."
    )

    @model_validator(mode="after")
    def _pulses_are_apart(self) -> Self:
        if 1 / max(self.rates_hz) < self.pulse_s + 0.005:
            raise ValueError(f"at {max(self.rates_hz):g} Hz, pulses of pulse_s would run together")
        return self

    def trials(self, rng: np.random.Generator) -> Iterator[Trial]:
        pulse, block = Phase("pulse", self.pulse_s, odor=self.odor, ppm=self.ppm), []
        for rate_hz in self.rates_hz:
            train = [pulse, Phase("gap", 1 / rate_hz - self.pulse_s)] * self.pulses
            phases = self.between_clean_air(*train[:-1])
            block.append(Trial(f"{rate_hz:g} Hz", phases, params={"rate_hz": rate_hz}))
        return in_blocks(block, self.repeats, rng)


class ConcentrationSeries(WaveformProtocol):
    """One pulse at each level or, with a second odor, at each pair of levels."""

    levels_ppm: list[NonNegativeFloat] = Field(
        [10, 20, 40, 80, 160], min_length=1, description="A level of 0 leaves the odor out."
    )
    second_odor: str | None = Field(None, description="A vial on another odor line, to mix in.")
    second_levels_ppm: list[NonNegativeFloat] = Field([0], min_length=1, description="Its levels.")
    pulse_s: float = Field(0.5, ge=0.005, le=60, description="The length of each pulse.")
    repeats: int = Field(
        10, ge=1, le=MAX_TRIALS, description="Blocks, each with every pulse in a new order."
    )

    @model_validator(mode="after")
    def _second_is_whole(self) -> Self:
        if bool(self.second_odor) != any(self.second_levels_ppm):
            raise ValueError("second_odor and second_levels_ppm go together")
        return self

    def trials(self, rng: np.random.Generator) -> Iterator[Trial]:
        pairs = dict.fromkeys(product(self.levels_ppm, self.second_levels_ppm))
        return in_blocks([self._trial(*pair) for pair in pairs], self.repeats, rng)

    def _trial(self, ppm: float, second_ppm: float) -> Trial:
        levels = [(self.odor, ppm), (self.second_odor or "", second_ppm)]
        parts = [Component(odor, ppm=level) for odor, level in levels if level]
        pulse = Phase("pulse", self.pulse_s)
        if parts:
            pulse = Phase(
                "pulse", self.pulse_s, odor=parts[0].odor, ppm=parts[0].ppm, mixed_with=parts[1:]
            )
        name = " + ".join(f"{odor} {level:g} ppm" for odor, level in levels if level)
        params = {"ppm": ppm} | ({"second_ppm": second_ppm} if self.second_odor else {})
        return Trial(name or "blank", self.between_clean_air(pulse), blank=not parts, params=params)
