"""Settings of spike sorting and of the LNP model."""

from typing import Literal, Self

from pydantic import Field, model_validator

from rigctl.model.base import Settings


class SpikeSettings(Settings):
    threshold_sd: float = Field(5.0, ge=2, le=100, description="Threshold, in SDs of the noise.")
    dead_time_s: float = Field(0.0015, gt=0, le=0.01, description="Least time between spikes.")
    polarity: Literal["either", "positive", "negative"] = Field(
        "either", description="The deflection to detect."
    )
    max_units: int = Field(2, ge=1, le=2, description="With 1, spikes are detected but not sorted.")
    jump_factor: float = Field(
        2, gt=1, description="Warn when the spontaneous rate rises by this, and by 10 Hz."
    )


class LnpSettings(Settings):
    method: Literal["recommended", "published"] = Field(
        "recommended", description="The 1D kernel: penalised likelihood, or the plain STA."
    )
    bin_s: float = Field(0.001, ge=1e-5, le=0.1, description="Bin, rounded to whole samples.")
    kernel_s: float = Field(0.3, gt=0, le=10, description="Length of the kernels.")
    psth_window_s: float = Field(
        0.02, gt=0, le=1, description="Window that smooths prediction and response for scoring."
    )
    history_s: float = Field(0, ge=0, description="How long a spike changes the rate; 0 for none.")
    whiten_stc: bool = Field(False, description="Whiten the stimulus for the STC filters.")
    degree: int = Field(1, ge=1, le=9, description="Of the report's polynomial nonlinearities.")
    gradient_window_s: float = Field(
        0.055, ge=0.02, le=1, description="Smooths the concentration for its gradient."
    )

    @model_validator(mode="after")
    def _lags_are_bounded(self) -> Self:
        if not 2 <= (n := round(self.kernel_s / self.bin_s)) <= 1000:
            raise ValueError(f"kernel_s / bin_s gives {n} lags, but must give 2 to 1000")
        if self.history_s and (self.history_s >= self.kernel_s or self.method != "recommended"):
            raise ValueError('history_s needs the method "recommended", and a longer kernel_s')
        return self
