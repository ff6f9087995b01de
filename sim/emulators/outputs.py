"""What the emulated rig's outputs hold, with a log of every change for safety tests to read."""

import json
import time
from pathlib import Path

import numpy as np

from ..dynamics import Floats


class Outputs:
    def __init__(self, path: Path) -> None:
        self.held: dict[str, float] = {}
        self._log = path.open("a", buffering=1)

    def set(self, name: str, value: float, tick: int) -> None:
        if self.held.get(name, 0) != value:
            self.held[name] = value
            self.note(name, value, tick)

    def play(self, name: str, values: Floats, tick: int) -> None:
        """A line logs each edge. An analog output logs where each block leaves it."""
        if name.startswith("port"):
            for k in np.flatnonzero(np.diff(values, prepend=self.held.get(name, 0))):
                self.set(name, float(values[k]), tick + int(k))
        else:
            self.set(name, float(values[-1]), tick + len(values) - 1)

    def note(self, name: str, value: float | str, tick: int) -> None:
        entry = {"time_s": tick / 1000, "wall_s": time.time(), "output": name, "value": value}
        self._log.write(json.dumps(entry) + "\n")
