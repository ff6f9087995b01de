"""Settings of the sniff and imaging analysis."""

from typing import Literal

from pydantic import Field

from rigctl.analysis.sniff import Polarity, SensorKind
from rigctl.model.base import Settings


class SniffSettings(Settings):
    sensor: SensorKind | None = Field(None, description="The sensor's kind. Default: the rig's.")
    polarity: Polarity | None = Field(
        None, description="The way the signal goes during inhalation. Default: the rig's."
    )


class GlomeruliSettings(Settings):
    method: Literal["recommended", "published"] = Field(
        "recommended", description="The latency rule: a tested and fitted onset, or 2 SD."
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
    rois: str | None = Field(
        None, description="A label image (TIFF or PNG). Default: found in the resting image."
    )
    roi_diameter_px: float = Field(9, ge=2, le=200, description="Size of the ROIs to find.")

    @property
    def epoch_s(self) -> tuple[float, float]:
        """The frames needed around an inhalation. A late onset needs room for its rise."""
        return -self.baseline_s, self.window_s + 0.2
