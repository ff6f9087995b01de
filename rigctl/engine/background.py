"""Devices that answer in their own time: serial flow controllers and the camera."""

import threading
from collections.abc import Callable

from rigctl.analysis.arrays import Array
from rigctl.devices.hardware import Hardware, blame

_POLL_TICKS = 100
_FRESH_TICKS = 1000


class Background:
    """Calls `service` over and over in a thread or, in stepped time, at each `check`."""

    def __init__(self, service: Callable[[], None], *, stepped: bool, period_s: float) -> None:
        self._service, self._period_s = service, period_s
        self._error: Exception | None = None
        self._stopping = threading.Event()
        self._thread = None if stepped else threading.Thread(target=self._repeat, daemon=True)
        if self._thread:
            self._thread.start()

    def check(self) -> None:
        if self._error:
            raise self._error
        if not self._thread:
            self._service()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread:
            self._thread.join(2)

    def _repeat(self) -> None:
        try:
            while not self._stopping.wait(self._period_s):
                self._service()
        except Exception as error:  # raised in the acquisition loop by `check`
            self._error = error


class FlowMessenger:
    """Sends each new setpoint, and otherwise polls the flows."""

    def __init__(self, hardware: Hardware) -> None:
        self._flows, self._columns = hardware.message_flows, hardware.layout.flows
        self._wanted = {n: float(hardware.layout.safe[self._columns[n]]) for n in self._flows}
        self._sent = dict(self._wanted)
        self._tick = 0
        self._readings = dict.fromkeys(self._flows, (float("nan"), -_FRESH_TICKS))

    def follow(self, row: Array, tick: int) -> None:
        self._wanted = {name: float(row[self._columns[name]]) for name in self._flows}
        self._tick = tick

    def measured(self) -> dict[str, float | None]:
        return {
            name: sccm if self._tick - tick < _FRESH_TICKS else None
            for name, (sccm, tick) in self._readings.items()
        }

    def service(self) -> None:
        for name, flow in self._flows.items():
            self._send_setpoints()
            if (tick := self._tick) - self._readings[name][1] >= _POLL_TICKS:
                with blame(f"flow.{name}"):
                    self._readings[name] = flow.read_flow(), tick

    def _send_setpoints(self) -> None:
        # Lowest first, which puts the odor lines before the carrier.
        for name, sccm in sorted(self._wanted.items(), key=lambda item: item[1]):
            if sccm != self._sent[name]:
                with blame(f"flow.{name}"):
                    self._flows[name].set_flow(sccm)
                self._sent[name] = sccm
