"""Gaussian noise about a mean concentration, after Kim, Lazar and Slutskiy (2011)."""

from collections.abc import Iterator
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from rigctl.core.arrays import Array
from rigctl.model.base import TICK_HZ, ticks
from rigctl.model.protocol import MAX_TRIALS, Phase, Trial

from .convergence import Converging


class WhiteNoise(Converging):
    """Fit on noise that is fresh in each trial, and score on repeats of one frozen noise."""

    mean_ppm: float = Field(66, gt=0, description="The mean concentration.")
    contrast: float = Field(0.38, gt=0, le=1, description="The commands' SD over their mean.")
    plateau_s: float = Field(1.0, ge=0, le=60, description="At the mean, before the noise.")
    noise_s: float = Field(8.0, ge=0.5, le=600, description="The length of the noise.")
    fresh_trials: int = Field(
        15, ge=0, le=MAX_TRIALS, description="Trials with new noise, to fit on."
    )
    frozen_trials: int = Field(
        60, ge=0, le=MAX_TRIALS, description="Repeats of one noise, to score on."
    )
    frozen_seed: int | None = Field(
        None, ge=0, description="Set it to play the same frozen noise to every cell."
    )
    commands: Literal["recommended", "published"] = Field(
        "recommended",
        description="Band-limited noise at constant total flow, or independent Gaussian "
        "commands to both lines every millisecond, most of whose variance the rig filters out.",
    )
    bandwidth_hz: float = Field(30, ge=2, le=500, description="Of the recommended commands.")

    @model_validator(mode="after")
    def _kernel_fits(self) -> Self:
        if self.analysis.lnp.kernel_s > self.noise_s / 1.5:
            raise ValueError("noise_s must be at least 1.5 times analysis.lnp.kernel_s")
        return self

    def trials(self, rng: np.random.Generator) -> Iterator[Trial]:
        drawn = int(rng.integers(2**53))
        frozen = drawn if self.frozen_seed is None else self.frozen_seed
        total = self.fresh_trials + self.frozen_trials
        for k in range(total):
            # Spread evenly, so that a cell lost early has both kinds.
            if k * self.fresh_trials % total < self.fresh_trials:
                yield self._trial("fresh", "fit", int(rng.integers(2**53)))
            else:
                yield self._trial("frozen", "test", frozen)

    def _trial(self, condition: str, use: Literal["fit", "test"], seed: int) -> Trial:
        rng, n = np.random.default_rng(seed), ticks(self.noise_s)
        ppm: Array | float = self.mean_ppm
        modulation: dict[Literal["odor", "carrier"], Array] = {}
        if self.commands == "published":
            odor, carrier = 1 + self.contrast * rng.standard_normal((2, n))
            modulation = {"odor": odor, "carrier": carrier}
        else:
            # Cut at 4 SD, so that every seed stays within the range that `check` passed.
            noise = np.clip(_band_limited(rng, n, self.bandwidth_hz), -4, 4)
            ppm = self.mean_ppm * np.maximum(1 + self.contrast * noise, 0)
        phases = self.between_clean_air(
            Phase("plateau", self.plateau_s, odor=self.odor, ppm=self.mean_ppm),
            Phase("noise", self.noise_s, odor=self.odor, ppm=ppm, modulation=modulation, use=use),
        )
        return Trial(condition, phases, params={"seed": seed})


def _band_limited(rng: np.random.Generator, n: int, bandwidth_hz: float) -> Array:
    spectrum = np.fft.rfft(rng.standard_normal(n))
    frequencies = np.fft.rfftfreq(n, 1 / TICK_HZ)
    noise = np.fft.irfft(spectrum * ((frequencies > 0) & (frequencies <= bandwidth_hz)), n)
    scaled: Array = noise / noise.std()
    return scaled
