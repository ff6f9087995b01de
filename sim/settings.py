"""The [simulation] table of a rig file."""

from typing import Literal

from pydantic import Field

from rigctl.model.base import Settings

from .boards import MODELS
from .fly_settings import FlySettings
from .mouse_settings import MouseSettings


class Quirks(Settings):
    """How one serial flow controller differs from a new one with its factory settings."""

    firmware: Literal["GP", "5v12", "7v09", "8v17", "10v20"] = "10v20"
    unit: Literal["SCCM", "SLPM"] = "SCCM"
    full_scale_sccm: float | None = Field(None, gt=0, description="Default: as the rig file says.")
    totalizer: bool = False
    streaming: bool = Field(False, description="It was left streaming.")
    analog_source: bool = Field(False, description="It listens to its analog input.")
    ramp_sccm_per_s: float | None = Field(None, gt=0)
    double_reply: bool = Field(False, description="It answers a setpoint with two lines.")
    absent: bool = False


class SimSettings(FlySettings, MouseSettings):
    board: Literal[tuple(MODELS)] | None = Field(  # type: ignore[valid-type]
        None, description="Default: daq.model, or else a PCIe-6363."
    )
    devices: dict[str, Quirks] = Field(default_factory=dict, description="By the flow's name.")
    start_trigger_after_s: float = Field(1.0, ge=0, description="From arming to the edge.")
    spike_clock_drift_ppm: float = Field(50, ge=-1000, le=1000, description="Of Open Ephys.")
    analog_flow_lag_s: float = Field(0.004, gt=0, le=5, description="Of analog controllers.")
    serial_flow_lag_s: float = Field(0.06, gt=0, le=5, description="Of serial controllers.")
    valve_delay_s: float = Field(0.008, ge=0, le=0.1, description="From a line to its valve.")
    manifold_lag_s: float = Field(0.15, gt=0, le=5, description="From a vial to a final valve.")
    tubing_delay_s: float = Field(0.010, ge=0, le=1, description="Travel time to the animal.")
    tubing_lag_s: float = Field(0.003, gt=0, le=1, description="Smearing on the way.")
    pid_v_per_ppm: float = Field(0.025, gt=0, description="Unless the rig file has ppm_per_v.")
    pid_noise_v: float = Field(0.01, ge=0, description="SD of each sample.")
