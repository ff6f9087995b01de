"""Settings of the online analysis."""

from typing import Literal, Self

from pydantic import Field, model_validator

from rigctl.analysis.sniff import Polarity, SensorKind

from .base import Settings


class SpikeSettings(Settings):
    threshold_sd: float = Field(5.0, ge=2, le=100, description="Threshold, in SDs of the noise.")
    dead_time_s: float = Field(0.0025, gt=0, le=0.01, description="Least time between spikes.")
    polarity: Literal["either", "positive", "negative"] = Field(
        "either", description="The deflection to detect."
    )


class LnpSettings(Settings):
    method: Literal["recommended", "published"] = Field(
        "recommended", description="The 1D kernel: cross-validated ridge, or the plain STA."
    )
    bin_s: float = Field(0.001, ge=1e-5, le=0.1, description="Bin, rounded to whole samples.")
    kernel_s: float = Field(0.3, gt=0, le=10, description="Length of the kernels.")
    psth_window_s: float = Field(
        0.02, gt=0, le=1, description="Window that smooths prediction and response for scoring."
    )

    @model_validator(mode="after")
    def _lags_are_bounded(self) -> Self:
        if not 2 <= (n := round(self.kernel_s / self.bin_s)) <= 1000:
            raise ValueError(f"kernel_s / bin_s gives {n} lags, but must give 2 to 1000")
        return self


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


class AnalysisSettings(Settings):
    spikes: SpikeSettings = Field(default_factory=SpikeSettings)
    lnp: LnpSettings = Field(default_factory=LnpSettings)
    sniff: SniffSettings = Field(default_factory=SniffSettings)
    glomeruli: GlomeruliSettings = Field(default_factory=GlomeruliSettings)
