"""Applies a protocol's stopping rule between trials, to exactly the results through the last."""

import threading
from collections.abc import Callable

from rigctl.model.protocol import Protocol
from rigctl.model.results import Results

from .crew import Crew
from .schedule import Schedule

_IDLE_TICKS = 200  # the analysis may need a little data from after the trial
_MOST_IDLES = 25
PATIENCE_S = 15


class Referee:
    def __init__(
        self, protocol: Protocol, schedule: Schedule, crew: Crew, hear: Callable[..., None]
    ) -> None:
        self._protocol, self._schedule, self._crew, self._hear = protocol, schedule, crew, hear
        self._judged = self._idles = 0
        self._timer: threading.Timer | None = None

    def has_ruled(self, n_trials: int) -> bool:
        """If not, this asks the analysis, and `rule` or `give_up` follows."""
        if self._judged < n_trials:
            self._crew.analyst.tell("catch_up", n_trials)
            self._timer = threading.Timer(PATIENCE_S, self._hear, ("referee", "no_ruling"))
            self._timer.daemon = True
            self._timer.start()
        return self._judged >= n_trials

    @property
    def waiting(self) -> bool:
        return self._timer is not None

    def rule(self, n_trials: int, results: Results | None) -> bool:
        """False if the rig has been told to idle, and will ask for a trial again."""
        self._stop_waiting()
        if results is None and self._idles < _MOST_IDLES:
            self._idles += 1
            self._crew.source.tell("idle", _IDLE_TICKS)
            return False
        self._judged, self._idles = n_trials, 0
        if results is None:
            self.give_up(n_trials)
            return True
        for condition in self._schedule.open_conditions():
            if reason := self._protocol.enough(condition, results.summary):
                self._schedule.end_condition(condition)
                self._crew.source.tell("decision", condition, str(reason))
        return True

    def give_up(self, n_trials: int) -> None:
        self._stop_waiting()
        self._judged, self._idles = n_trials, 0
        text = "The results came too late for the stopping rule, so the next trial went ahead."
        self._crew.source.tell("notice", text)

    def _stop_waiting(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
