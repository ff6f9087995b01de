"""Any mass-flow controller with a linear voltage setpoint, and optionally a voltage readback."""

from typing import Any, ClassVar

from pydantic import Field

from rigctl.config.parts import FlowConfig, InputName, OutputName, VoltRange
from rigctl.core.arrays import Array
from rigctl.devices.interfaces import AnalogInput, ClockedFlowController
from rigctl.model.streams import Channel


class AnalogFlowConfig(FlowConfig):
    clocked: ClassVar[bool] = True

    setpoint: OutputName = Field(description="The analog output that sets the flow.")
    setpoint_v: VoltRange = Field((0, 5), description="Volts at no flow, and at full scale.")
    readback: InputName | None = Field(None, description="The input that measures the flow.")
    readback_v: VoltRange = Field((0, 5), description="Volts at no flow, and at full scale.")

    @property
    def measured_by_daq(self) -> bool:
        return self.readback is not None

    def terminals(self) -> dict[str, str]:
        return self._given("setpoint", "readback")


class AnalogFlow(ClockedFlowController[AnalogFlowConfig]):
    Config: ClassVar[Any] = AnalogFlowConfig

    def output(self) -> tuple[str, tuple[float, float]]:
        return self.config.setpoint, self.config.setpoint_v

    def volts(self, sccm: Array) -> Array:
        zero, full = self.config.setpoint_v
        volts: Array = zero + sccm.astype(float) * (full - zero) / self.config.full_scale_sccm
        return volts.clip(zero, full)

    def readback(self, name: str) -> AnalogInput | None:
        if self.config.readback is None:
            return None
        zero, full = self.config.readback_v
        slope = self.config.full_scale_sccm / (full - zero)
        signal = Channel(name=name, kind="flow", unit="sccm", scaling=(-zero * slope, slope))
        # The whole range, so that an overshoot past full scale is seen.
        return AnalogInput(self.config.readback, (-10, 10), signal)
