"""Pulses of several odors, with blanks, delivered as the animal breathes out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from rigctl.model.protocol import Phase, Protocol, Trial

_LONGEST_EXHALATION_S = 0.4


class OdorPanel(Protocol):
    """Each block holds every odor at every dilution, and the blanks, in a new random order."""

    odors: list[str] = Field(min_length=1, description="Vials, by their names or their odors.")
    dilutions: list[Annotated[float, Field(gt=0, lt=1)]] = Field(
        [0.05], min_length=1, description="Shares of the total flow that pass through the vial."
    )
    repeats: int = Field(10, ge=1, description="The number of blocks.")
    blanks_per_block: int = Field(1, ge=0, le=100, description="Trials without odor.")
    blank_vial: str | None = Field(None, description="A solvent vial. Default: plain clean air.")
    preload_s: float = Field(1.0, ge=0, le=60, description="Odor to the exhaust, before the pulse.")
    gate: Literal["exhalation", "none"] = Field("exhalation", description="What starts the pulse.")
    sniff_timeout_s: float = Field(5.0, ge=0.5, le=60, description="Longest wait for the gate.")
    pulse_s: float = Field(1.0, ge=0.01, le=60, description="Odor to the animal.")
    after_s: float = Field(1.0, ge=0, le=60, description="Imaging after the pulse.")
    interval_s: float = Field(10.0, ge=0, le=600, description="Clean air, without imaging.")
    camera: bool = Field(True, description="Whether to take frames.")

    @model_validator(mode="after")
    def _is_analysable(self) -> Self:
        for key, values in (("odors", self.odors), ("dilutions", self.dilutions)):
            if len(set(values)) < len(values):
                raise ValueError(f'{key} lists a value twice. For more trials, raise "repeats"')
        if "blank" in self.odors and self.blanks_per_block:
            raise ValueError('odors lists "blank". Give a solvent vial as blank_vial instead')
        need = self.analysis.glomeruli.epoch_s[1] + _LONGEST_EXHALATION_S
        if self.camera and self.pulse_s + self.after_s < need - 1e-9:
            raise ValueError(f"pulse_s + after_s must be {need:g} s or more, to image the response")
        return self

    def trials(self, rng: np.random.Generator) -> Iterator[Trial]:
        block = [self._trial(odor, dilution) for odor in self.odors for dilution in self.dilutions]
        blank = self._trial(self.blank_vial, max(self.dilutions))
        block += [replace(blank, condition="blank", blank=True)] * self.blanks_per_block
        for _ in range(self.repeats):
            yield from (block[k] for k in rng.permutation(len(block)))

    def _trial(self, odor: str | None, dilution: float) -> Trial:
        pulse = Phase(
            "pulse",
            self.pulse_s,
            odor=odor,
            dilution=dilution if odor else None,
            final_valve=True,
            camera=self.camera,
        )
        ready = replace(pulse, final_valve=False)
        if not self.preload_s:
            ready = replace(ready, odor=None, dilution=None)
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
        condition = str(odor) if len(self.dilutions) == 1 else f"{odor} {100 * dilution:g}%"
        return Trial(condition, phases, params={"odor": odor, "dilution": dilution})
