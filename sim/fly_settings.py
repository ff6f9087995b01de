"""The [simulation] keys of the neurons and their electrodes."""

from pydantic import Field

from rigctl.model.base import Settings


class FlySettings(Settings):
    electrode_noise_mv: float = Field(0.08, ge=0, description="SD; spikes are about 1 mV.")
