"""Settings of spike detection and of the LNP model."""

from typing import Literal, Self

from pydantic import Field, model_validator

from rigctl.model.base import Settings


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
