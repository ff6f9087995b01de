"""Odor panels: single odors and binary mixtures, at stated concentrations."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field, ValidationError, model_validator

from rigctl.errors import InputError

from .base import Settings
from .events import TrialRecord
from .protocol import Protocol

Dilution = Annotated[float, Field(gt=0, lt=1)]
BLANK = "blank"


class Stimulus(Settings):
    """A trial's `params` hold these keys, so that the analysis knows what was given."""

    odor: str = Field(min_length=1, description="A vial, by its name or its odor.")
    dilution: Dilution | None = Field(None, description="The share of the flow through the vials.")
    ppm: float | None = Field(None, gt=0, description="Instead of a dilution.")
    mixed_with: str | None = Field(None, min_length=1, description="An odor on another line.")
    share: Dilution | None = Field(None, description="The part that is mixed_with. Default: half.")
    chemical_class: str | None = Field(None, description='Such as "acid" or "ester".')
    headspace_ppm: float | None = Field(None, gt=0, le=1e6, description="Of the odor's vial.")
    condition: str | None = Field(None, description="Default: its odors and concentration.")

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if self.dilution and self.ppm:
            raise ValueError("it has both a dilution and ppm. Give one")
        if self.share and not self.mixed_with:
            raise ValueError("it has a share, but no mixed_with")
        if (self.mixed_with or "").casefold() == self.odor.casefold():
            raise ValueError(f'it mixes "{self.odor}" with itself')
        return self

    @classmethod
    def of(cls, trial: TrialRecord) -> "Stimulus":
        """What a trial gave.

        One that does not say, such as an imported one, goes by its condition.
        """
        if not trial.blank:
            with suppress(ValidationError):
                return cls(**{k: v for k, v in trial.params.items() if k in cls.model_fields})
        return cls(odor=BLANK if trial.blank else trial.condition.strip() or "odor")

    @property
    def shares(self) -> dict[str, float]:
        """Each odor's part of the concentration."""
        if self.mixed_with is None:
            return {self.odor: 1.0}
        return {self.odor: 1 - (self.share or 0.5), self.mixed_with: self.share or 0.5}

    @property
    def identity(self) -> str:
        """Its name at any concentration, whichever odor of a mixture was written first."""
        odors = sorted(self.shares, key=str.casefold)
        ratio = ":".join(f"{100 * self.shares[odor]:.3g}" for odor in odors)
        return f"{' + '.join(odors)} {ratio}" if self.mixed_with else self.odor

    @property
    def strength(self) -> str:
        if self.ppm:
            return f"{self.ppm:g} ppm"
        return f"{100 * self.dilution:g}%" if self.dilution else ""


@dataclass(frozen=True)
class Panel:
    stimuli: Sequence[Stimulus]
    blank_vial: str | None = None
    implied: Sequence[Stimulus] = ()
    """The ends of morph series, which are added unless they are listed."""

    def completed(self, dilutions: Sequence[float]) -> "Panel":
        """Every stimulus with its condition, and at each of `dilutions` unless it has its own."""
        spelling: dict[str, str] = {}
        found: dict[tuple[str, str], Stimulus] = {}
        for k, given in enumerate([*self.stimuli, *self.implied]):
            odors = [spelling.setdefault(odor.casefold(), odor) for odor in given.shares]
            names = dict(zip(("odor", "mixed_with"), odors, strict=False))
            for dilution in [given.dilution] if given.dilution or given.ppm else dilutions:
                stimulus = given.model_copy(update=names | {"dilution": dilution})
                kept = found.setdefault((stimulus.identity, stimulus.strength), stimulus)
                if kept is not stimulus and k < len(self.stimuli):
                    raise InputError(
                        f"The panel lists {stimulus.identity} at {stimulus.strength} twice. For "
                        'more trials, raise "repeats".'
                    )
        several = len({strength for _, strength in found}) > 1
        stimuli = [
            s.model_copy(update={"condition": s.condition or " ".join(key[: 1 + several])})
            for key, s in found.items()
        ]
        if len({s.condition for s in stimuli}) < len(stimuli):
            raise InputError("Two stimuli of the panel have one condition. Rename one of them.")
        return Panel(stimuli, self.blank_vial)


class PanelProtocol(Protocol):
    """A protocol whose odors may need several loadings of the vials."""

    loading: int | None = Field(
        None, ge=1, description="Which part to run, of a panel that is too large for the rig."
    )

    @abstractmethod
    def whole_panel(self) -> Panel:
        """Of all loadings, completed."""
