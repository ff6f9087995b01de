"""Keeps the live analysis going through one recording, and restarts its process if that dies."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rigctl.engine import messages
from rigctl.model.alarms import Alarm, AlarmCode

from .worker_pool import WorkerPool

MOST_RESTARTS = 3


class AnalysisWatch:
    def __init__(self, workers: WorkerPool, raise_alarm: Callable[[Alarm], None]) -> None:
        self._workers, self._raise_alarm = workers, raise_alarm
        self.is_over = False
        """Whether the analysis has finished, or has been given up."""
        self._restarts_left = MOST_RESTARTS
        # What a restarted process must be told again.
        self._follow: messages.FollowSegment | None = None
        self._sealed: messages.SegmentSealed | None = None

    def follow(self, session: Path, segment: int) -> None:
        self._follow = messages.FollowSegment(session, segment)
        self._workers.analyst.send(self._follow)

    def session_moved(self, session: Path) -> None:
        if self._follow:
            self._follow = replace(self._follow, session=session)

    def seal(self, *, is_last: bool) -> None:
        self._sealed = messages.SegmentSealed(is_last)
        self._workers.analyst.send(self._sealed)

    def give_up(self) -> None:
        self._restarts_left = 0
        self._workers.analyst.kill()

    def process_exited(self, exited: messages.WorkerExited, *, is_stored: bool) -> None:
        """If the recording could not be stored, its missing results need no alarm of their own."""
        if self.is_over:
            return
        if self._restarts_left == 0:
            self.is_over = True
            if is_stored:
                text = "The live results are incomplete; `rigctl analyze` makes them anew."
                text = f"{text} {exited.failure or ''}".strip()
                self._raise_alarm(Alarm(AlarmCode.ANALYSIS_GIVEN_UP, text))
            return
        self._restarts_left -= 1
        text = f"The analysis is restarting; the recording goes on. {exited.reason}"
        self._raise_alarm(Alarm(AlarmCode.ANALYSIS_RESTARTED, text))
        if self._follow and self._restarts_left < MOST_RESTARTS - 1:
            # Twice is no accident, and a lab's own analysis is the likeliest cause.
            self._follow = replace(self._follow, only_essential=True)
        self._workers.replace_analyst()
        for message in (self._follow, self._sealed):
            if message:
                self._workers.analyst.send(message)
