"""One pulse of odor, delivered as the animal breathes out, and imaged."""

from dataclasses import replace
from typing import Literal, Self

from pydantic import Field, model_validator

from rigctl.model.panel import Stimulus
from rigctl.model.protocol import Component, Phase, Protocol, Trial

_LONGEST_EXHALATION_S = 0.4


class Pulses(Protocol):
    """The timing that protocols of sniff-gated pulses share."""

    preload_s: float = Field(1.0, ge=0, le=60, description="Odor to the exhaust, before the pulse.")
    gate: Literal["exhalation", "none"] = Field("exhalation", description="What starts the pulse.")
    sniff_timeout_s: float = Field(5.0, ge=0.5, le=60, description="Longest wait for the gate.")
    pulse_s: float = Field(1.0, ge=0.01, le=60, description="Odor to the animal.")
    after_s: float = Field(1.0, ge=0, le=60, description="Imaging after the pulse.")
    interval_s: float = Field(10.0, ge=0, le=600, description="Clean air, without imaging.")
    camera: bool = Field(True, description="Whether to take frames.")

    @model_validator(mode="after")
    def _is_analysable(self) -> Self:
        need = self.analysis.glomeruli.epoch_s[1] + _LONGEST_EXHALATION_S
        if self.camera and self.pulse_s + self.after_s < need - 1e-9:
            raise ValueError(f"pulse_s + after_s must be {need:g} s or more, to image the response")
        return self

    def trial(self, condition: str, stimulus: Stimulus | None, *, blank: bool = False) -> Trial:
        """With no stimulus, the pulse is clean air."""
        air = Phase("pulse", self.pulse_s, final_valve=True, camera=self.camera)
        pulse = air
        if stimulus:
            dilution, ppm = stimulus.dilution, stimulus.ppm
            first, *rest = (
                Component(odor, dilution=dilution and dilution * share, ppm=ppm and ppm * share)
                for odor, share in stimulus.shares.items()
            )
            pulse = replace(
                air, odor=first.odor, dilution=first.dilution, ppm=first.ppm, mixed_with=rest
            )
        ready = replace(pulse if self.preload_s else air, final_valve=False)
        baseline_s = self.analysis.glomeruli.baseline_s + 0.05
        phases = [
            replace(
                ready, name="preload", duration_s=max(self.preload_s - baseline_s, 0), camera=False
            ),
            replace(ready, name="baseline", duration_s=baseline_s),
        ]
        if self.gate == "exhalation":
            # The vial is open by now even without a preload: it cannot follow a sniff.
            wait = replace(pulse, name="wait", final_valve=False, until="exhalation")
            phases.append(replace(wait, duration_s=self.sniff_timeout_s))
        phases += [
            pulse,
            Phase("after", self.after_s, camera=self.camera),
            Phase("interval", self.interval_s),
        ]
        params = stimulus.model_dump(exclude_none=True, exclude={"condition"}) if stimulus else {}
        return Trial(condition, phases, blank=blank, params=params)
