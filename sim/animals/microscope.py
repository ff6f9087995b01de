"""A triggered wide-field camera over the bulb."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from ..dynamics import Floats, Lag
from ..settings.mouse import MouseSettings
from ..truth import TruthLog
from .bulb import Bulb
from .optics import Optics
from .tissue import Scene, Tissue

_READOUT_TICKS = 3
_BUFFER_FRAMES = 1000


class Microscope:
    def __init__(
        self,
        seed: int,
        bulb: Bulb,
        shape: tuple[int, int],
        rate_hz: float,
        settings: MouseSettings,
        truth: TruthLog,
    ) -> None:
        self._bulb, self._truth, self._frame_s = bulb, truth, 1 / rate_hz
        self._optics = Optics(seed, bulb.clusters, shape, settings)
        self._tissue, self._lungs = Tissue(seed, len(bulb.clusters), settings), Lag(0.05)
        truth.constant("glomerulus_centres_px", self._optics.centres_px)
        self._exposure_ticks = max(1, int(800 / rate_hz))
        self._triggered, self._busy_until, self._tick = False, 0, 0
        self._exposing: deque[tuple[int, bool, float]] = deque()
        self.taken: deque[Scene | None] = deque(maxlen=_BUFFER_FRAMES)
        """What lies behind each frame that awaits the computer; None in the dark."""

    def advance(self, trigger: Floats, light: Floats, airflow: Floats) -> Floats:
        """The camera's exposure output."""
        n, breath = len(trigger), self._lungs(airflow)
        exposure = (self._tick + np.arange(n) < self._busy_until).astype(float)
        for k in np.flatnonzero(np.diff(trigger, prepend=self._triggered) > 0):
            if self._tick + k >= self._busy_until:
                exposure[k : k + self._exposure_ticks] = 1
                self._busy_until = self._tick + int(k) + self._exposure_ticks
                self._exposing.append((self._busy_until, bool(light[k]), breath[k]))
        self._triggered, self._tick = bool(trigger[-1]), self._tick + n
        while self._exposing and self._exposing[0][0] + _READOUT_TICKS <= self._tick:
            end, lit, lungs = self._exposing.popleft()
            time_s = (end - self._exposure_ticks / 2) / 1000
            self.taken.append(self._scene(time_s, lungs) if lit else None)
        return exposure

    def render(self, taken: list[Scene | None]) -> NDArray[np.uint16]:
        return self._optics.render(taken)

    def _scene(self, time_s: float, breath: float) -> Scene:
        scene = self._tissue.scene(time_s, self._frame_s, self._bulb.dff(time_s), breath)
        self._truth.events("motion_px", np.array([[time_s, *scene.shift_px]]))
        return scene
