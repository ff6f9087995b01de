"""The [simulation] keys of the mouse and its microscope."""

from typing import Annotated, Literal

from pydantic import Field

from rigctl.model.base import Settings

_Rate = Annotated[float, Field(ge=0.5, le=15)]


class MouseSettings(Settings):
    glomeruli: int = Field(250, ge=1, le=2000, description="How many the camera sees.")
    receptor_seed: int = Field(0, ge=0, description="Mice with one value share their receptors.")
    receptor_dimensions: int = Field(6, ge=2, le=50, description="Of the space of affinities.")
    receptor_clusters: Literal[1, 2] = Field(1, description="Of two, the first prefers acids.")
    receptor_cloud: Literal["gaussian", "hull"] = Field(
        "gaussian", description="Whether a cluster is filled, or has only its surface."
    )
    mouse: int | None = Field(
        None, ge=0, description="Which animal: where its glomeruli lie. Default: the run's seed."
    )
    day: int = Field(0, ge=0, description="On each later day, the mouse lies shifted and turned.")
    breathing_hz: tuple[_Rate, _Rate] = Field((2, 10), description="Slowest and fastest.")
    sniff_polarity: Literal["positive", "negative"] = Field(
        "negative", description="How a sniff sensor is wired, unless the rig file says."
    )
    motion_px: float = Field(0.8, ge=0, le=4, description="SD of the brain's slow movement.")
    bleaching_per_s: float = Field(0.001, ge=0, le=0.1, description="Lasting loss while lit.")
    scattered_light: float = Field(
        0.5, ge=0, le=5, description="A response's diffuse light, per unit of its direct light."
    )
    haemodynamics: float = Field(0.005, ge=0, le=0.1, description="SD of the blood's shadow.")
    spontaneous_dff: float = Field(
        0.006, ge=0, le=0.2, description="SD of each glomerulus's activity without odor."
    )
    habituation_per_sniff: float = Field(
        0, ge=0, le=1, description="The share of a response that each sniff adds to its inhibition."
    )
    habituation_recovery_s: float = Field(100, gt=0, description="That inhibition's time constant.")
