"""A laboratory's own sensor, serial flow controller and protocol."""

from pydantic import Field

from rigctl import Phase, Protocol, Trial
from rigctl.config.parts import FlowConfig, PortName, SensorConfig
from rigctl.devices.interfaces import FlowController, Sensor
from rigctl.errors import DeviceError
from rigctl.model.streams import Channel


class HygrometerConfig(SensorConfig):
    percent_per_v: float = Field(20, gt=0, description="From its data sheet.")


class Hygrometer(Sensor):
    Config = HygrometerConfig

    def signal(self, name):
        return Channel(name=name, kind="other", unit="% RH", scaling=(0, self.config.percent_per_v))


class SyringePumpConfig(FlowConfig):
    port: PortName


class SyringePump(FlowController):
    """An imaginary pump. It answers "RATE 12.5", and "RATE?", with its rate in sccm."""

    Config = SyringePumpConfig

    def connect(self):
        self._port, self._lock = self.wire.port(self.config.port, 9600)
        self.read_flow()

    def set_flow(self, sccm):
        if abs(self._ask(f"RATE {sccm:.2f}") - sccm) > 0.01:
            raise DeviceError("it did not take its new rate. Is its syringe empty?")

    def read_flow(self):
        return self._ask("RATE?")

    def _ask(self, command):
        with self._lock:
            self._port.reset_input_buffer()
            self._port.write(f"{command}\n".encode())
            reply = self._port.read_until(b"\n")
        if not (reply.endswith(b"\n") and reply.strip().replace(b".", b"", 1).isdigit()):
            raise DeviceError(f"it answers {reply!r}. Check its cable and its baud rate.")
        return float(reply)


class PairedPulses(Protocol):
    """Two pulses, ever further apart."""

    odor: str = Field("acetone", description="The vial.")
    gaps_s: list[float] = Field([0.1, 0.5], description="Between the two pulses.")

    def trials(self, rng):
        pulse = Phase("pulse", 0.2, odor=self.odor)
        for gap_s in self.gaps_s:
            phases = [Phase("baseline", 0.5), pulse, Phase("gap", gap_s), pulse, Phase("rest", 2)]
            yield Trial(f"{gap_s:g} s apart", phases, params={"gap_s": gap_s})
