"""A connected rig. The command line, scripts and the window all drive this."""

import math
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

from rigctl.analysis.arrays import Array
from rigctl.config import registry
from rigctl.config.files import PathLike, dump_protocol, load_protocol
from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.delivery.plan import disk_need
from rigctl.delivery.plumbing import find_vial
from rigctl.devices.wire import Backend, WireSpec
from rigctl.errors import InputError, RigctlError, RunError, explain, suggest
from rigctl.model.base import TICK_HZ, ticks
from rigctl.model.events import End, FinishReason
from rigctl.model.protocol import Protocol
from rigctl.model.settings import AnalysisSettings
from rigctl.model.streams import FRAMES, Channel
from rigctl.storage.create import create_segment, create_session
from rigctl.storage.session import Session

from . import job, locks, rescue
from .crew import Crew
from .interrupts import uninterrupted
from .link import Worker, result
from .orders import Order
from .run import Run


class State(StrEnum):
    IDLE = "idle"
    RECORDING = "recording"
    FAULT = "fault"  # safe, and no longer streaming; connect again
    CLOSED = "closed"


def parse_speed(speed: float | str) -> float:
    with suppress(ValueError):
        if (value := math.inf if str(speed).lower() == "max" else float(speed)) >= 0.01:
            return value
    raise InputError(f'The speed must be "max" or a number from 0.01 up, not "{speed}".')


def claim(stack: ExitStack, rig: Rig, *, sim: bool, **options: Any) -> Backend | None:
    """Take the lock that keeps two programs off one rig. With `sim`, start its backend."""
    simulator: type[Backend] | None = registry.load("backend", "sim") if sim else None
    board = rig.daq.model_dump().get("device", "").casefold()
    if name := simulator.shared_as() if simulator else f"{rig.daq.driver} {board}":
        refusal = f'Another rigctl is using "{rig.name}". Stop it, or close its window, first.'
        stack.callback(locks.take(name, refusal).release)
    return stack.enter_context(closing(simulator(rig, **options))) if simulator else None


