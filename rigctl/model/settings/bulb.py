"""Settings of the sniff and imaging analysis."""

from typing import Literal, Self

from pydantic import Field, model_validator

from rigctl.analysis.imaging.crossings import Centring, Method
from rigctl.analysis.sniff import Polarity, SensorKind
from rigctl.model.base import Settings


class SniffSettings(Settings):
    sensor: SensorKind | None = Field(None, description="The sensor's kind. Default: the rig's.")
    polarity: Polarity | None = Field(
        None, description="The way the signal goes during inhalation. Default: the rig's, or found."
    )
    lag_s: float | None = Field(
        None, gt=0, le=1, description="The sensor's time constant. Default: the rig's, if known."
    )


class GlomeruliSettings(Settings):
    method: Method = Field(
        "recommended", description="The latency rule: a tested and fitted onset, or the paper's."
    )
    odor_delay_s: float | None = Field(
        None, ge=0, le=2, description="From the valve to the nose. Default: the rig's, or 0."
    )
    baseline_s: float = Field(0.5, ge=0.05, le=10, description="Baseline before the inhalation.")
    window_s: float = Field(0.4, ge=0.05, le=5, description="How late an onset may come.")
    primacy_size: int = Field(10, ge=1, description="Glomeruli in a primacy set.")
    false_positive_rate: float = Field(
        0.001, gt=0, le=0.2, description="Nominal chance of calling a silent ROI responsive."
    )
    interpolate: bool = Field(False, description="Put the paper's crossings between frames.")
    centring: Centring = Field("none", description="Across odors, for the 2 SD rule, at the end.")
    denoise: Literal["none", "nmf"] = Field(
        "none", description="For the paper's rules, at the end."
    )
    nmf_factors: int = Field(300, ge=2, le=1000, description="At most half the ROIs are used.")
    correct_motion: bool = Field(True, description="Move each frame onto the resting image.")
    subtract_surround: bool = Field(
        True, description="Take scattered light off each ROI, by the tissue around it."
    )
    map_window_s: tuple[float, float] = Field(
        (0.04, 0.2), description="The stretch that response maps show."
    )
    rois: str | None = Field(None, description="A file of ROIs. Default: found in the frames.")
    roi_diameter_px: float | None = Field(
        None, ge=2, le=200, description="Size of the ROIs to find. Default: found too."
    )
    survey_trials: int = Field(
        30, ge=0, le=1000, description="At most this many first trials add ROIs where they respond."
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not 0 <= self.map_window_s[0] < self.map_window_s[1] <= self.epoch_s[1]:
            raise ValueError(f"map_window_s must be [start, stop], from 0 to {self.epoch_s[1]:g} s")
        if self.centring != "none" and self.method in ("recommended", "cra"):
            raise ValueError('centring belongs to the 2 SD rule, so it needs method = "osm"')
        if self.denoise == "nmf" and self.method == "recommended":
            raise ValueError(
                'denoise = "nmf" needs one of the paper\'s rules, such as method = "cra". The '
                "recommended rule removes shared noise itself, and NMF would spoil its error rate"
            )
        return self

    @property
    def epoch_s(self) -> tuple[float, float]:
        """The frames needed around an inhalation. A late onset needs room for its rise."""
        return -self.baseline_s, self.window_s + 0.2
