"""The state of one DAQmx task on the emulated board."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


class BoardError(Exception):
    """Its arguments are a DAQmx status code and the driver's text for it."""


class Fifo:
    """Columns of samples, in and out in blocks of any size."""

    def __init__(self) -> None:
        self._blocks: deque[NDArray[Any]] = deque()
        self.size = 0

    def push(self, block: NDArray[Any]) -> None:
        self._blocks.append(block)
        self.size += block.shape[1]

    def pop(self, n: int) -> NDArray[Any]:
        self.size -= n
        parts = []
        while n > 0:
            block = self._blocks.popleft()
            if block.shape[1] > n:
                self._blocks.appendleft(block[:, n:])
            parts.append(block[:, :n])
            n -= block.shape[1]
        return np.concatenate(parts, axis=1)


@dataclass
class Task:
    owner: int
    name: str
    kind: str = ""  # "ai", "ao", "do", "co" or "watchdog"
    terminals: list[str] = field(default_factory=list)
    ranges: list[tuple[float, float]] = field(default_factory=list)
    rate_hz: float | None = None
    clock_source: str = ""
    start_trigger: str = ""
    regenerates: bool = True
    buffer_size: int = 0
    fifo: Fifo = field(default_factory=Fifo)
    pulses: tuple[float, float] | None = None  # rate and duty cycle
    started_at: int = 0
    started: bool = False
    running: bool = False
    """Started, and its trigger has come."""
    error: BoardError | None = None

    def check(self) -> None:
        if self.error:
            raise BoardError(*self.error.args)

    def fail(self, code: int, text: str) -> None:
        self.error, self.running = BoardError(code, text), False
