"""A replay that is only watched, so the session that it writes is thrown away."""

import math
import tempfile
from dataclasses import dataclass
from pathlib import Path

from rigctl.api import sessions
from rigctl.engine.supervisor.run import Run

from .reading import SessionView


@dataclass
class Replay:
    source: SessionView
    speed: float
    run: Run | None = None
    stopped: bool = False
    before_s: float = 0.0

    @property
    def elapsed_s(self) -> float:
        return self.before_s + (self.run.elapsed_s if self.run else 0)

    def play(self) -> None:
        """It returns at the end, so call it in a thread."""
        with tempfile.TemporaryDirectory(prefix="rigctl-replay-") as scratch:
            sessions.replay(
                self.source.path,
                Path(scratch) / "replay.zarr",
                speed="max" if math.isinf(self.speed) else self.speed,
                block_s=0.03,
                on_progress=self._follow,
            )

    def set_speed(self, speed: float) -> None:
        self.speed = speed
        if self.run:
            self.run.set_speed(speed)

    def _follow(self, run: Run) -> None:
        """Each segment is a run of its own."""
        if run is not self.run:
            self.before_s, self.run = self.elapsed_s, run
            run.set_speed(self.speed)
        if self.stopped:
            run.stop()
            run.give_up_analysis()  # the analysis may be minutes behind, and nothing is kept
