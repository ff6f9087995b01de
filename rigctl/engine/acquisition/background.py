"""Devices that answer in their own time: those on serial ports, and the camera."""

import threading
from collections.abc import Callable
from functools import partial

import numpy as np

from rigctl.core.arrays import Array
from rigctl.devices.hardware import Hardware, blame
from rigctl.devices.interfaces import FlowController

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


class SerialDevices:
    """Keeps the devices that take messages in step with the row that is playing."""

    def __init__(self, hardware: Hardware) -> None:
        self._hardware, self._layout = hardware, hardware.layout
        self._row, self._tick = self._layout.safe, 0
        self._sent = self._layout.safe.copy()
        """What the devices have acknowledged; NaN while a message is on its way."""
        self._readings = dict.fromkeys(hardware.meters, (float("nan"), -_FRESH_TICKS))

    def services(self) -> list[Callable[[], None]]:
        """One for each bank of valves and each port, so that none waits for another's timeout."""
        ports: dict[object, list[str]] = {}
        for name, meter in self._hardware.meters.items():
            ports.setdefault(getattr(meter.config, "port", name), []).append(name)
        valves = [partial(self._switch, place) for place in self._hardware.message_valves]
        return [*valves, *(partial(self._tend, names) for names in ports.values())]

    def follow(self, row: Array, tick: int) -> None:
        self._row, self._tick = row.copy(), tick

    def has_sent(self, row: Array) -> bool:
        hardware, layout = self._hardware, self._layout
        columns = [
            layout.valves[k] for bank in hardware.message_valves.values() for k in bank.config
        ]
        for name, flow in hardware.meters.items():
            if isinstance(flow, FlowController):
                columns.append(layout.flows[name])
        return bool((self._sent[columns] == row[columns]).all())

    def measured(self) -> dict[str, float | None]:
        return {
            name: sccm if self._tick - tick < _FRESH_TICKS else None
            for name, (sccm, tick) in self._readings.items()
        }

    def _switch(self, place: str) -> None:
        bank, row = self._hardware.message_valves[place], self._row
        columns = [self._layout.valves[key] for key in bank.config]
        if (row[columns] != self._sent[columns]).any():
            self._sent[columns] = np.nan
            with blame(place):
                bank.energise({key for key in bank.config if row[self._layout.valves[key]]})
            self._sent[columns] = row[columns]

    def _tend(self, names: list[str]) -> None:
        """Send each new setpoint, and otherwise poll."""
        for name in names:
            self._send_setpoints(names)
            if (tick := self._tick) - self._readings[name][1] >= _POLL_TICKS:
                with blame(f"flow.{name}"):
                    self._readings[name] = self._hardware.meters[name].read_flow(), tick

    def _send_setpoints(self, names: list[str]) -> None:
        row, columns = self._row, self._layout.flows

        def turn(name: str) -> tuple[float, float]:
            """The odor lines first, by size; but a vacuum rises last, and falls first."""
            column = columns[name]
            vacuum = self._layout.dilutor[:1] == [column]
            return vacuum * float(np.sign(row[column] - self._sent[column])), float(row[column])

        for name in sorted(names, key=turn):
            flow, sccm = self._hardware.meters[name], float(row[columns[name]])
            if isinstance(flow, FlowController) and sccm != self._sent[columns[name]]:
                self._sent[columns[name]] = np.nan
                with blame(f"flow.{name}"):
                    flow.set_flow(sccm)
                self._sent[columns[name]] = sccm
