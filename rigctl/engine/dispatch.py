"""Answers acquisition's requests for a trial, and takes in how each one went."""

import math
from collections import Counter, deque
from collections.abc import Callable

from rigctl.delivery.program import Measurement
from rigctl.errors import RunError
from rigctl.model.events import FinishReason, Puff, TrialRecord
from rigctl.model.proof import Proof
from rigctl.model.results import counted

from .crew import Crew
from .job import Job
from .referee import Referee
from .schedule import Schedule

_PROOFS_KEPT = 50


class Dispatcher:
    def __init__(
        self,
        job: Job,
        schedule: Schedule,
        referee: Referee | None,
        crew: Crew,
        tell: Callable[..., None],
    ) -> None:
        self.schedule, self.referee = schedule, referee
        self._job, self._crew, self._tell = job, crew, tell
        self._courier = job.courier()
        self._most_bad = math.inf if job.measures_rig else job.rig.quality.max_bad_in_a_row
        self._odor_was_missing = False
        self.proofs: deque[Proof] = deque(maxlen=_PROOFS_KEPT)

    @property
    def untrusted(self) -> list[int]:
        """Completed trials whose ppm a later reading has put in doubt."""
        return self._courier.untrusted if self._courier else []

    def answer(self, n_trials: int) -> None:
        schedule, courier, referee = self.schedule, self._courier, self.referee
        if self._must_wait():
            self._tell("program", None)
        elif referee and not referee.has_ruled(n_trials):
            pass  # the ruling brings us back here
        elif courier and (puff := courier.puff(after_last_trial=not schedule.has_next())):
            self._tell("program", puff)
        elif program := schedule.next():
            self._tell(
                "program", courier.prepare(program) if courier else program.for_acquisition()
            )
        elif schedule.waiting:
            self._tell("program", None)
        else:
            self._finish()
        self._pass_on_alarms()

    def take_trial(self, record: TrialRecord, measured: Measurement | None) -> None:
        """Raises if too many trials in a row have been bad."""
        self.schedule.record(record)
        if record.status == "bad":
            verdict = measured.verdict if measured else None
            self._odor_was_missing = bool(
                verdict and verdict.problem and not verdict.reading.shows_odor
            )
        if self._courier and measured:
            self.proofs.append(self._courier.take_trial(record, measured))
            self._crew.writer.tell("proof", self.proofs[-1])
            self._pass_on_alarms()
        if (n := len(self.schedule.bad_in_a_row)) >= self._most_bad:
            raise RunError(f"The run has stopped after {n} bad trials in a row. {self._why_bad()}")

    def take_puff(self, puff: Puff, measured: Measurement) -> None:
        assert self._courier
        self._courier.take_puff(puff, measured)
        self._pass_on_alarms()

    def take_back(self, planned: int | None) -> None:
        """A program that was handed out, but will not play."""
        if planned is not None and planned >= 0:
            self.schedule.take_back(planned)
        elif planned is not None and self._courier:
            self._courier.drop_puff()

    def _must_wait(self) -> bool:
        """Whether the next trial depends on how those under way turn out."""
        schedule, courier = self.schedule, self._courier
        if courier and courier.puffing:
            return True
        may_stop = len(schedule.bad_in_a_row) + schedule.n_under_way >= self._most_bad
        return schedule.waiting and bool(self.referee or may_stop or (courier and courier.learning))

    def _finish(self) -> None:
        schedule = self.schedule
        if self._job.measures_rig:
            self._tell("finish")
        elif schedule.given_up and not schedule.n_good:
            raise RunError(f"No trial with odor was completed. {self._why_bad()}")
        elif schedule.given_up:
            lost = counted(schedule.given_up, "planned trial")
            message = f"{lost} stayed bad; --resume tries again.{self._if_undetectable()}"
            self._tell("finish", FinishReason.INCOMPLETE, message)
        elif not schedule.has_completed:
            self._tell("finish", FinishReason.INCOMPLETE, "Every trial was skipped.")
        else:
            self._tell("finish")

    def _why_bad(self) -> str:
        problems = Counter(p for trial in self.schedule.bad_in_a_row for p in trial.problems)
        commonest = "; ".join(problem for problem, _ in problems.most_common(3))
        way_out = f"Put that right, and continue with --resume.{self._if_undetectable()}"
        return f"In the bad ones, {commonest}.\n{way_out}"

    def _if_undetectable(self) -> str:
        if not self._odor_was_missing:
            return ""
        return " If the PID cannot see an odor, give its vial `detectable = false`."

    def _pass_on_alarms(self) -> None:
        while self._courier and self._courier.alarms:
            self._tell("notice", self._courier.alarms.pop(0))
