"""One recording, seen from the supervisor: it feeds trials in, and sees the data to disk."""

import contextlib
import queue
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rigctl.delivery.program import Measurement
from rigctl.errors import InputError, RigctlError, RunError, UnsafeError, combined, explain
from rigctl.model.edits import EXCLUDE, Edit
from rigctl.model.events import End, FinishReason, Puff, TrialRecord
from rigctl.model.proof import Proof
from rigctl.model.results import Results
from rigctl.storage.create import mark_end
from rigctl.storage.session import Session

from .crew import Crew
from .dispatch import Dispatcher
from .interrupts import uninterrupted
from .job import Job
from .link import Worker, result
from .orders import PROGRAM_ENDED, STOPPED_BY_USER, Order
from .referee import Referee
from .rings import Rings

_ANALYST_RESTARTS = 3
_LONGEST_NOTE = 10_000


class Run:
    """Its methods return at once, except `wait`. Its attributes follow the recording."""

    def __init__(
        self,
        crew: Crew,
        path: Path,
        order: Order,
        *,
        job: Job | None = None,
        expected_s: float | None = None,
        n_planned: int = 0,
        last_segment: bool = True,
        after_storing: Callable[[Path, End], None] = lambda path, end: None,
        on_done: Callable[[], None] = lambda: None,
    ) -> None:
        self.path, self.expected_s, self.n_planned = path, expected_s, n_planned
        self._absolute_path = path.resolve()  # the program may change its working folder
        self.trials: list[TrialRecord] = []
        self.condition: str | None = None
        """Of the trial under way."""
        self.results = Results()
        self.alarms: list[str] = []
        self.paused = False
        self.end: End | None = None
        self.unsafe: str | None = None
        """What could not be made safe."""
        self._crew, self._order = crew, order
        self._last_segment, self._after_storing, self._on_done = (
            last_segment,
            after_storing,
            on_done,
        )
        self._dispatcher = None
        self._cautions: tuple[str, ...] = ()
        if job:
            schedule, adaptive = job.schedule(), job.protocol.adaptive
            referee = Referee(job.protocol, schedule, crew, self.hear) if adaptive else None
            self._dispatcher = Dispatcher(job, schedule, referee, crew, self._tell)
            self._cautions = () if job.measures_rig else job.plan.cautions
            self.n_planned = job.plan.n_trials
            left = 1 - len(schedule.settled) / self.n_planned
            self.expected_s = job.plan.duration_s * max(left, 0.01)
        self._began = self._stored = self._analysed = self._failed = False
        self._write_failure: str | None = None
        self._restarts = 0
        self._inbox: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()
        self._done = threading.Event()

    @property
    def done(self) -> bool:
        return self._done.is_set()

    @property
    def elapsed_s(self) -> float:
        if self.end:
            return self.end.time_s
        return self._crew.rings.recorded_s() if self._began else 0.0

    @property
    def progress(self) -> float:
        """From 0 to 1, by the expected duration."""
        if self.done and self.end and self.end.reason == FinishReason.COMPLETED:
            return 1.0
        return min(self.elapsed_s / self.expected_s, 0.99) if self.expected_s else 0.0

    @property
    def n_settled(self) -> int:
        """The planned trials that are behind us."""
        return len(self._dispatcher.schedule.settled) if self._dispatcher else len(self.trials)

    @property
    def deliveries(self) -> list[Proof]:
        """The requested and delivered odor of the latest trials."""
        return list(self._dispatcher.proofs) if self._dispatcher else []

    @property
    def rings(self) -> Rings:
        return self._crew.rings

    def set_speed(self, speed: float) -> None:
        """Of a replay, in times real time. Infinity is as fast as possible."""
        self._tell("speed", speed)

    def stop(self) -> None:
        """Make the rig safe now, and keep what was recorded."""
        self._tell("stop", FinishReason.ABORTED, STOPPED_BY_USER)

    def finish(self) -> None:
        """End a recording without a protocol, and leave the outputs as they are."""
        if self._order.protocol:
            raise RunError("A protocol ends by itself, or with `stop`.")
        self._tell("finish")

    def pause(self) -> None:
        """Let the trial under way end, and start no other. The recording goes on."""
        self.paused = True
        self._tell("pause", True)

    def unpause(self) -> None:
        self.paused = False
        self._tell("pause", False)

    def skip(self) -> None:
        """End the trial under way, and leave it out."""
        self.hear("user", "cut", "skipped")

    def redo(self) -> None:
        """Start the trial under way again or, between trials, repeat the last one."""
        self.hear("user", "cut", "redone")

    def note(self, text: str) -> None:
        if self.end:
            raise RunError("The recording has ended, so the note was not stored.")
        if len(text) > _LONGEST_NOTE:
            raise InputError(f"A note may have {_LONGEST_NOTE:,} characters. Split this one.")
        # A name from a damaged file system may hold half a character, which JSON cannot store.
        self._tell("note", str(text).encode(errors="replace").decode())

    def wait(self, on_progress: Callable[["Run"], None] | None = None) -> Session:
        """Ctrl-C stops the run, and is raised again once the rig is safe and the data stored."""
        try:
            while not self._done.wait(0.1):
                if on_progress:
                    on_progress(self)
        except BaseException as error:
            with uninterrupted():
                if isinstance(error, SystemExit):
                    self._tell("stop", FinishReason.INTERRUPTED, PROGRAM_ENDED)
                else:
                    self.stop()
                self.hear("user", "hurry")
                self._done.wait()
            if self.unsafe:
                raise self._failure() from error
            raise
        if on_progress:
            on_progress(self)
        assert self.end
        if self.end.reason in (FinishReason.FAULT, FinishReason.INTERRUPTED):
            raise self._failure()
        is_there = self.path.resolve() == self._absolute_path
        return Session(self.path if is_there else self._absolute_path)

    def store_unsafe(self, warning: str) -> None:
        """Add to the stored end what could not be made safe after it."""
        if self.end and (message := combined(self.end.message, warning)) != self.end.message:
            self.end = self.end.model_copy(update={"message": message})
            self._store_end()

    def join(self) -> None:
        """Wait until it is stored and analysed, however it ended."""
        self._done.wait()

    def start(self) -> None:
        self._crew.source.tell("begin", self._order)
        threading.Thread(target=self._conduct, daemon=True).start()

    def hear(self, role: str, name: str, *args: Any) -> None:
        if name == "results":  # not in turn, since tuning may be busy with the trial before
            self.results = args[0]
        self._inbox.put((role, name, args))

    def _tell(self, name: str, *args: Any) -> None:
        if not self.end:
            self._crew.source.tell(name, *args)

    def _fault(self, message: str) -> None:
        self._failed = True
        self._tell("stop", FinishReason.FAULT, message)

    def _failure(self) -> RunError:
        assert self.end
        text = f"{combined(self.end.message, self.unsafe)}\nWhat was recorded is in {self.path}."
        return UnsafeError(text) if self.unsafe else RunError(text)

    def _conduct(self) -> None:
        try:
            while not (self.end and self._stored and self._analysed):
                role, name, args = self._inbox.get()
                handler = f"_{role}_gone" if name == "gone" else f"_on_{name}"
                try:
                    getattr(self, handler, lambda *args: None)(*args)
                except SystemExit:
                    self._fault("The protocol called sys.exit. To end a run, return from `trials`.")
                except BaseException as error:  # most likely in a protocol's own code
                    self._fault(explain(error))
            if self._began and not self._write_failure:
                try:
                    if (path := result(self._crew.writer.ask("leave"))) != self._absolute_path:
                        self._on_moved(path)
                except RunError as error:
                    self._write_failure = str(error)
            if self._dispatcher and self._dispatcher.untrusted:
                self._exclude_untrusted(self._dispatcher.untrusted)
            if self._write_failure:
                message = combined(self._write_failure, self.end.message, self.unsafe)
                changes = {"reason": FinishReason.FAULT, "message": message}
                self.end = self.end.model_copy(update=changes)
            if self._write_failure or not self._began:
                self._store_end()
        finally:
            self._on_done()
            self._done.set()

    def _exclude_untrusted(self, trials: list[int]) -> None:
        from rigctl.online.pipeline import analyse_edited

        assert self.end
        reason = "the PID changed before anything had confirmed this trial's ppm"
        listed = f"{'Trials' if len(trials) > 1 else 'Trial'} {', '.join(map(str, trials))}"
        try:
            edits = [Edit(EXCLUDE, {"trial": trial, "reason": reason}) for trial in trials]
            analyse_edited(self._absolute_path, edits)
            outcome = f"{listed}: excluded, since the PID may have changed before them."
        except Exception as error:
            outcome = f"{listed}: the ppm may be wrong, so exclude them. {explain(error)}"
        self.end = self.end.model_copy(update={"message": combined(self.end.message, outcome)})
        self._store_end()

    def _store_end(self) -> None:
        assert self.end
        with contextlib.suppress(OSError, RigctlError):
            mark_end(self._absolute_path, self.end)

    def _on_moved(self, path: Path) -> None:
        self.path = self._absolute_path = path
        self.alarms.append(f"The session was moved or renamed. It goes on in {path}.")

    def _on_began(self) -> None:
        self._began = True
        for text in self._cautions:
            self._tell("notice", text)
        for worker in (self._crew.writer, self._crew.analyst):
            worker.tell("follow", self._absolute_path, self._order.segment)

    def _on_want(self) -> None:
        assert self._dispatcher
        if not self._failed:
            self._dispatcher.answer(len(self.trials))

    def _on_caught_up(self, results: Results | None) -> None:
        referee = self._dispatcher and self._dispatcher.referee
        if referee and referee.waiting and referee.rule(len(self.trials), results):
            self._on_want()

    def _on_no_ruling(self) -> None:
        if (referee := self._dispatcher and self._dispatcher.referee) and referee.waiting:
            referee.give_up(len(self.trials))
            self._on_want()

    def _on_puff(self, puff: Puff, measured: Measurement) -> None:
        assert self._dispatcher
        self._dispatcher.take_puff(puff, measured)

    def _on_doing(self, condition: str | None) -> None:
        self.condition = condition

    def _on_event(self, event: TrialRecord, measured: Measurement | None = None) -> None:
        self.trials.append(event)
        if event.problems:
            problems = "; ".join(event.problems)
            self.alarms.append(f"Trial {event.index} ({event.condition}) is bad: {problems}.")
        if self._dispatcher:
            self._dispatcher.take_trial(event, measured)

    def _on_cut(self, status: str) -> None:
        if self._dispatcher and not self.end:
            was_running, upcoming = self._crew.source.ask("cut", status).result()
            self._dispatcher.take_back(upcoming)
            if status == "redone" and not was_running:
                self._dispatcher.schedule.repeat_latest()

    def _on_returned(self, planned: int) -> None:
        assert self._dispatcher
        self._dispatcher.take_back(planned)

    def _on_alarm(self, text: str) -> None:
        self.alarms.append(text)

    def _on_results(self, results: Results) -> None:
        self.alarms += [a for a in results.summary.get("alarms", ()) if a not in self.alarms]

    def _on_disk_full(self) -> None:
        self._fault(f"The disk that holds {self.path} is almost full.")

    def _on_ended(self, end: End) -> None:
        self.end, self.condition = end, None
        if end.reason == FinishReason.FAULT:
            self.alarms.append(end.message)
        self._wrap_up()

    def _on_stored(self) -> None:
        self._stored = True
        self._wrap_up()

    def _wrap_up(self) -> None:
        if self._seal() and self.end:
            self._after_storing(self._absolute_path, self.end)

    def _seal(self) -> bool:
        """Let the analysis finish, once the recording has ended and is on disk."""
        if not (self.end and self._stored) or self._write_failure:
            return False
        last = self._last_segment or self.end.reason != FinishReason.COMPLETED
        self._crew.analyst.tell("seal", last)
        return True

    def _on_analysed(self) -> None:
        self._analysed = True

    def _on_hurry(self) -> None:
        """Do not keep an impatient user waiting for a backlog that `analyze` can work off."""
        timer = threading.Timer(5, self.hear, ("user", "give_up"))
        timer.daemon = True
        timer.start()

    def _on_give_up(self) -> None:
        self._restarts = _ANALYST_RESTARTS
        self._crew.analyst.kill()

    def _source_gone(self, worker: Worker, message: str) -> None:
        if self.end:
            return
        rings = self._crew.rings
        time_s = rings.recorded_s() if self._began else 0.0
        end = End(
            segment=self._order.segment, time_s=time_s, reason=FinishReason.FAULT, message=message
        )
        if not self._began:
            self.end, self._stored, self._analysed = end, True, True
            return
        if not rings.sealed:
            rings.emit(end)
            rings.seal()
        self._on_ended(end)

    def _writer_gone(self, worker: Worker) -> None:
        if not self._stored:
            self._write_failure, self._stored = worker.why_gone(), True
            self._fault(self._write_failure)
            for ring in self._crew.rings.values():
                ring.release()
            self._on_give_up()

    def _analyst_gone(self, worker: Worker) -> None:
        if self._analysed:
            return
        if self._restarts == _ANALYST_RESTARTS:
            self._analysed = True
            if not self._write_failure:
                self.alarms.append(
                    f"The live results are incomplete; `rigctl analyze` makes them anew. "
                    f"{worker.failure or ''}".strip()
                )
            return
        self._restarts += 1
        self.alarms.append(
            f"The analysis is restarting; the recording goes on. {worker.why_gone()}"
        )
        self._crew.replace_analyst()
        if self._began:
            self._crew.analyst.tell("follow", self._absolute_path, self._order.segment)
        self._seal()
