"""A background odor until the bulb habituates, then a mixture with a little of another."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from rigctl.model.panel import BLANK, Dilution, Stimulus
from rigctl.model.protocol import MAX_TRIALS, Phase, Trial
from rigctl.model.trial_marks import HabituationMark

from .pulses import Pulses
from .waveform import in_blocks


class Habituation(Pulses):
    """Probes, then exposure to the background, the mixture again, and the background's recovery.

    The background comes in long pulses, since dF/F needs clean air before each response.
    """

    background: str = Field(min_length=1, description="The odor to habituate to.")
    target: str = Field(min_length=1, description="The other odor, on another odor line.")
    dilution: Dilution = Field(0.05, description="The share of the flow through the vials.")
    target_share: Dilution = Field(0.2, description="The target's part of the mixture.")
    repeats: int = Field(
        4, ge=2, le=MAX_TRIALS, description="Of each probe before, and of the mixture after."
    )
    exposures: int = Field(15, ge=2, le=MAX_TRIALS, description="Long pulses of the background.")
    exposure_s: float = Field(5.0, ge=1, le=600, description="The length of each.")
    exposure_gap_s: float = Field(1.5, ge=0, le=600, description="Clean air after each.")
    recovery_probes: int = Field(
        8, ge=0, le=MAX_TRIALS, description="Short pulses of the background at the end."
    )
    recovery_interval_s: float = Field(20.0, ge=0, le=600, description="Clean air before each.")

    @model_validator(mode="after")
    def _has_two_odors(self) -> Self:
        if self.background.casefold() == self.target.casefold():
            raise ValueError("background and target must be different odors")
        if self.exposure_s < self.pulse_s + self.after_s:
            raise ValueError("exposure_s must be at least pulse_s + after_s")
        return self

    def trials(self, rng: np.random.Generator) -> Iterator[Trial]:
        background = Stimulus(odor=self.background, dilution=self.dilution)
        mixed = {"mixed_with": self.target, "share": self.target_share}
        stimuli = {
            "background": background,
            "target": Stimulus(odor=self.target, dilution=self.dilution),
            "mixture": background.model_copy(update=mixed),
        }

        def probe(role: str, stage: str, interval_s: float) -> Trial:
            trial = self.trial(f"{role}, {stage}", stimuli[role])
            phases = [*trial.phases[:-1], Phase("interval", interval_s)]
            return replace(
                trial,
                phases=phases,
                params={**trial.params, **HabituationMark(role, stage).as_params()},
            )

        before = [probe(role, "before", self.interval_s) for role in stimuli]
        before.append(self.trial(BLANK, None, blank=True))
        yield from in_blocks(before, self.repeats, rng)

        exposure = probe("background", "exposure", self.exposure_gap_s)
        *start, pulse, _, gap = exposure.phases
        imaged_s = self.pulse_s + self.after_s
        rest = replace(pulse, name="exposure", duration_s=self.exposure_s - imaged_s, camera=False)
        exposure = replace(
            exposure, phases=[*start, replace(pulse, duration_s=imaged_s), rest, gap]
        )
        yield from [exposure] * self.exposures
        for k in range(self.repeats):
            if k > 0:
                yield exposure  # tops the habituation up
            waits = self.recovery_probes and k == self.repeats - 1
            yield probe(
                "mixture", "after", self.recovery_interval_s if waits else self.exposure_gap_s
            )
        yield from [
            probe("background", "recovery", self.recovery_interval_s)
        ] * self.recovery_probes
