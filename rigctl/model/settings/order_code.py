"""Settings of the order-code analysis, and of live decoding."""

from typing import Literal

from pydantic import Field

from rigctl.model.base import FilePath, Settings


class OrderCodeSettings(Settings):
    method: Literal["recommended", "published"] = Field(
        "recommended", description="The methods with their traps resolved, or as printed."
    )
    n_dims: int | None = Field(
        None, ge=2, le=50, description="Of the receptor space. Default: from the stress curve."
    )
    max_dims: int = Field(20, ge=2, le=50, description="How far the stress curve goes.")
    landmarks: int = Field(
        500, ge=100, le=5000, description="The most glomeruli to embed; the rest are placed."
    )
    shuffles: int = Field(1000, ge=20, le=100_000, description="Of the receptors' coordinates.")
    surrogates: int = Field(20, ge=5, le=1000, description="Hull-free populations to compare with.")
    seed: int = Field(0, ge=0, description="Of every shuffle.")


class DecodingSettings(Settings):
    pattern: Literal["amplitude", "order", "primacy"] = Field(
        "amplitude", description="What of a trial's response names its odor."
    )
    history: list[FilePath] = Field([], description="Earlier sessions of this animal.")
    alarm: bool = Field(True, description="Whether to warn of a vial that smells like another.")
    twin_similarity: float = Field(
        0.99, ge=0.5, le=1, description="Two odors this alike, noise aside, are taken for one."
    )
