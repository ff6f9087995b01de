"""Starts recordings and protocols. The command line, scripts and the window use this."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import InstanceOf

from rigctl.config.files import PathLike, SubjectLike, dump_protocol, load_protocol, load_subject
from rigctl.config.rig import Rig
from rigctl.core import locks
from rigctl.core.arguments import Seconds, checked
from rigctl.core.arrays import Array
from rigctl.core.interrupts import uninterrupted
from rigctl.delivery.compile.calibration import Calibration
from rigctl.delivery.dose.history import RigHistory
from rigctl.delivery.plan import disk_need
from rigctl.engine import messages
from rigctl.errors import InputError, RunError
from rigctl.model.base import TICK_HZ, ticks
from rigctl.model.commissioning import Record
from rigctl.model.events import End
from rigctl.model.protocol import Protocol
from rigctl.model.settings import AnalysisSettings
from rigctl.model.streams import Stream
from rigctl.model.subject import Subject
from rigctl.storage.create import create_segment, create_session
from rigctl.storage.session import Session
from rigctl.storage.stream import refuse_existing

from . import commissioning, job, recent, resuming
from .coordinator import RunCoordinator
from .manual_control import ManualControl
from .run import Run
from .supervision import lock_name


class Engine(ManualControl):
    """A connected rig, as `rigctl.connect` gives it.

    Manual commands pass the interlocks, and take effect after `daq.output_lead_s`.

    Examples
    --------
    >>> with rigctl.connect("rig.toml", sim=True) as rig:
    ...     rig.puff("acetone", 0.5)
    ...     session = rig.run("white-noise.toml", "cell.zarr")
    """

    def __init__(self, rig: Rig, *, sim: bool = False, **options: Any) -> None:
        super().__init__(rig.as_used(simulated=sim), sim=sim, **options)
        self._start_lock = threading.Lock()
        # A simulated rig's vials are fresh each time that it is switched on.
        name = None if sim else lock_name(rig, sim=False)
        self._history = RigHistory(locks.shared_file(name, ".json") if name else None)

    def refill_simulated_vials(self) -> None:
        """Refill the reference and the standards. On a real rig, this does nothing."""
        self._require_open()
        if self._supervision.backend:
            self._supervision.backend.refill_standards()

    @checked
    def commission(
        self,
        procedures: Sequence[str],
        rig_file: PathLike,
        *,
        confirm: Callable[..., bool] = lambda procedure: True,
        on_record: Callable[[Record], None] = lambda record: None,
    ) -> list[Record]:
        """Run commissioning procedures, and store their records beside the rig file.

        Parameters
        ----------
        procedures : sequence of str
            Their names. With none, all that suit the rig.
        rig_file : path
            The file that the rig was loaded from.
        confirm : callable, optional
            Called with each procedure before it runs. It may block, and skips one with False.
        on_record : callable, optional
            Called with each record as it is made.

        Returns
        -------
        list of Record
        """
        self._require_idle()
        found = []
        for record in commissioning.commission(self, procedures, Path(rig_file), confirm):
            found.append(record)
            on_record(record)
        return found

    @checked
    def save_recent(
        self,
        out: PathLike,
        seconds: float = recent.LONGEST_S,
        *,
        analysis: AnalysisSettings | None = None,
        subject: SubjectLike = None,
    ) -> Session:
        """Make a session of what has just streamed past, though nothing was being recorded.

        Parameters
        ----------
        out : path
            The new session.
        seconds : float
            How far back to go, up to 30.
        analysis : AnalysisSettings, optional
            Default: those of a protocol with no [analysis] table.
        subject : path, Subject or dict, optional
            The animal's details.

        Returns
        -------
        Session
        """
        refuse_existing(Path(out))
        recent.analyse(recent.take(self, seconds, analysis=analysis, subject=subject).store(out))
        return Session(out)

    @checked
    def start(
        self,
        protocol: PathLike | InstanceOf[Protocol],
        out: PathLike,
        *,
        seed: int | None = None,
        max_trials: int | None = None,
        resume: bool = False,
        subject: SubjectLike = None,
    ) -> Run:
        """Check a protocol, start it, and return at once.

        Parameters
        ----------
        protocol : path or Protocol
        out : path
            The new session or, with `resume`, the one to complete.
        seed : int, optional
            Fixes the protocol's random draws. Default: the connection's, or else a new one.
        max_trials : int, optional
            Run only this many of the planned trials.
        resume : bool
            Run the trials that `out` still lacks.
        subject : path, Subject or dict, optional
            The animal's details.

        Returns
        -------
        Run
        """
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
        """Run a protocol to its end.

        Parameters
        ----------
        protocol, out, **options
            As for `start`.

        Returns
        -------
        Session
        """
        return self.start(protocol, out, **options).wait()

    @checked
    def start_job(self, todo: InstanceOf[job.Job], subject: Subject) -> Run:
        """Start a protocol that has been checked already.

        Parameters
        ----------
        todo : Job
            From `job.prepare`.
        subject : Subject
            The animal's details.

        Returns
        -------
        Run
        """
        self._require_idle()
        by_hand = self._history.drawn_by_hand_scc
        for vial, scc in self._supervision.request(messages.TakeDrawnGas()).items():
            by_hand[vial] = by_hand.get(vial, 0) + scc
        todo = replace(todo, rig_history=self._history)
        streams = Calibration(self.rig).streams(
            self._workers.streams, todo.plan.needs.v_per_ppm(self.rig)
        )
        details = {"trial_digests": todo.plan.digests, "subject": subject.model_dump()}
        first_trial = 0
        with self._starting():
            if todo.earlier:
                resuming.check_streams(todo.earlier, streams)
                first_trial = len(todo.earlier.trials)
            else:
                about = {"kind": "run", "protocol": dump_protocol(todo.protocol), "seed": todo.seed}
                self._create_session(todo.out, about, subject, todo.settings, todo.rois)
            request = messages.RecordingRequest(0, first_trial, has_protocol=True)
            return Run(self._begin_segment(todo.out, streams, details, request, todo))

    @checked
    def start_recording(
        self,
        out: PathLike,
        duration_s: Seconds | None = None,
        *,
        camera: bool = False,
        await_trigger: bool = True,
        analysis: AnalysisSettings | None = None,
        subject: SubjectLike = None,
    ) -> Run:
        """Start recording under manual control, and return at once.

        Parameters
        ----------
        out : path
            The new session.
        duration_s : float, optional
            In seconds. Default: until the run's `finish`.
        camera : bool
            Whether to take frames from the start.
        await_trigger : bool
            Whether to wait for the rig's `daq.start_trigger`, if it has one.
        analysis : AnalysisSettings, optional
            Default: those of a protocol with no [analysis] table.
        subject : path, Subject or dict, optional
            The animal's details.

        Returns
        -------
        Run
        """
        if duration_s is not None and duration_s < 1 / TICK_HZ:
            raise InputError(
                f"The duration must be a positive number of seconds, not {duration_s}."
            )
        if camera and not self.rig.camera:
            raise InputError("The rig has no [camera].")
        path, seconds, light = Path(out), duration_s or 0, self.rig.light
        if camera and light and seconds > light.max_on_s:
            raise InputError(f"The light may stay on for light.max_on_s, {light.max_on_s:g} s.")
        job.check_disk(path, disk_need(self.rig, seconds, seconds if camera else 0))
        settings, rois = job.analysis_on(self.rig, analysis or AnalysisSettings())
        animal, calibration = load_subject(subject), Calibration(self.rig)
        streams = calibration.streams(self._workers.streams, calibration.v_per_ppm(None))
        request = messages.RecordingRequest(
            0, n_ticks=ticks(seconds) or None, camera=camera, await_trigger=await_trigger
        )
        with self._starting():
            about = {"kind": "recording", "protocol": None, "seed": self._seed}
            self._create_session(path, about, animal, settings, rois)
            return Run(self._begin_segment(path, streams, {}, request), duration_s)

    def record(self, out: PathLike, duration_s: float, **options: Any) -> Session:
        """Record under manual control for a fixed time, and wait for the end.

        Parameters
        ----------
        out, duration_s, **options
            As for `start_recording`.

        Returns
        -------
        Session
        """
        if duration_s is None:
            raise InputError("`record` needs a duration. Without one, use `start_recording`.")
        return self.start_recording(out, duration_s, **options).wait()

    @contextmanager
    def _starting(self) -> Iterator[None]:
        """Only one thread at a time may find the rig idle, and start a recording."""
        with self._start_lock:
            self._require_idle()
            with uninterrupted():
                yield

    def _create_session(
        self,
        path: Path,
        about: dict[str, Any],
        subject: Subject,
        settings: AnalysisSettings,
        rois: Array | None,
    ) -> None:
        of_rig = {"rig": self.rig.model_dump(mode="json"), "simulated": self.simulated}
        create_session(path, about | {"subject": subject.model_dump()} | of_rig, settings, rois)

    def _begin_segment(
        self,
        path: Path,
        streams: list[Stream],
        details: dict[str, Any],
        request: messages.RecordingRequest,
        todo: job.Job | None = None,
    ) -> RunCoordinator:
        """Add a segment to the session, and send `request` with that segment's number."""
        if not self._workers.analyst.is_running:
            self._workers.replace_analyst()
        backend = self._supervision.backend
        about = {"rig": self.rig.model_dump(mode="json"), "devices": self.devices, **details}

        def store_truth(session: Path, end: End) -> None:
            if backend:
                backend.store_truth(session / "truth" / str(end.segment), ticks(end.time_s))

        with ExitStack() as on_failure:
            held = on_failure.enter_context(ExitStack())
            held.enter_context(locks.holding_session(path))
            if request.has_protocol or request.n_ticks:
                # It ends by itself, so it keeps the connection alive even if the user drops that.
                held.callback(lambda: self)
            coordinator = RunCoordinator(
                self._workers,
                path,
                replace(request, segment=create_segment(path, streams, about)),
                job=todo,
                on_alarm=self._supervision.add_alarm,
                on_stored=store_truth,
                on_done=held.close,
            )
            self._supervision.begin(coordinator)
            on_failure.pop_all()
        return coordinator

    def _require_idle(self) -> None:
        self._require_open()
        run = self._supervision.active_run
        if run and not run.end:
            raise RunError(f"The rig is already recording {run.path}.")
        if run:
            run.done.wait()
