"""Odor panels: single odors and binary mixtures, at stated concentrations."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field, model_validator

from .base import Settings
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
        return f"{self.ppm:g} ppm" if self.ppm else f"{100 * (self.dilution or 0):g}%"


@dataclass(frozen=True)
class Panel:
    stimuli: Sequence[Stimulus]
    """Each has its concentration and its condition."""
    blank_vial: str | None = None


class PanelProtocol(Protocol):
    """A protocol whose odors may need several loadings of the vials."""

    loading: int | None = Field(
        None, ge=1, description="Which part to run, of a panel that is too large for the rig."
    )

    @abstractmethod
    def whole_panel(self) -> Panel: ...
