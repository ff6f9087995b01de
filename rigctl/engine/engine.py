"""Manual control, recordings and protocols. The command line, scripts and the window use this."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from rigctl.analysis.arrays import Array
from rigctl.config.files import PathLike, SubjectLike, dump_protocol, load_protocol, load_subject
from rigctl.config.rig import Rig
from rigctl.delivery.calibration import Calibration
from rigctl.delivery.history import RigHistory
from rigctl.delivery.plan import disk_need
from rigctl.delivery.plumbing import find_vial
from rigctl.errors import InputError, RunError, suggest
from rigctl.model.base import TICK_HZ, ticks
from rigctl.model.commissioning import Record
from rigctl.model.events import End
from rigctl.model.protocol import Protocol
from rigctl.model.settings import AnalysisSettings
from rigctl.model.streams import Stream
from rigctl.model.subject import Subject
from rigctl.storage.create import create_segment, create_session
from rigctl.storage.session import Session

from . import commissioning, job, locks, puff, recent, resuming
from .connection import Connection
from .interrupts import uninterrupted
from .link import result
from .orders import Order
from .run import Run
from .supervision import lock_name


class Engine(Connection):
    def __init__(self, rig: Rig, *, sim: bool = False, **options: Any) -> None:
        super().__init__(rig.as_used(simulated=sim), sim=sim, **options)
        # A simulated rig's vials are fresh each time that it is switched on.
        name = None if sim else lock_name(rig, sim=False)
        self._history = RigHistory(locks.shared_file(name, ".json") if name else None)

    def refill_simulated_vials(self) -> None:
        """The reference and the standards. On a real rig, this does nothing."""
        if self._supervision.backend:
            self._supervision.backend.refill_standards()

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

    def puff(self, odor: str, duration_s: float = 0.5) -> None:
        puff.puff(self, odor, duration_s)

    def commission(
        self,
        procedures: Sequence[str],
        rig_file: PathLike,
        *,
        confirm: Callable[[commissioning.Procedure], bool] = lambda procedure: True,
        on_record: Callable[[Record], None] = lambda record: None,
    ) -> list[Record]:
        """With no names, all that suit the rig. `confirm` may block, and skips one with False."""
        self._require_idle()
        found = []
        for record in commissioning.commission(self, procedures, Path(rig_file), confirm):
            found.append(record)
            on_record(record)
        return found

    def save_recent(
        self, out: PathLike, seconds: float = recent.LONGEST_S, **options: Any
    ) -> Session:
        """Make a session of the last seconds. It takes `subject` and `analysis`."""
        return recent.save(self, out, seconds, **options)

    def start(
        self,
        protocol: PathLike | Protocol,
        out: PathLike,
        *,
        seed: int | None = None,
        max_trials: int | None = None,
        resume: bool = False,
        subject: SubjectLike = None,
    ) -> Run:
        """Check a protocol and start it."""
        self._require_idle()
        animal = load_subject(subject)
        prepared = job.prepare(
            load_protocol(protocol),
            self.rig,
            Path(out),
            simulated=self.simulated,
            seed=self._seed if seed is None and not resume else seed,
            max_trials=max_trials,
            resume=resume,
            subject=animal,
        )
        return self.start_job(prepared, animal)

    def run(self, protocol: PathLike | Protocol, out: PathLike, **options: Any) -> Session:
        """`start`, and wait for the end."""
        return self.start(protocol, out, **options).wait()

    def start_job(self, todo: job.Job, subject: Subject) -> Run:
        self._require_idle()
        by_hand = self._history.drawn_by_hand_scc
        for vial, scc in result(self._crew.source.ask("take_drawn_gas")).items():
            by_hand[vial] = by_hand.get(vial, 0) + scc
        todo = replace(todo, rig_history=self._history)
        streams = Calibration(self.rig).streams(
            self._crew.streams, todo.plan.needs.v_per_ppm(self.rig)
        )
        if todo.earlier:
            resuming.check_streams(todo.earlier, streams)
        about = {"kind": "run", "protocol": dump_protocol(todo.protocol), "seed": todo.seed}
        about["subject"] = subject.model_dump()

        def make(segment: int, **hooks: Any) -> Run:
            order = Order(segment, len(todo.earlier.trials) if todo.earlier else 0, protocol=True)
            return Run(self._crew, todo.out, order, job=todo, **hooks)

        new = None if todo.earlier else about
        details = {"trial_digests": todo.plan.digests, "subject": about["subject"]}
        return self._begin(
            todo.out,
            new,
            streams,
            todo.settings,
            todo.rois,
            make,
            ends_by_itself=True,
            details=details,
        )

    def start_recording(
        self,
        out: PathLike,
        duration_s: float | None = None,
        *,
        camera: bool = False,
        await_trigger: bool = True,
        analysis: AnalysisSettings | None = None,
        subject: SubjectLike = None,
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
        about: dict[str, Any] = {"kind": "recording", "protocol": None, "seed": self._seed}
        about["subject"] = load_subject(subject).model_dump()
        calibration = Calibration(self.rig)
        streams = calibration.streams(self._crew.streams, calibration.v_per_ppm(None))
        return self._begin(
            path, about, streams, settings, rois, make, ends_by_itself=bool(duration_s)
        )

    def record(self, out: PathLike, duration_s: float, **options: Any) -> Session:
        """`start_recording`, and wait for the end."""
        return self.start_recording(out, duration_s, **options).wait()

    def _begin(
        self,
        path: Path,
        about: dict[str, Any] | None,
        streams: list[Stream],
        settings: AnalysisSettings,
        rois: Array | None,
        make: Callable[..., Run],
        *,
        ends_by_itself: bool,
        details: dict[str, Any] | None = None,
    ) -> Run:
        """`about` is for a new session, and `details` for the new segment."""
        self._require_idle()
        if self._crew.analyst.process.poll() is not None:
            self._crew.replace_analyst()
        rig = self.rig.model_dump(mode="json")
        with ExitStack() as stack, uninterrupted():
            if about:
                create_session(
                    path, about | {"rig": rig, "simulated": self.simulated}, settings, rois
                )
            stack.enter_context(locks.holding_session(path))
            segment = create_segment(
                path, streams, {"rig": rig, "devices": self.devices, **(details or {})}
            )

            backend = self._supervision.backend

            def store_truth(session: Path, end: End) -> None:
                if backend:
                    backend.store_truth(session / "truth" / str(segment), ticks(end.time_s))

            if ends_by_itself:  # then it may finish, though its caller drops the connection
                stack.callback(lambda: self)
            run = make(segment, after_storing=store_truth, on_done=stack.pop_all().close)
            self._supervision.begin(run)
        return run

    def _manual(self, changes: dict[int, float]) -> None:
        if any(changes.values()):
            self._await("warm", "warm_up")
        self._require_open()
        result(self._crew.source.ask("manual", changes))

    def _require_idle(self) -> None:
        self._require_open()
        run = self._supervision.run
        if run and run.end:
            run.join()
        if run and not run.done:
            raise RunError(f"The rig is already recording {run.path}.")
