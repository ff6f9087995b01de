"""The [simulation] keys of the neurons and their electrodes."""

from pydantic import Field

from rigctl.model.base import Settings


class FlySettings(Settings):
    electrode_noise_mv: float = Field(0.08, ge=0, description="SD; A spikes are about 1 mV.")
    b_rate_hz: float = Field(8, ge=0, le=200, description="Of the B neuron; 0 leaves it out.")
    b_spike_mv: float = Field(0.4, gt=0, le=1, description="The size of its spikes.")
    shrink_to: float = Field(0.6, ge=0.4, le=1, description="A spike's relative size at 200 Hz.")
    hum_mv: float = Field(0.2, ge=0, description="Of the mains; harmonics come with it.")
    mains_hz: float = Field(59.98, ge=45, le=65, description="The frequency of the hum.")
    artifact_rate_hz: float = Field(0.1, ge=0, le=20, description="Of twitches and pops.")
