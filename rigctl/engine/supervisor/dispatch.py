"""Answers acquisition's requests for a trial, and takes in how each one went."""

import math
from collections import Counter, deque
from collections.abc import Callable
from typing import assert_never

from rigctl.core.logs import timed
from rigctl.delivery.compile.program import Measurement, Program
from rigctl.engine import messages
from rigctl.errors import RunError
from rigctl.model.delivery_record import DeliveryRecord
from rigctl.model.events import FinishReason, TrialRecord
from rigctl.model.results import counted

from .job import Job
from .stopping_rule import StoppingRule
from .worker_pool import WorkerPool

_DELIVERIES_KEPT = 50


class TrialDispatcher:
    """Runs in the coordinator's thread. Any error that it raises stops the run with a fault."""

    def __init__(
        self, job: Job, workers: WorkerPool, post: Callable[[messages.ToDispatcher], None]
    ) -> None:
        """`post` brings a message back to `handle`, from any thread."""
        assert workers.acquisition
        self._job, self._workers, self._acquisition = job, workers, workers.acquisition
        self._send = workers.acquisition.send
        self.schedule = job.schedule()
        self.deliveries: deque[DeliveryRecord] = deque(maxlen=_DELIVERIES_KEPT)
        self._controller = job.controller()
        self._rule: StoppingRule | None = None
        if job.protocol.adaptive:
            self._rule = StoppingRule(
                job.protocol,
                self.schedule,
                to_acquisition=self._send,
                to_analyst=lambda message: workers.analyst.send(message),  # it may be replaced
                on_timeout=post,
            )
        self._most_bad = math.inf if job.measures_rig else job.rig.quality.max_bad_in_a_row
        self._n_trials = 0
        self._odor_was_missing = False

    @property
    def untrusted(self) -> list[int]:
        """Completed trials whose ppm a later reading has put in doubt."""
        return self._controller.untrusted if self._controller else []

    def handle(self, message: messages.ToDispatcher) -> None:
        match message:
            case messages.ProgramWanted():
                self._answer()
            case messages.ProgramReturned(planned):
                self._take_back(planned)
            case messages.PuffEnded(puff, measured):
                assert self._controller
                self._controller.take_puff(puff, measured)
            case messages.CaughtUp():
                if self._rule and self._rule.take_results(message):
                    self._answer()
            case messages.StoppingRuleTimedOut(n_trials):
                if self._rule and self._rule.time_out(n_trials):
                    self._answer()
            case messages.CutTrial():
                self._cut_trial(message)
            case _:
                assert_never(message)
        self._pass_on_alarms()

    def take_trial(self, record: TrialRecord, measured: Measurement | None) -> None:
        """Raises if too many trials in a row have been bad."""
        self._n_trials += 1
        self.schedule.record(record)
        if record.status == "bad":
            verdict = measured.verdict if measured else None
            self._odor_was_missing = bool(
                verdict and verdict.problem and not verdict.reading.shows_odor
            )
        if self._controller and measured:
            self.deliveries.append(self._controller.take_trial(record, measured))
            self._workers.writer.send(messages.StoreDelivery(self.deliveries[-1]))
            self._pass_on_alarms()
        if (n := len(self.schedule.bad_in_a_row)) >= self._most_bad:
            raise RunError(f"The run has stopped after {n} bad trials in a row. {self._why_bad()}")

    def _answer(self) -> None:
        if self._must_wait():
            self._send(messages.AskAgainAfterTrial())
        elif self._rule and self._rule.n_trials_decided < self._n_trials:
            self._rule.ask_for_results(self._n_trials)
        elif program := self._next_program():
            self._send(messages.PlayProgram(program))
        elif self.schedule.waiting:
            self._send(messages.AskAgainAfterTrial())
        else:
            self._finish()

    def _next_program(self) -> Program | None:
        """A puff that is due, or else the next trial, tuned if the rig has a PID."""
        schedule, controller = self.schedule, self._controller
        if controller and (puff := controller.puff(after_last_trial=not schedule.has_next())):
            return puff
        if (program := schedule.next()) is None:
            return None
        with timed(f"Preparing planned trial {program.planned}"):
            return controller.prepare(program) if controller else program.for_acquisition()

    def _cut_trial(self, message: messages.CutTrial) -> None:
        outcome: messages.CutOutcome = self._acquisition.request(message).result()
        if outcome.returned is not None:
            self._take_back(outcome.returned)
        if message.status == "redone" and not outcome.was_under_way:
            self.schedule.repeat_latest()

    def _take_back(self, planned: int) -> None:
        """A program that was handed out, but will not play. A puff's number is negative."""
        if planned >= 0:
            self.schedule.take_back(planned)
        elif self._controller:
            self._controller.drop_puff()

    def _must_wait(self) -> bool:
        """Whether the next trial depends on how those under way turn out."""
        schedule, controller = self.schedule, self._controller
        if controller and controller.puffing:
            return True
        if not schedule.waiting:
            return False
        may_stop = len(schedule.bad_in_a_row) + schedule.n_under_way >= self._most_bad
        return bool(self._rule or may_stop or (controller and controller.needs_last_trial))

    def _finish(self) -> None:
        schedule = self.schedule
        if self._job.measures_rig:
            self._send(messages.Finish())
        elif schedule.given_up and not schedule.n_good:
            raise RunError(f"No trial with odor was completed. {self._why_bad()}")
        elif schedule.given_up:
            lost = counted(schedule.given_up, "planned trial")
            message = f"{lost} stayed bad; --resume tries again.{self._if_undetectable()}"
            self._send(messages.Finish(FinishReason.INCOMPLETE, message))
        elif not schedule.has_completed:
            self._send(messages.Finish(FinishReason.INCOMPLETE, "Every trial was skipped."))
        else:
            self._send(messages.Finish())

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
        while self._controller and self._controller.alarms:
            self._send(messages.RecordAlarm(self._controller.alarms.pop(0)))
