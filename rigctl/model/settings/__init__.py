"""Settings of the analysis: the [analysis] tables of a protocol file."""

from pydantic import Field

from rigctl.model.base import Settings

from .bulb import GlomeruliSettings, SniffSettings
from .codes import HashSettings, NavigationSettings
from .neurons import LnpSettings, SpikeSettings
from .order_code import DecodingSettings, OrderCodeSettings


class AnalysisSettings(Settings):
    spikes: SpikeSettings = Field(default_factory=SpikeSettings)
    lnp: LnpSettings = Field(default_factory=LnpSettings)
    sniff: SniffSettings = Field(default_factory=SniffSettings)
    glomeruli: GlomeruliSettings = Field(default_factory=GlomeruliSettings)
    navigation: NavigationSettings = Field(default_factory=NavigationSettings)
    hash: HashSettings = Field(default_factory=HashSettings)
    decoding: DecodingSettings = Field(default_factory=DecodingSettings)
    order_code: OrderCodeSettings = Field(default_factory=OrderCodeSettings)
