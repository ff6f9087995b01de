"""Decides every command row: the trial under way, or else what the user has set by hand.

Rows are rendered ahead of the clock and cannot be taken back. Only the final valve, which is
unclocked, can still change in rows that are queued.
"""

from bisect import bisect_right
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.core.arrays import Array
from rigctl.delivery.compile.program import CAMERA_REST_TICKS, Program, Step
from rigctl.delivery.interlocks import Interlocks, Measured, SwitchRefused
from rigctl.model.alarms import Alarm, AlarmCode
from rigctl.model.events import TrialStatus


@dataclass(eq=False)
class Running:
    """A trial on the timeline. `starts` holds each step's first tick, as far as it is known."""

    program: Program
    starts: list[int] = field(default_factory=list)
    stop: int | None = None
    status: TrialStatus = "completed"
    problems: list[str] = field(default_factory=list)
    threshold_v: float | None = None
    """The level of the sniff signal that opened its gate."""

    def schedule(self, tick: int) -> None:
        """Lay out the steps from `tick`, up to the next gate or to the end."""
        for step in self.program.steps[len(self.starts) :]:
            self.starts.append(tick)
            if step.gated:
                return
            tick += step.n_ticks
        self.stop = tick

    def step_at(self, tick: int) -> tuple[Step, int, int | None]:
        """The step, its start, and its end if that is known."""
        k = bisect_right(self.starts, tick) - 1
        ends = self.starts[k + 1 : k + 2]
        if self.stop is not None:
            ends.append(self.stop)
        return self.program.steps[k], self.starts[k], min(ends, default=None)

    def covers(self, tick: int) -> bool:
        return self.starts[0] <= tick and (self.stop is None or tick < self.stop)


class Sequencer:
    def __init__(self, rig: Rig, layout: Layout) -> None:
        self._layout = layout
        self._interlocks = Interlocks(rig, layout)
        self.played = 0
        self.queue = layout.idle[None][:0]
        """The rows that are rendered but have not played."""
        self.manual = layout.idle.copy()
        self.trials: deque[Running] = deque()
        self.upcoming: Program | None = None
        self.hold_until = 0
        """No trial starts before this tick."""
        self.paused = False
        self.alarms: list[Alarm] = []

    @property
    def queued(self) -> int:
        return self.played + len(self.queue)

    @property
    def current(self) -> Running | None:
        return next((trial for trial in self.trials if trial.covers(self.played)), None)

    @property
    def gated(self) -> bool:
        trial = self.current
        return bool(trial and trial.stop is None and trial.starts[-1] <= self.played)

    @property
    def redoing(self) -> bool:
        """Whether a trial has been cut for a redo, and has yet to be put back in the plan."""
        return any(trial.status == "redone" for trial in self.trials)

    def set_manual(self, row: Array, measured: Measured) -> None:
        self._interlocks.admit(self._layout.with_followers(row)[None], measured, keep=False)
        self.manual = row

    def render(self, n: int, measured: Measured) -> Array:
        """Queue the next `n` rows, of a trial or of manual control, through the interlocks."""
        first = len(self.queue)
        while (left := first + n - len(self.queue)) > 0:
            trial = self.trials[-1] if self.trials and self.trials[-1].covers(self.queued) else None
            if trial is None and self.upcoming and not self.paused:
                if (wait := self._earliest_start(self.upcoming) - self.queued) <= 0:
                    trial, self.upcoming = Running(self.upcoming), None
                    trial.schedule(self.queued)
                    self.trials.append(trial)
                else:
                    left = min(left, wait)
            if trial:
                step, start, end = trial.step_at(self.queued)
                left = left if end is None else min(left, end - self.queued)
                rows = step.render(self.queued - start, left)
                self._interlocks.admit(rows, measured)
            else:
                rows = self._manual_rows(left, measured)
            self.queue = np.concatenate([self.queue, rows])
        return self.queue[first:]

    def play(self, n: int) -> Array:
        rows, self.queue = self.queue[:n], self.queue[n:]
        self.played += n
        trial = self.current
        if trial and self.gated:
            step, start, _ = trial.step_at(self.played)
            if self.played - start >= step.n_ticks:
                trial.problems.append(f"no sniff came within {step.n_ticks / 1000:g} s")
                self.cut(trial, "bad")
        return rows

    def ticks_to_next_action(self, at_most: int) -> int:
        """How long the loop may wait before it must act without the clock."""
        if self.gated:
            return 1
        live = self.queue[: at_most + 1, self._layout.unclocked]
        changes = np.flatnonzero((live != live[0]).any(axis=1))[:1].tolist()
        changes += [trial.starts[-1] - self.played for trial in self.trials if trial.stop is None]
        return min([at_most, *(n for n in changes if n > 0)])

    def open_gate(self, threshold_v: float | None = None) -> None:
        trial = self.current
        assert trial
        trial.threshold_v = threshold_v
        trial.schedule(self.played)
        valve = self._layout.final_valve
        for k, start in enumerate(trial.starts):
            if start >= self.played:
                self.queue[start - self.played :, valve] = trial.program.steps[k].rows[0, valve]
        if trial.stop is not None and trial.stop < self.queued:
            self.queue[trial.stop - self.played :, valve] = 0
            trial.stop = self.queued
        self.hold_until = self.queued + CAMERA_REST_TICKS

    def cut(self, trial: Running, status: TrialStatus) -> None:
        """End a trial at the end of the queue, and take the odor from the animal now."""
        # The animal still gets the clean air that should have followed the odor.
        steps, exposed = trial.program.steps, trial.program.odor_steps
        had_odor = (
            exposed and exposed[0] < len(trial.starts) and trial.starts[exposed[0]] < self.queued
        )
        rest = sum(step.n_ticks for step in steps[exposed[-1] + 1 :]) if had_odor else 0
        rested_at = min(self.queued + rest, trial.stop or self.queued + rest)
        trial.status = status
        trial.stop = self.queued if trial.stop is None else min(trial.stop, self.queued)
        trial.starts = [start for start in trial.starts if start < trial.stop]
        if self._layout.final_valve is not None:
            self.queue[: trial.stop - self.played, self._layout.final_valve] = 0
        self.hold_until = max(rested_at, self.queued + CAMERA_REST_TICKS)

    def drop_queue(self) -> None:
        """The outputs have been forced safe. Trials that had not begun never ran."""
        self.queue, self.manual, self.upcoming = self.queue[:0], self._layout.safe.copy(), None
        self.trials = deque(trial for trial in self.trials if trial.starts[0] < self.played)
        if trial := self.current:
            self.cut(trial, "aborted" if trial.status == "completed" else trial.status)
        self._interlocks.rewind(self.played)

    def _earliest_start(self, program: Program) -> int:
        """After a cut or a change of order, the gap between vials may need more clean air."""
        start, offset = self.hold_until, 0
        for step in program.steps:
            start = max(start, self._interlocks.clear_at(step.rows.max(axis=0)) - offset)
            offset += 0 if step.gated else step.n_ticks
        return start

    def _manual_rows(self, n: int, measured: Measured) -> Array:
        layout = self._layout
        while True:
            try:
                self._interlocks.admit(layout.with_followers(self.manual)[None], measured, held=n)
                return self.manual[None].repeat(n, axis=0)
            except SwitchRefused as error:
                self.manual[layout.leaders(error.column)] = 0
                text = f"Switched off by an interlock: {error}"
                self.alarms.append(Alarm(AlarmCode.INTERLOCK, text))
