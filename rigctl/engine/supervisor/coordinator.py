"""Sees one recording through, in a thread: until it has ended, is on disk, and is analysed."""

import contextlib
import queue
import threading
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import assert_never

from rigctl.core import logs
from rigctl.core.channels import result
from rigctl.engine import messages
from rigctl.errors import RigctlError, RunError, combined
from rigctl.model.alarms import Alarm, AlarmCode
from rigctl.model.base import storable
from rigctl.model.edits import EXCLUDE, Edit
from rigctl.model.events import End, FinishReason, TrialRecord
from rigctl.model.results import Results
from rigctl.storage.create import mark_end, store_run_log

from .analysis_watch import AnalysisWatch
from .dispatch import TrialDispatcher
from .job import Job
from .worker_pool import WorkerPool


class RunCoordinator:
    """Users hold a `Run`, which reads these attributes. Only this class's thread changes them."""

    def __init__(
        self,
        workers: WorkerPool,
        path: Path,
        request: messages.RecordingRequest,
        *,
        job: Job | None = None,
        is_last_segment: bool = True,
        on_alarm: Callable[[Alarm], None] = lambda alarm: None,
        on_stored: Callable[[Path, End], None] = lambda path, end: None,
        on_done: Callable[[], None] = lambda: None,
    ) -> None:
        self.workers, self.request, self.job = workers, request, job
        self.path = path
        self.absolute_path = path.resolve()  # the program may change its working folder
        self.trials: list[TrialRecord] = []
        self.condition: str | None = None
        self.results = Results()
        self.alarms: list[Alarm] = []
        self.has_begun = False
        self.end: End | None = None
        self.unsafe: str | None = None
        """What could not be made safe."""
        self.done = threading.Event()
        self._inbox: queue.SimpleQueue[messages.ToCoordinator] = queue.SimpleQueue()
        self.dispatcher = TrialDispatcher(job, workers, self.post) if job else None
        self._analysis = AnalysisWatch(workers, self._raise_alarm)
        self._is_last_segment = is_last_segment
        self._on_alarm, self._on_stored, self._on_done = on_alarm, on_stored, on_done
        self._writer_is_done = False
        self._write_failure: str | None = None
        self._has_fault = False
        self._started_at = datetime.now()

    def start(self) -> None:
        logs.log.info("Recording to %s: %s", self.absolute_path, self.request)
        self.workers.source.send(self.request)
        threading.Thread(target=self._run, daemon=True).start()

    def post(self, message: messages.ToCoordinator) -> None:
        """From any thread."""
        if isinstance(message, messages.NewResults):
            self.results = message.results  # at once, since tuning may keep the thread busy
        self._inbox.put(message)

    def stop(self, reason: FinishReason, message: str) -> None:
        """From any thread."""
        if not self.end:
            self.workers.source.send(messages.Stop(reason, message))

    def add_to_stored_end(self, text: str) -> None:
        assert self.end
        message = storable(combined(self.end.message, text))
        if message != self.end.message:
            self.end = self.end.model_copy(update={"message": message})
            self._store_end()

    def _run(self) -> None:
        try:
            while not (self.end and self._writer_is_done and self._analysis.is_over):
                message = self._inbox.get()
                try:
                    self._handle(message)
                except SystemExit:
                    self._fault("The protocol called sys.exit. To end a run, return from `trials`.")
                except BaseException as error:  # most likely in a protocol's own code
                    self._fault(logs.explain_and_log(error))
            self._close_session(self.end)
        finally:
            self._on_done()
            self.done.set()

    def _handle(self, message: messages.ToCoordinator) -> None:
        match message:
            case messages.RecordingBegan():
                self._begin()
            case messages.NowPlaying(condition):
                self.condition = condition
            case messages.TrialEnded():
                self._take_trial(message)
            case messages.PuffEnded():
                assert self.dispatcher
                self.dispatcher.handle(message)  # even after a fault: it may put trials in doubt
            case (
                messages.ProgramWanted()
                | messages.ProgramReturned()
                | messages.CaughtUp()
                | messages.StoppingRuleTimedOut()
                | messages.CutTrial()
            ):
                if self.dispatcher and not (self.end or self._has_fault):
                    self.dispatcher.handle(message)
            case messages.RecordingEnded(end):
                self._take_end(end)
            case messages.SessionMoved(path):
                self._follow_move(path)
            case messages.DiskAlmostFull():
                self._fault(f"The disk that holds {self.path} is almost full.")
            case messages.SegmentStored():
                self._writer_is_done = True
                self._seal_if_stored()
            case messages.NewResults(results):
                for text in results.summary.get("alarms", ()):
                    if text not in self.alarms:  # every refresh repeats those before
                        self._raise_alarm(Alarm(AlarmCode.RESULTS, text))
            case messages.SegmentAnalysed():
                self._analysis.is_over = True
            case messages.GiveUpAnalysis():
                self._analysis.give_up()
            case messages.WorkerExited():
                self._take_exit(message)
            case _:
                assert_never(message)

    def _begin(self) -> None:
        self.has_begun = True
        if self.job and self.workers.acquisition and not self.job.measures_rig:
            for text in self.job.plan.cautions:
                self.workers.acquisition.send(messages.RecordAlarm(Alarm(AlarmCode.CAUTION, text)))
        self.workers.writer.send(messages.FollowSegment(self.absolute_path, self.request.segment))
        self._analysis.follow(self.absolute_path, self.request.segment)

    def _take_trial(self, message: messages.TrialEnded) -> None:
        record = message.record
        self.trials.append(record)
        if record.problems:
            problems = "; ".join(record.problems)
            text = f"Trial {record.index} ({record.condition}) is bad: {problems}."
            self._raise_alarm(Alarm(AlarmCode.BAD_TRIAL, text))
        if self.dispatcher:
            self.dispatcher.take_trial(record, message.measured)

    def _take_end(self, end: End) -> None:
        logs.log.info("The recording ended (%s). %s", end.reason, end.message)
        self.end, self.condition = end, None
        if end.reason == FinishReason.FAULT:
            self._raise_alarm(Alarm(AlarmCode.FAULT, end.message))
        self._seal_if_stored()

    def _seal_if_stored(self) -> None:
        """Let the analysis finish, once the recording has ended and is on disk."""
        if self.end and self._writer_is_done and not self._write_failure:
            is_last = self._is_last_segment or self.end.reason != FinishReason.COMPLETED
            self._analysis.seal(is_last=is_last)
            self._on_stored(self.absolute_path, self.end)

    def _take_exit(self, exited: messages.WorkerExited) -> None:
        if exited.role == "analyst":
            self._analysis.process_exited(exited, is_stored=not self._write_failure)
        elif exited.role == "source" and not self.end:
            self._end_without_source(exited.reason)
        elif exited.role == "writer" and not self._writer_is_done:
            self._write_failure, self._writer_is_done = exited.reason, True
            self._fault(exited.reason)
            for ring in self.workers.rings.values():
                ring.release()
            self._analysis.give_up()

    def _end_without_source(self, message: str) -> None:
        rings = self.workers.rings
        time_s = rings.recorded_s() if self.has_begun else 0.0
        end = End(
            segment=self.request.segment, time_s=time_s, reason=FinishReason.FAULT, message=message
        )
        if not self.has_begun:
            self.end, self._writer_is_done, self._analysis.is_over = end, True, True
            return
        if not rings.sealed:
            rings.emit(end)
            rings.seal()
        self._take_end(end)

    def _follow_move(self, path: Path) -> None:
        self.path = self.absolute_path = path
        self._analysis.session_moved(path)
        text = f"The session was moved or renamed. It goes on in {path}."
        self._raise_alarm(Alarm(AlarmCode.SESSION_MOVED, text))

    def _raise_alarm(self, alarm: Alarm) -> None:
        self.alarms.append(alarm)
        self._on_alarm(alarm)

    def _fault(self, message: str) -> None:
        self._has_fault = True
        self.stop(FinishReason.FAULT, message)

    def _close_session(self, end: End) -> None:
        if self.has_begun and not self._write_failure:
            try:
                path: Path = result(self.workers.writer.request(messages.LeaveSession()))
            except RunError as error:
                self._write_failure = str(error)
            else:
                if path != self.absolute_path:
                    self._follow_move(path)
        if self._write_failure:
            message = storable(combined(self._write_failure, end.message, self.unsafe))
            self.end = end.model_copy(update={"reason": FinishReason.FAULT, "message": message})
        if self._write_failure or not self.has_begun:
            self._store_end()
        if self.dispatcher and self.dispatcher.untrusted:
            self._exclude_untrusted(self.dispatcher.untrusted)
        with contextlib.suppress(OSError):
            text = logs.merged(self.workers.log_files, since=self._started_at)
            store_run_log(self.absolute_path, self.request.segment, text)

    def _exclude_untrusted(self, trials: list[int]) -> None:
        from rigctl.online.pipeline import analyse_edited

        reason = "the PID changed before anything had confirmed this trial's ppm"
        listed = f"{'Trials' if len(trials) > 1 else 'Trial'} {', '.join(map(str, trials))}"
        try:
            edits = [Edit(EXCLUDE, {"trial": trial, "reason": reason}) for trial in trials]
            analyse_edited(self.absolute_path, edits)
            outcome = "excluded, since the PID may have changed before them."
        except Exception as error:
            outcome = f"the ppm may be wrong, so exclude them. {logs.explain_and_log(error)}"
        self.add_to_stored_end(f"{listed}: {outcome}")

    def _store_end(self) -> None:
        assert self.end
        with contextlib.suppress(OSError, RigctlError):
            mark_end(self.absolute_path, self.end)
