"""National Instruments boards, through the `nidaqmx` package."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
from pydantic import Field

from rigctl.config.parts import DaqConfig
from rigctl.core.arrays import Array
from rigctl.devices.interfaces import Daq, Pulses, Timing, Wiring
from rigctl.devices.wire import Wire
from rigctl.errors import DeviceError

from .ni_board import TERMINAL_MODES, shortcomings
from .ni_errors import word

_INPUT_BUFFER_S = 10
_TIMEOUT_S = 0.5
_WATCHDOG_SLACK_S = 0.25
_WATCHDOG_RESET_S = 0.05
_NO_WATCHDOG = -200662


class NiConfig(DaqConfig):
    device: str = Field("Dev1", description="The board's name in NI MAX.")
    watchdog: bool = Field(True, description="Use the board's watchdog, if it has one.")
    model: str | None = Field(None, description='Such as "USB-6002". It tells `check` its limits.')

    @property
    def clocked_outputs(self) -> bool:
        return not re.search(r"USB-?600\d", self.model or "", re.I)


class NiDaq(Daq[NiConfig]):
    """Analog input triggers analog output, whose clock also drives the digital lines."""

    Config = NiConfig

    def __init__(self, config: NiConfig, wire: Wire) -> None:
        super().__init__(config, wire)
        self._tasks: dict[str, Any] = {}  # "ai", "ao", "do", "co", and each unclocked line
        self._streams: dict[str, Any] = {}
        self._clocked_lines: list[str] = []
        self._watchdog: Any = None
        self._unreported = 0

    def connect(self) -> None:
        import nidaqmx.constants
        import nidaqmx.stream_readers
        import nidaqmx.stream_writers
        import nidaqmx.system
        import nidaqmx.system.watchdog
        import nidaqmx.types

        self._ni = nidaqmx
        with self._worded():
            found = nidaqmx.system.System.local().devices.device_names
        if self.config.device.casefold() not in (name.casefold() for name in found):
            raise DeviceError(
                f'there is no NI board named "{self.config.device}". '
                f"Found: {', '.join(found) or 'none'}. Check its cable, and its name in NI MAX."
            )
        # A watchdog that expired when an earlier run was killed blocks every digital write.
        with suppress(nidaqmx.DaqError):
            self._arm_watchdog({})
        self._has_watchdog = self._watchdog is not None
        self.stop()

    def list_boards(self) -> list[str]:
        with suppress(DeviceError), self._worded():
            return [f"{b.name} ({b.product_type})" for b in self._ni.system.System.local().devices]
        return []

    def describe(self) -> dict[str, Any]:
        with self._worded():
            model = self._ni.system.Device(self.config.device).product_type
            return {"model": model, "watchdog": self._has_watchdog and self.config.watchdog}

    def start(self, wiring: Wiring, volts: Array, levels: Array, *, triggered: bool) -> Timing:
        with self._worded():
            board = self._ni.system.Device(self.config.device)
            if problems := list(shortcomings(board, wiring, self.config)):
                raise DeviceError("\n".join(problems))
            self._add_inputs(wiring)
            if triggered and self.config.start_trigger:
                pin = "/" + self._path(self.config.start_trigger.upper())
                self._tasks["ai"].triggers.start_trigger.cfg_dig_edge_start_trig(pin)
            if wiring.pulses:
                self._add_counter(wiring.pulses)
            rate_hz = self._tasks["ai"].timing.samp_clk_rate
            if wiring.outputs and self.config.clocked_outputs:
                self._add_outputs(wiring, rate_hz)
            if wiring.clocked_lines:
                self._add_lines(wiring)
            for line in wiring.unclocked_lines:
                self._tasks[line], self._streams[line] = self._line_task([line])
                self._tasks[line].start()
            scaling = [list(c.ai_dev_scaling_coeff) for c in self._tasks["ai"].ai_channels]
            self.write(volts, levels)
            if self.config.watchdog and wiring.safe_levels:
                self._arm_watchdog(wiring.safe_levels)
            for name in ("do", "ao", "ai"):  # the task that triggers the others goes last
                if name in self._tasks:
                    self._tasks[name].start()
        return Timing(rate_hz, scaling)

    def write(self, volts: Array, levels: Array) -> None:
        with self._worded():
            if "ao" in self._tasks:
                self._streams["ao"].write_many_sample(np.ascontiguousarray(volts), _TIMEOUT_S)
            if "do" in self._tasks:
                words = _port_words(self._clocked_lines, levels)
                self._streams["do"].write_many_sample_port_uint32(words, _TIMEOUT_S)

    def available(self) -> int:
        with self._worded():
            if not (n := int(self._tasks["ai"].in_stream.avail_samp_per_chan)) and self._watchdog:
                self._watchdog.reset_timer()  # it may be waiting for its trigger
            return n

    def read(self, n: int) -> Array:
        counts = np.empty((self._n_inputs, n), dtype=np.int16)
        with self._worded():
            self._streams["ai"].read_int16(counts, n, n / self.config.rate_hz + _TIMEOUT_S)
            self._unreported += n
            if self._watchdog and self._unreported >= _WATCHDOG_RESET_S * self.config.rate_hz:
                self._unreported = 0
                self._watchdog.reset_timer()
        return counts.T

    def set_lines(self, levels: dict[str, bool]) -> None:
        ports: dict[str, list[str]] = defaultdict(list)
        with self._worded():
            for line, level in levels.items():
                if line in self._tasks:
                    self._streams[line].write_one_sample_one_line(level, _TIMEOUT_S)
                else:
                    ports[line.split("/")[0]].append(line)
            if ports:
                self._drop("do")
            for lines in ports.values():
                task, writer = self._line_task(lines)
                with task:
                    words = _port_words(lines, np.array([[levels[line]] for line in lines]))
                    writer.write_one_sample_port_uint32(int(words[0]), _TIMEOUT_S)

    def set_volts(self, volts: dict[str, float], ranges: dict[str, tuple[float, float]]) -> None:
        self._drop("ao")
        if volts:
            with self._worded(), self._ni.Task() as task:
                self._output_writer(task, ranges).write_one_sample(
                    np.array([volts[name] for name in ranges]), _TIMEOUT_S
                )

    def set_pulses(self, on: bool) -> None:
        if (task := self._tasks.get("co")) is not None:
            with self._worded():
                task.start() if on else task.stop()

    def stop(self) -> None:
        for name in list(self._tasks):
            self._drop(name)
        if watchdog := self._watchdog:
            self._watchdog = None
            with suppress(self._ni.DaqError), watchdog:
                watchdog.clear_expiration()
                watchdog.stop()

    def close(self) -> None:
        self.stop()

    def _drop(self, name: str) -> None:
        self._streams.pop(name, None)
        if (task := self._tasks.pop(name, None)) is not None:
            try:
                task.close()
            except self._ni.DaqError:
                # A failed task repeats its error as it closes, but it does close.
                task._handle = None

    def _new_watchdog(self) -> Any:
        timeout_s = self.config.output_lead_s + _WATCHDOG_SLACK_S
        try:
            return self._ni.system.watchdog.WatchdogTask(self.config.device, timeout=timeout_s)
        except self._ni.DaqError as error:
            if error.error_code != _NO_WATCHDOG:
                raise
        return None

    def _arm_watchdog(self, safe_levels: dict[str, bool]) -> None:
        self._watchdog = self._new_watchdog()
        if self._watchdog:
            level = self._ni.constants.Level
            states = [
                self._ni.types.DOExpirationState(
                    self._path(line), level.HIGH if high else level.LOW
                )
                for line, high in safe_levels.items()
            ]
            if states:
                self._watchdog.cfg_watchdog_do_expir_states(states)
            self._watchdog.start()

    def _path(self, terminal: str) -> str:
        return f"{self.config.device}/{terminal}"

    def _clock(self, task: Any, source: str = "") -> None:
        task.timing.cfg_samp_clk_timing(
            self.config.rate_hz,
            source=source,
            sample_mode=self._ni.constants.AcquisitionType.CONTINUOUS,
            samps_per_chan=self.config.rate_hz,
        )

    def _add_inputs(self, wiring: Wiring) -> None:
        task = self._tasks["ai"] = self._ni.Task()
        for wired in wiring.inputs:
            terminal = TERMINAL_MODES[wired.terminal or self.config.terminal]
            task.ai_channels.add_ai_voltage_chan(
                self._path(wired.channel),
                terminal_config=self._ni.constants.TerminalConfiguration[terminal],
                min_val=wired.range_v[0],
                max_val=wired.range_v[1],
            )
        self._clock(task)
        task.in_stream.input_buf_size = _INPUT_BUFFER_S * self.config.rate_hz
        self._n_inputs = len(wiring.inputs)
        self._streams["ai"] = self._ni.stream_readers.AnalogUnscaledReader(task.in_stream)
        self._streams["ai"].verify_array_shape = False  # it costs a driver call per read

    def _add_outputs(self, wiring: Wiring, input_rate_hz: float) -> None:
        task = self._tasks["ao"] = self._ni.Task()
        self._streams["ao"] = self._output_writer(task, wiring.outputs, auto_start=False)
        self._clock(task)
        task.triggers.start_trigger.cfg_dig_edge_start_trig("/" + self._path("ai/StartTrigger"))
        self._stream_once("ao")
        if (rate_hz := task.timing.samp_clk_rate) != input_rate_hz:
            raise DeviceError(
                f"at rate_hz = {self.config.rate_hz}, inputs would run at {input_rate_hz:.2f} Hz "
                f"and outputs at {rate_hz:.2f} Hz, and drift apart. Use 10000, 20000 or 25000."
            )

    def _add_lines(self, wiring: Wiring) -> None:
        self._clocked_lines = wiring.clocked_lines
        self._tasks["do"], self._streams["do"] = self._line_task(wiring.clocked_lines, False)
        clock = "ao/SampleClock" if wiring.outputs else "ai/SampleClock"
        self._clock(self._tasks["do"], "/" + self._path(clock))
        self._stream_once("do")

    def _add_counter(self, pulses: Pulses) -> None:
        task = self._tasks["co"] = self._ni.Task()
        channel = task.co_channels.add_co_pulse_chan_freq(
            self._path(pulses.counter), freq=pulses.rate_hz, duty_cycle=0.25
        )
        if pulses.pin:
            channel.co_pulse_term = "/" + self._path(pulses.pin.upper())
        task.timing.cfg_implicit_timing(self._ni.constants.AcquisitionType.CONTINUOUS)

    def _stream_once(self, name: str) -> None:
        stream = self._tasks[name].out_stream
        # By default, a board that runs out of samples plays the old ones again.
        stream.regen_mode = self._ni.constants.RegenerationMode.DONT_ALLOW_REGENERATION
        stream.output_buf_size = round((self.config.output_lead_s + 2) * self.config.rate_hz)
        self._streams[name].verify_array_shape = False

    def _output_writer(
        self, task: Any, ranges: dict[str, tuple[float, float]], auto_start: bool = True
    ) -> Any:
        for name, (low, high) in ranges.items():
            task.ao_channels.add_ao_voltage_chan(self._path(name), min_val=low, max_val=high)
        return self._ni.stream_writers.AnalogMultiChannelWriter(task.out_stream, auto_start)

    def _line_task(self, lines: list[str], auto_start: bool = True) -> tuple[Any, Any]:
        with ExitStack() as on_failure:
            task = on_failure.enter_context(self._ni.Task())
            task.do_channels.add_do_chan(",".join(map(self._path, lines)))
            writer = self._ni.stream_writers.DigitalSingleChannelWriter(task.out_stream, auto_start)
            writer.verify_array_shape = False
            on_failure.pop_all()
        return task, writer

    @contextmanager
    def _worded(self) -> Iterator[None]:
        errors = self._ni.errors
        try:
            yield
        except (errors.DaqNotFoundError, errors.DaqNotSupportedError) as error:
            raise DeviceError(
                "the NI-DAQmx driver is not installed on this computer. Install it with "
                "`python -m nidaqmx installdriver`, or add --sim to run without hardware."
            ) from error
        except errors.DaqError as error:
            raise DeviceError(word(error.error_code, str(error))) from error


def _port_words(lines: list[str], levels: Array) -> Array:
    """Bit k is physical line k, whichever lines the task holds."""
    bits = np.array([1 << int(line.split("line")[1]) for line in lines], dtype=np.uint32)
    words: Array = (levels * bits[:, None]).sum(axis=0, dtype=np.uint32)
    return words
