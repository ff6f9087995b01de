"""An NI board: its tasks, clocks, buffers, reservations and refusals."""

import itertools
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..dynamics import Floats, stream
from ..settings.boards import FIFO_SAMPLES, MODELS
from ..tasks import BoardError, Task
from ..world import World
from .outputs import Outputs
from .watchdog import Watchdog

_INPUT_RANGES_V = (0.1, 0.2, 0.5, 1, 2, 5, 10)
_NOISE_COUNTS = 1.0


class EmulatedBoard:
    def __init__(
        self, world: World, outputs: Outputs, device: str, product: str, seed: int
    ) -> None:
        self._world, self._outputs, self.device = world, outputs, device
        self._product, self._model, self._watchdog = product, MODELS[product], Watchdog(outputs)
        self._edge_at: int | None = None
        self._transfer = (8 if self._model.usb else 1) * world.per_tick
        self._rng = stream(seed, "converter")
        self._handles = itertools.count(1)
        self.tasks: dict[int, Task] = {}
        self.clock_started = 0
        """The tick at which the input clock last started."""

    def abilities(self) -> dict[str, Any]:
        model = self._model
        paths = {
            k: ", ".join(f"{self.device}/{t}" for t in model.terminals(k))
            for k in ("ai", "ao", "do", "co")
        }
        return paths | {
            "product": self._product,
            "rate_hz": model.total_input_rate_hz,
            "clocked": model.clocked_outputs,
            "output_range_v": model.output_range_v,
        }

    def terminal_modes(self, path: str) -> int:
        return self._model.modes(path.partition("/")[2])

    def create_task(self, owner: int) -> int:
        handle = next(self._handles)
        self.tasks[handle] = Task(owner, f"_unnamedTask<{handle}>")
        return handle

    def clear_task(self, handle: int) -> None:
        """Outputs hold their last values."""
        self.stop(handle)
        del self.tasks[handle]

    def create_watchdog(self, owner: int, timeout_s: float) -> int:
        if not self._model.watchdog:
            raise BoardError(-200662, "The device does not support a watchdog timer.")
        self._watchdog.timeout = round(1000 * timeout_s)
        handle = self.create_task(owner)
        self.tasks[handle].kind = "watchdog"
        return handle

    def set_expiry_states(self, levels: dict[str, bool]) -> None:
        self._watchdog.states = {path.partition("/")[2]: float(on) for path, on in levels.items()}

    def reset_watchdog(self) -> None:
        self._watchdog.reset(self._world.tick)

    def clear_expiration(self) -> None:
        self._watchdog.expired = False

    def next_tick(self, default: int) -> int:
        """The latest tick that one call of `advance` may reach."""
        return min(default, self._watchdog.due or default, self._edge_at or default)

    def suffer(self, fault: str) -> None:
        for task in self.tasks.values():
            if fault == "daq-overflow" and task.kind == "ai":
                task.fail(-200361, "Onboard device memory overflow.")
            elif fault == "daq-underflow" and task.kind in ("ao", "do") and task.rate_hz:
                task.fail(-200621, "Onboard device memory underflow.")

    def client_left(self, owner: int) -> None:
        for handle, task in list(self.tasks.items()):
            if task.owner == owner:
                self.tasks.pop(handle) if task.kind == "watchdog" else self.clear_task(handle)

    def add_channels(self, handle: int, kind: str, paths: str, low: float, high: float) -> None:
        task = self._task(handle)
        if task.kind not in ("", kind):
            raise BoardError(-200559, "A task cannot hold channels of different types.")
        least, most = self._model.output_range_v if kind == "ao" else (-10, 10)
        if not least <= low < high <= most:
            raise BoardError(-200077, f"The range {low} to {high} V is not supported.")
        for path in re.split(r"\s*,\s*", paths):
            device, _, terminal = path.lstrip("/").partition("/")
            if device.casefold() != self.device.casefold():
                raise BoardError(-200220, f"Device identifier is invalid. Device: {device}")
            if terminal not in self._model.terminals(kind):
                raise BoardError(-200170, f"Physical channel {path} does not exist on this device.")
            task.kind = kind
            task.terminals.append(terminal)
            task.ranges.append((low, high))

    def set_clock(self, handle: int, source: str, rate_hz: float, buffer_size: int) -> None:
        task = self._task(handle)
        if task.kind != "ai" and not self._model.clocked_outputs:
            raise BoardError(-200077, "Sample clock timing is not supported for these outputs.")
        if task.kind == "do" and not (source or self._model.own_digital_clock):
            raise BoardError(-200303, "External sample clock source must be specified.")
        timebase_hz = self._model.timebase_hz
        divisor = timebase_hz / rate_hz
        task.rate_hz = timebase_hz / (int(divisor) if task.kind == "ai" else round(divisor))
        task.clock_source, task.buffer_size = self._signal(source), buffer_size
        if task.kind == "ai" and rate_hz * len(task.terminals) > self._model.total_input_rate_hz:
            raise BoardError(-200081, "Sample rate exceeds the maximum for this many channels.")
        if task.kind == "do" and not all(t.startswith("port0/") for t in task.terminals):
            raise BoardError(-201062, "Selected lines do not support buffered operations.")

    def add_counter(self, handle: int, path: str, rate_hz: float, duty: float) -> None:
        self.add_channels(handle, "co", path, 0, 1)
        self._task(handle).pulses = rate_hz, duty

    def route(self, path: str) -> None:
        self._signal(path)

    def set_start_trigger(self, handle: int, source: str) -> None:
        self._task(handle).start_trigger = self._signal(source)

    def set_regeneration(self, handle: int, allowed: bool) -> None:
        self._task(handle).regenerates = allowed

    def set_buffer(self, handle: int, size: int) -> None:
        self._task(handle).buffer_size = size

    def describe(self, handle: int) -> dict[str, Any]:
        task = self._task(handle)
        channels = [f"{self.device}/{terminal}" for terminal in task.terminals]
        return {
            "name": task.name,
            "kind": task.kind,
            "channels": [channels[0] + "..."] if task.kind == "do" and channels[1:] else channels,
            "rate_hz": task.rate_hz,
            "scaling": [_scaling(limits) for limits in task.ranges],
        }

    def start(self, handle: int) -> None:
        task = self._task(handle)
        self._reserve(task)
        if task.rate_hz and task.kind != "ai":
            if not task.fifo.size:
                raise BoardError(-200462, "Generation cannot start: the output buffer is empty.")
            if task.regenerates:
                raise BoardError(-200077, "The emulator does not model regeneration.")
        if task.kind == "watchdog":
            self.reset_watchdog()
        task.started = True
        task.running = not (task.start_trigger or task.clock_source)
        task.started_at = self._world.tick
        if task.kind == "co":
            self._outputs.set(task.terminals[0], 1, self._world.tick)
        if task.kind == "ai" and task.start_trigger:
            delay_s = self._world.settings.start_trigger_after_s
            self._edge_at = self._world.tick + max(round(1000 * delay_s), 1)
        elif task.kind == "ai":
            self._start_input_clock()

    def _start_input_clock(self) -> None:
        self.clock_started, self._edge_at = self._world.tick, None
        # A task that starts after its trigger has missed it, and waits for ever.
        for task in self.tasks.values():
            task.running |= task.started and (
                task.kind == "ai" or task.start_trigger == "ai/StartTrigger"
            )

    def stop(self, handle: int) -> None:
        task = self._task(handle)
        task.started = task.running = False
        if task.kind == "watchdog":
            self._watchdog.due = None
        elif task.kind == "co":
            self._outputs.set(task.terminals[0], 0, self._world.tick)
        elif task.kind == "ai":
            self._edge_at = None

    def write(self, handle: int, samples: NDArray[Any], auto_start: bool) -> None:
        """Volts as (channel, sample), or port words as (1, sample)."""
        task = self._task(handle)
        task.check()
        if task.kind == "do" and self._watchdog.expired:
            raise BoardError(-200678, "Write cannot be performed: the watchdog has expired.")
        if task.kind == "ao":
            low, high = np.array(task.ranges).T[:, :, None]
            if not ((samples >= low) & (samples <= high)).all():
                raise BoardError(-200561, "Attempted to write an invalid analog output value.")
        if task.rate_hz:
            on_board = FIFO_SAMPLES[task.kind] // len(samples) * task.started
            if task.fifo.size + samples.shape[1] > task.buffer_size + on_board:
                raise BoardError(-200292, "Some or all of the samples could not be written yet.")
            task.fifo.push(samples)
            return
        if not (task.started or auto_start):
            raise BoardError(-200846, "Write cannot be performed: the task is not started.")
        self._reserve(task)
        for terminal, values in _by_terminal(task, samples).items():
            self._outputs.set(terminal, float(values[-1]), self._world.tick)

    def write_lines(self, handle: int, levels: list[bool], auto_start: bool) -> None:
        lines = self._task(handle).terminals
        word = sum(level << _bit(line) for line, level in zip(lines, levels, strict=True))
        self.write(handle, np.array([[word]], dtype=np.uint32), auto_start)

    def available(self, handle: int) -> int:
        """Samples reach the computer in whole transfers."""
        task = self._task(handle)
        task.check()
        converted = (self._world.tick - self.clock_started) * self._world.per_tick
        return max(task.fifo.size - converted % self._transfer, 0)

    def take(self, handle: int, n: int) -> NDArray[np.int16]:
        return self._task(handle).fifo.pop(n)

    def advance(self, n: int) -> None:
        world = self._world
        levels = {name: np.full(n, value) for name, value in self._outputs.held.items()}
        clocks = {f"{t.kind}/SampleClock" for t in self.tasks.values() if t.running and t.rate_hz}
        for task in self.tasks.values():
            clocked = task.clock_source in clocks if task.clock_source else task.running
            blocked = task.error or (task.kind == "do" and self._watchdog.expired)
            if task.kind != "ai" and task.rate_hz and task.started and clocked and not blocked:
                levels |= self._generate(task, n)
            if task.pulses and task.started:
                ages = world.tick - task.started_at + np.arange(n)
                levels[task.terminals[0]] = (
                    ages * task.pulses[0] / 1000 % 1 < task.pulses[1]
                ) * 1.0
        inputs = world.advance(levels, n)
        self._watchdog.check(world.tick)
        for task in self.tasks.values():
            if task.kind == "ai" and task.running and "stalled-source" not in world.faults:
                task.fifo.push(self._convert(task, inputs, n * world.per_tick))
                if task.fifo.size > task.buffer_size:
                    task.fail(-200279, "The application is not keeping up with the acquisition.")
        if self._edge_at is not None and world.tick >= self._edge_at:
            self._start_input_clock()

    def _generate(self, task: Task, n: int) -> dict[str, Floats]:
        per_tick = self._world.per_tick
        ready = min(n, task.fifo.size // per_tick)
        if ready < n:
            task.fail(-200290, "Generation has stopped to prevent regeneration of old samples.")
        if not ready:
            return {}
        samples = task.fifo.pop(ready * per_tick)[:, ::per_tick]
        played = _by_terminal(task, samples[:, np.minimum(np.arange(n), ready - 1)])
        for terminal, values in played.items():
            self._outputs.play(terminal, values, self._world.tick)
        return played

    def _convert(self, task: Task, inputs: dict[str, Floats], size: int) -> NDArray[np.int16]:
        counts = self._rng.standard_normal((size, len(task.terminals)), dtype=np.float32).T
        counts = np.ascontiguousarray(counts) * _NOISE_COUNTS
        for row, terminal, limits in zip(counts, task.terminals, task.ranges, strict=True):
            if (volts := inputs.get(terminal)) is not None:
                offset, step = _scaling(limits)[:2]
                row += ((volts - offset) / step).repeat(size // len(volts))
        return np.clip(np.rint(counts), -32768, 32767).astype(np.int16)

    def _task(self, handle: int) -> Task:
        if handle not in self.tasks:
            raise BoardError(-200088, "Task specified is invalid or does not exist.")
        return self.tasks[handle]

    def _signal(self, path: str) -> str:
        signal = path.lstrip("/").partition("/")[2]
        if path and not re.fullmatch(r"ai/StartTrigger|a[io]/SampleClock|PFI(\d|1[0-5])", signal):
            raise BoardError(-89120, f"Source terminal {path} could not be found on the device.")
        return signal

    def _reserve(self, task: Task) -> None:
        for other in self.tasks.values():
            if other is not task and other.started and other.kind == task.kind:
                one_engine = bool(task.rate_hz and other.rate_hz) or task.kind == "ai"
                if one_engine or set(task.terminals) & set(other.terminals):
                    raise BoardError(-50103, "The specified resource is reserved.")


def _scaling(limits: tuple[float, float]) -> list[float]:
    """Ranges are symmetric, with 5% to spare, and a calibrated board has a small offset."""
    span = next(volts for volts in _INPUT_RANGES_V if volts >= max(map(abs, limits)))
    return [span * 2e-4, 1.05 * span / 32768, 0.0, 0.0]


def _bit(line: str) -> int:
    return int(line.rpartition("line")[2])


def _by_terminal(task: Task, samples: NDArray[Any]) -> dict[str, Floats]:
    if task.kind == "ao":
        return dict(zip(task.terminals, samples, strict=True))
    return {line: (samples[0] >> _bit(line) & 1).astype(float) for line in task.terminals}
