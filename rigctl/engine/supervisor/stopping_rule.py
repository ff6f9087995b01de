"""Applies a protocol's stopping rule between trials, to exactly the results through the last."""

import threading
from collections.abc import Callable

from rigctl.engine import messages
from rigctl.model.alarms import Alarm, AlarmCode
from rigctl.model.protocol import Protocol

from .schedule import Schedule

PATIENCE_S = 15
_WAIT_TICKS = 200  # the analysis may need a little data from after the trial
_MOST_WAITS = 25


class StoppingRule:
    def __init__(
        self,
        protocol: Protocol,
        schedule: Schedule,
        *,
        to_acquisition: Callable[[messages.ToAcquisition], None],
        to_analyst: Callable[[messages.CatchUp], None],
        on_timeout: Callable[[messages.StoppingRuleTimedOut], None],
    ) -> None:
        self._protocol, self._schedule = protocol, schedule
        self._to_acquisition, self._to_analyst = to_acquisition, to_analyst
        self._on_timeout = on_timeout
        self.n_trials_decided = 0
        """The rule has been applied to this many trials of the segment."""
        self._n_trials_awaited: int | None = None
        self._n_waits = 0
        self._timer: threading.Timer | None = None

    def ask_for_results(self, n_trials: int) -> None:
        """`take_results` or `time_out` follows."""
        self._n_trials_awaited = n_trials
        self._to_analyst(messages.CatchUp(n_trials))
        timed_out = messages.StoppingRuleTimedOut(n_trials)
        self._timer = threading.Timer(PATIENCE_S, self._on_timeout, [timed_out])
        self._timer.daemon = True
        self._timer.start()

    def take_results(self, answer: messages.CaughtUp) -> bool:
        """Whether the next trial may be chosen now."""
        if answer.n_trials != self._n_trials_awaited:
            return False  # it answers a question that has timed out
        self._stop_waiting()
        if answer.results is None and self._n_waits < _MOST_WAITS:
            self._n_waits += 1
            self._to_acquisition(messages.AskAgainLater(_WAIT_TICKS))
            return False
        if answer.results is None:
            self._go_on_without_results(answer.n_trials)
            return True
        self.n_trials_decided, self._n_waits = answer.n_trials, 0
        for condition in self._schedule.open_conditions():
            if reason := self._protocol.enough(condition, answer.results.summary):
                self._schedule.end_condition(condition)
                self._to_acquisition(messages.RecordDecision(condition, str(reason)))
        return True

    def time_out(self, n_trials: int) -> bool:
        """Whether the next trial may be chosen now."""
        if n_trials != self._n_trials_awaited:
            return False
        self._stop_waiting()
        self._go_on_without_results(n_trials)
        return True

    def _go_on_without_results(self, n_trials: int) -> None:
        self.n_trials_decided, self._n_waits = n_trials, 0
        text = "The results came too late for the stopping rule, so the next trial went ahead."
        self._to_acquisition(messages.RecordAlarm(Alarm(AlarmCode.RESULTS_LATE, text)))

    def _stop_waiting(self) -> None:
        self._n_trials_awaited = None
        if self._timer:
            self._timer.cancel()
