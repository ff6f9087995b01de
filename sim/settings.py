"""The [simulation] table of a rig file."""

from typing import Literal

from pydantic import Field

from rigctl.model.base import Settings


class SimSettings(Settings):
    board: Literal["PCIe-6363", "USB-6363"] = Field(
        "PCIe-6363", description="Input arrives every 1 ms on PCIe, and every 8 ms on USB."
    )
    analog_flow_lag_s: float = Field(0.004, gt=0, le=5, description="Of analog controllers.")
    serial_flow_lag_s: float = Field(0.06, gt=0, le=5, description="Of serial controllers.")
    valve_delay_s: float = Field(0.008, ge=0, le=0.1, description="From a line to its valve.")
    manifold_lag_s: float = Field(0.15, gt=0, le=5, description="From a vial to a final valve.")
    tubing_delay_s: float = Field(0.010, ge=0, le=1, description="Travel time to the animal.")
    tubing_lag_s: float = Field(0.003, gt=0, le=1, description="Smearing on the way.")
    pid_v_per_ppm: float = Field(0.025, gt=0, description="Unless the rig file has ppm_per_v.")
    pid_noise_v: float = Field(0.01, ge=0, description="SD of each sample.")
    electrode_noise_mv: float = Field(0.08, ge=0, description="SD; spikes are about 1 mV.")
    glomeruli: int = Field(250, ge=1, le=2000, description="How many the camera sees.")
