"""Whom a session was recorded from."""

from typing import Literal

from pydantic import ConfigDict, Field

from .base import Settings


class Subject(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str | None = Field(None, description="The animal. Sessions with one id are pooled as one.")
    cell: str | None = Field(None, description="The cell, sensillum or field of view.")
    species: str | None = Field(None, description='In Latin, such as "Mus musculus".')
    genotype: str | None = Field(None, description="Strain and transgenes.")
    sex: Literal["female", "male", "unknown"] = Field("unknown", description="Its sex.")
    age_days: float | None = Field(None, ge=0, description="Its age at the recording.")
    experimenter: str | None = Field(None, description="Who made the recording.")
    notes: str | None = Field(None, description="Anything else.")
    vials: dict[str, str] = Field(
        default_factory=dict, description="By vial: how it was mixed, its lot, when it was filled."
    )
