"""Decides when acquisition asks the supervisor for the next trial."""

from .sequencer import Sequencer

_ASK_AHEAD_TICKS = 1000


class TrialRequests:
    def __init__(self, sequencer: Sequencer) -> None:
        self._sequencer = sequencer
        self.awaits_answer = False
        self._trials_to_outlast = 0
        """Ask again once fewer trials than this are under way. 0 means that none has to end."""
        self._earliest_tick = 0

    def is_due(self) -> bool:
        sequencer = self._sequencer
        if self.awaits_answer or sequencer.upcoming or sequencer.paused or sequencer.redoing:
            return False
        if 0 < self._trials_to_outlast <= len(sequencer.trials):
            return False
        if sequencer.played < self._earliest_tick:
            return False
        if not sequencer.trials:
            return True
        stop = sequencer.trials[-1].stop  # None while that trial waits for a sniff
        return stop is not None and stop - sequencer.queued < _ASK_AHEAD_TICKS

    def ask_when_due(self) -> None:
        self._trials_to_outlast = 0

    def ask_after_a_trial_ends(self) -> None:
        self._trials_to_outlast = len(self._sequencer.trials)

    def ask_after(self, n_ticks: int) -> None:
        self._earliest_tick = self._sequencer.played + n_ticks
