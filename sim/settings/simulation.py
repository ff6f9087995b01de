"""The [simulation] table of a rig file."""

from typing import Literal

from pydantic import Field

from rigctl.model.base import Settings

from .boards import MODELS
from .fly import FlySettings
from .mouse import MouseSettings
from .odor_path import PathSettings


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


class SimSettings(PathSettings, FlySettings, MouseSettings):
    board: Literal[tuple(MODELS)] | None = Field(  # type: ignore[valid-type]
        None, description="Default: daq.model, or else a PCIe-6363."
    )
    devices: dict[str, Quirks] = Field(default_factory=dict, description="By the flow's name.")
    start_trigger_after_s: float = Field(1.0, ge=0, description="From arming to the edge.")
    looped_frames: bool = Field(False, description="The camera repeats its first frames.")
    spike_clock_drift_ppm: float = Field(50, ge=-1000, le=1000, description="Of Open Ephys.")
