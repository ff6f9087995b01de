"""Settings of the plume codes, and of novelty and habituation."""

from typing import Literal

from pydantic import Field

from rigctl.model.base import Settings


class NavigationSettings(Settings):
    sample_s: float = Field(
        0.067, ge=0.005, le=2, description="One sample of odor, or one count of spikes."
    )
    method: Literal["recommended", "published"] = Field(
        "recommended", description="Extrapolate information along a line, or a parabola."
    )


class HashSettings(Settings):
    seed: int = Field(0, ge=0, description="Of the wiring.")
    panel_size: int = Field(
        8, ge=1, le=5000, description="Conditions that the novelty filter holds before it doubles."
    )
    decay: float = Field(0, ge=0, lt=1, description="What a trial leaves of its cells' novelty.")
    recovery: float = Field(0, ge=0, le=1, description="What the other cells regain in each trial.")
    step_s: float = Field(
        1, ge=0.01, le=60, description="The step that habituation's rates are for."
    )
