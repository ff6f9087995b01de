"""Pulses of several odors and mixtures, with blanks."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from rigctl.analysis import glomeruli
from rigctl.config.rig import Rig
from rigctl.delivery import loadings
from rigctl.delivery.compile import plumbing
from rigctl.errors import InputError
from rigctl.model.base import FilePath
from rigctl.model.panel import BLANK, Dilution, Panel, PanelProtocol, Stimulus
from rigctl.model.protocol import MAX_TRIALS, Trial

from .pulses import Pulses
from .waveform import in_blocks


class OdorPanel(Pulses, PanelProtocol):
    """Each block holds every stimulus, and the blanks, in a new random order."""

    odors: list[str] = Field([], description="Vials, by their names or their odors.")
    panel: FilePath | None = Field(None, description="A CSV file or spreadsheet of stimuli.")
    sheet: str | None = Field(None, description="The panel's worksheet, if there are several.")
    stimuli: list[Stimulus] = Field([], description="Rows of a panel, written out in place.")
    dilutions: list[Dilution] = Field(
        [0.05], min_length=1, description="Shares of the total flow, for stimuli without their own."
    )
    repeats: int = Field(10, ge=1, le=MAX_TRIALS, description="The number of blocks.")
    blanks_per_block: int = Field(1, ge=0, le=100, description="Trials without odor.")
    blank_vial: str | None = Field(None, description="A solvent vial. Default: plain clean air.")
    stop_at_confidence: float | None = Field(
        None, ge=0.5, lt=1, description="End a condition once its primacy set is this sure."
    )
    min_repeats: int = Field(3, ge=2, description="Trials of a condition before it may end.")

    @model_validator(mode="after")
    def _has_odors(self) -> Self:
        if not (self.odors or self.panel or self.stimuli):
            raise ValueError('give "odors", a list of vials, or "panel", a table of them')
        for key, values in (("odors", self.odors), ("dilutions", self.dilutions)):
            if len(set(values)) < len(values):
                raise ValueError(f'{key} lists a value twice. For more trials, raise "repeats"')
        if not all(self.odors):
            raise ValueError("odors lists an empty name")
        if self.stop_at_confidence and not self.camera:
            raise ValueError("stop_at_confidence needs the camera")
        return self

    def whole_panel(self) -> Panel:
        read = Panel([])
        if self.panel:
            from rigctl.io.inputs.panel import read_panel

            read = read_panel(self.panel, self.sheet)
        listed = [*(Stimulus(odor=odor) for odor in self.odors), *self.stimuli, *read.stimuli]
        if self.blanks_per_block and any(stimulus.identity == BLANK for stimulus in listed):
            raise InputError('An odor is named "blank". Give a solvent vial as blank_vial instead.')
        blank_vial = self.blank_vial or read.blank_vial
        return Panel(listed, blank_vial, read.implied).completed(self.dilutions)

    def on_rig(self, rig: Rig) -> Self:
        """The protocol with its loading written out, so that the session needs no other file."""
        self._refuse_odor_in_blank(rig)
        if not (self.panel or self.loading or len(self.odors) > len(rig.vials)):
            return self
        panel = self.whole_panel()
        stimuli = loadings.pick(loadings.split(panel, rig), self.loading).stimuli
        if reason := loadings.absent(stimuli, rig):
            number = self.loading or 1
            raise InputError(
                f"The rig file does not hold loading {number}: {reason}\n`rigctl load PROTOCOL "
                f"--rig RIG --loading {number}` says which vials to change, and records it."
            )
        whole: dict[str, Any] = {"odors": [], "panel": None, "sheet": None, "loading": None}
        return self.model_copy(update=whole | {"stimuli": stimuli, "blank_vial": panel.blank_vial})

    def _refuse_odor_in_blank(self, rig: Rig) -> None:
        """Refuse a blank with odor, whose response would be subtracted from every odor's."""
        panel = self.whole_panel()
        if not (panel.blank_vial and self.blanks_per_block):
            return
        odors = {odor for stimulus in panel.stimuli for odor in stimulus.shares}
        with_odor = {vial for odor in odors for vial in plumbing.vials_of(rig, odor)}
        for vial in plumbing.vials_of(rig, panel.blank_vial):
            if rig.vials[vial].headspace_ppm or vial in with_odor:
                why = "is an odor of the panel" if vial in with_odor else "has a headspace_ppm"
                raise InputError(
                    f'blank_vial: "{vial}" {why}, so it is no blank. Name a solvent vial, whose '
                    "headspace_ppm is 0, or leave blank_vial out for plain clean air."
                )

    def trials(self, rng: np.random.Generator) -> Iterator[Trial]:
        panel = self.whole_panel()
        block = [self.trial(str(stimulus.condition), stimulus) for stimulus in panel.stimuli]
        dilution = max((s.dilution for s in panel.stimuli if s.dilution), default=None)
        solvent = Stimulus(odor=panel.blank_vial, dilution=dilution) if panel.blank_vial else None
        block += [self.trial(BLANK, solvent, blank=True)] * self.blanks_per_block
        yield from in_blocks(block, self.repeats, rng)

    @property
    def adaptive(self) -> bool:
        return self.stop_at_confidence is not None

    def enough(self, condition: str, results: Mapping[str, Any]) -> str | None:
        """The blanks end with the last odor."""
        if self.stop_at_confidence is None:
            return None
        stable = partial(
            glomeruli.stable_primacy,
            results,
            confidence=self.stop_at_confidence,
            min_trials=self.min_repeats,
        )
        if condition != BLANK:
            return stable(condition)
        conditions = (str(stimulus.condition) for stimulus in self.whole_panel().stimuli)
        done = all(map(stable, conditions))
        return "every odor's primacy set is stable" if done else None
