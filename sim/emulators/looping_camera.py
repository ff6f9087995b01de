"""A camera that shows its first frames again in every burst, so that a benchmark times rigctl."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .camera import SimulatedCamera

_KEPT, _RESTING, _PAUSE_S = 400, 50, 0.15


class LoopingCamera(SimulatedCamera):
    def connect(self) -> None:
        self._film = np.empty((_KEPT, *(self.config.shape_px or ())), np.uint16)
        self._filmed = self._shown = 0
        self._last_at = 0.0
        super().connect()

    def frames(self) -> NDArray[Any]:
        if self._filmed < _KEPT:
            frames = super().frames()
            kept = frames[: _KEPT - self._filmed]
            self._film[self._filmed : self._filmed + len(kept)] = kept
            self._filmed, n = self._filmed + len(kept), len(frames)
        else:
            n = self._remote("count_frames")
            first = self._shown if time.monotonic() - self._last_at < _PAUSE_S else 0
            index = first + np.arange(n)
            frames, self._shown = (
                self._film[np.where(index < _KEPT, index, index % _RESTING)],
                first,
            )
        if n:
            self._shown, self._last_at = self._shown + n, time.monotonic()
        return frames
