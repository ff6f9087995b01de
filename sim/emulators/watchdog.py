"""An X Series board's watchdog. It guards digital lines only, and outlives its task's process."""

from .outputs import Outputs


class Watchdog:
    def __init__(self, outputs: Outputs) -> None:
        self._outputs = outputs
        self.timeout = 0
        self.states: dict[str, float] = {}
        self.due: int | None = None
        self.expired = False

    def reset(self, tick: int) -> None:
        if not self.expired:
            self.due = tick + self.timeout

    def check(self, tick: int) -> None:
        if self.due is not None and tick >= self.due:
            self.due, self.expired = None, True
            self._outputs.note("watchdog", "expired", tick)
            for line, level in self.states.items():
                self._outputs.set(line, level, tick)