class Engine:
    """Streams, and holds the idle outputs, from connecting until `close`."""

    def __init__(
        self,
        rig: Rig,
        *,
        sim: bool = False,
        seed: int | None = None,
        speed: float | str = 1.0,
        faults: Sequence[str] = (),
    ) -> None:
        self.rig, self.simulated, self.speed = rig, sim, parse_speed(speed)
        if not sim and (self.speed != 1 or faults):
            raise InputError("--speed and --fault need --sim: a real rig runs in real time.")
        self.fault: str | None = None
        self.alarms: list[str] = []
        self._seed, self._layout = seed, Layout(rig)
        self._run: Run | None = None
        self._closed = self._connected = False
        self._signals = {name: threading.Event() for name in ("warm", "awake", "stopped")}
        self._backend: Backend | None = None
        self._wire: WireSpec = None
        self._stack = ExitStack()
        try:
            self._connect(job.choose_seed(seed), list(faults))
        except BaseException:
            self.close()
            raise

    @property
    def state(self) -> State:
        if self._closed or self.fault:
            return State.CLOSED if self._closed else State.FAULT
        return State.RECORDING if self._run and not self._run.done else State.IDLE

    @property
    def channels(self) -> dict[str, Channel]:
        sampled = (stream for stream in self._crew.streams if stream.rate_hz)
        return {channel.name: channel for stream in sampled for channel in stream.channels}

    def rate_hz(self, name: str) -> float:
        return self._locate(name)[0].stream.rate_hz or 0.0

    def latest(self, name: str, seconds: float) -> Array:
        """Up to the last 30 s of a signal, in its unit."""
        ring, column = self._locate(name)
        return self.channels[name].in_unit(
            ring.latest(round(seconds * self.rate_hz(name)))[:, column]
        )

    def latest_frame(self) -> Array | None:
        self._require_open()
        ring = self._crew.rings.get(FRAMES)
        return ring.latest(1)[0] if ring and ring.head else None

    def set_flow(self, name: str, sccm: float) -> None:
        if name not in self.rig.flow:
            raise InputError(f'The rig has no flow "{name}". {suggest(name, self.rig.flow)}')
        self._manual({self._layout.flows[name]: sccm})

    def open_vial(self, odor: str) -> None:
        self._manual({self._layout.vials[find_vial(self.rig, odor)]: 1})

    def close_vials(self) -> None:
        self._manual(dict.fromkeys(self._layout.vials.values(), 0))

    def set_final_valve(self, to_animal: bool) -> None:
        if self._layout.final_valve is None:
            raise InputError("The rig has no [final_valve].")
        self._manual({self._layout.final_valve: bool(to_animal)})

    def set_camera(self, imaging: bool) -> None:
        if not self.rig.camera:
            raise InputError("The rig has no [camera].")
        self._manual({self._layout.camera: bool(imaging)})

    def wait(self, seconds: float) -> None:
        """Let this long pass on the rig's clock."""
        self._await("awake", "wake_after", max(ticks(seconds), 1))

    def stop(self, *, wait: bool = True) -> None:
        """Make the rig safe now, end any recording, and go on streaming."""
        if self.state in (State.IDLE, State.RECORDING):
            order = "stop", FinishReason.ABORTED, "Stopped by the user."
            self._await("stopped", *order) if wait else self._crew.source.tell(*order)

    def start(
        self,
        protocol: PathLike | Protocol,
        out: PathLike,
        *,
        seed: int | None = None,
        max_trials: int | None = None,
        resume: bool = False,
    ) -> Run:
        """Check a protocol and start it."""
        self._require_idle()
        prepared = job.prepare(
            load_protocol(protocol),
            self.rig,
            Path(out),
            simulated=self.simulated,
            seed=self._seed if seed is None and not resume else seed,
            max_trials=max_trials,
            resume=resume,
        )
        return self.start_job(prepared)

    def run(self, protocol: PathLike | Protocol, out: PathLike, **options: Any) -> Session:
        """`start`, and wait for the end."""
        return self.start(protocol, out, **options).wait()

    def start_job(self, todo: job.Job) -> Run:
        if todo.earlier:
            job.check_same_streams(todo.earlier, self._crew.streams)
        schedule = todo.schedule(self.rig)
        about = {"kind": "run", "protocol": dump_protocol(todo.protocol), "seed": todo.seed}

        def make(segment: int, **hooks: Any) -> Run:
            order = Order(segment, len(todo.earlier.trials) if todo.earlier else 0, protocol=True)
            n = todo.plan.n_trials
            expected_s = todo.plan.duration_s * max(1 - len(schedule.settled) / n, 0.01)
            return Run(
                self._crew,
                todo.out,
                order,
                schedule=schedule,
                expected_s=expected_s,
                n_planned=n,
                **hooks,
            )

        return self._begin(
            todo.out, None if todo.earlier else about, todo.settings, todo.rois, make
        )

    def start_recording(
        self,
        out: PathLike,
        duration_s: float | None = None,
        *,
        camera: bool = False,
        await_trigger: bool = True,
        analysis: AnalysisSettings | None = None,
    ) -> Run:
        """Record under manual control, for `duration_s` or until the run's `finish`."""
        if duration_s is not None and not 1 / TICK_HZ <= duration_s < math.inf:
            raise InputError(
                f"The duration must be a positive number of seconds, not {duration_s}."
            )
        if camera and not self.rig.camera:
            raise InputError("The rig has no [camera].")
        seconds, light = duration_s or 0, self.rig.light
        if camera and light and seconds > light.max_on_s:
            raise InputError(f"The light may stay on for light.max_on_s, {light.max_on_s:g} s.")
        job.check_disk(path := Path(out), disk_need(self.rig, seconds, seconds * camera))

        def make(segment: int, **hooks: Any) -> Run:
            order = Order(
                segment, n_ticks=ticks(seconds) or None, camera=camera, await_trigger=await_trigger
            )
            return Run(self._crew, path, order, expected_s=duration_s, **hooks)

        settings, rois = job.analysis_on(self.rig, analysis or AnalysisSettings())
        about = {"kind": "recording", "protocol": None, "seed": self._seed}
        return self._begin(path, about, settings, rois, make)

    def record(self, out: PathLike, duration_s: float, **options: Any) -> Session:
        """`start_recording`, and wait for the end."""
        return self.start_recording(out, duration_s, **options).wait()

    def close(self) -> None:
        with uninterrupted():
            if self._run and not self._run.done:
                self._run.stop()
                with suppress(RunError):
                    self._run.wait()
            known, self._closed = self.fault, True
            self._stack.close()
        if self._connected and self.fault and not known:
            raise RunError(self.fault)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _connect(self, seed: int, faults: list[str]) -> None:
        self._backend = claim(
            self._stack,
            self.rig,
            sim=self.simulated,
            seed=seed,
            stepped=self.speed != 1,
            faults=faults,
        )
        self._crew = Crew("acquisition", self._hear)
        self._stack.callback(self._crew.close)
        self._wire = ("sim", self._backend.address()) if self._backend else None
        self._crew.connect(self.rig.model_dump(), self._wire, self.speed)
        self._connected = True
        self.devices: dict[str, Any] = result(self._crew.source.ask("describe"))
        if faults:
            self._crew.writer.tell("sabotage", self._wire)
            self._crew.analyst.tell("sabotage", self._wire)
        self._await("warm", "stream")
        self._crew.watch(source=True, stepped=self.speed != 1)

    def _begin(
        self,
        path: Path,
        about: dict[str, Any] | None,
        settings: AnalysisSettings,
        rois: Array | None,
        make: Callable[..., Run],
    ) -> Run:
        self._require_idle()
        if self._crew.analyst.process.poll() is not None:
            self._crew.replace_analyst()
        rig = self.rig.model_dump(mode="json")
        with ExitStack() as stack, uninterrupted():
            stack.callback(locks.take_session(path).release)
            if about:
                create_session(
                    path, about | {"rig": rig, "simulated": self.simulated}, settings, rois
                )
            segment = create_segment(
                path, self._crew.streams, {"rig": rig, "devices": self.devices}
            )

            def store_truth(end: End) -> None:
                if self._backend:
                    self._backend.store_truth(path / "truth" / str(segment), ticks(end.time_s))

            self._run = make(segment, after_storing=store_truth, on_done=stack.pop_all().close)
            self._run.start()
        if self.fault:  # it came too early for the run to hear of it
            self._run.hear("source", "gone", self._crew.source, self.fault)
        return self._run

    def _hear(self, role: str, name: str, *args: Any) -> None:
        if name in self._signals:
            self._signals[name].set()
        elif name == "alarm":
            self.alarms.append(args[0])
        elif name == "gone" and role == "source":
            args = (*args, self._source_gone(args[0]))
        elif name == "gone" and role == "writer" and not self._closed:
            self.fault = self.fault or args[0].why_gone()
            self._crew.source.tell("stop", FinishReason.FAULT, self.fault)
        if self._run and not self._run.done:
            self._run.hear(role, name, *args)

    def _source_gone(self, worker: Worker) -> str:
        message = worker.why_gone()
        # Acquisition exits cleanly only after it has done what it can to leave the rig safe.
        if worker.process.returncode and self._connected:
            try:
                rescue.visit("make_safe", self.rig, self._wire)
                message += " The rig has been made safe."
            except RigctlError as error:
                message += f"\nCheck the rig by hand; it could not be made safe:\n{explain(error)}"
        if worker.failure or worker.process.returncode or not self._closed:
            self.fault = message
        return message

    def _await(self, signal: str, command: str, *args: Any) -> None:
        self._require_open()
        self._signals[signal].clear()
        result(self._crew.source.ask(command, *args))
        while not self._signals[signal].wait(0.05):
            self._require_open()

    def _manual(self, changes: dict[int, float]) -> None:
        if any(changes.values()):
            self._await("warm", "warm_up")
        self._require_open()
        result(self._crew.source.ask("manual", changes))

    def _locate(self, name: str) -> tuple[Any, int]:
        self._require_open()
        for ring in self._crew.rings.values():
            for column, channel in enumerate(ring.stream.channels):
                if channel.name == name and ring.stream.rate_hz:
                    return ring, column
        raise InputError(f'The rig has no signal "{name}". {suggest(name, self.channels)}')

    def _require_open(self) -> None:
        if self.fault or self._closed:
            raise RunError(self.fault or "The rig has been disconnected.")

    def _require_idle(self) -> None:
        self._require_open()
        if self._run and self._run.end:
            self._run._done.wait()
        if self._run and not self._run.done:
            raise RunError(f"The rig is already recording {self._run.path}.")
