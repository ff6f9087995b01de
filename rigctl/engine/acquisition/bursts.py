"""Counts the camera's frames against its recorded exposure pulses, burst by burst."""

from dataclasses import dataclass

import numpy as np

from rigctl.analysis.edges import edges
from rigctl.core.arrays import Array
from rigctl.devices.board import LOGIC_LEVELS_V
from rigctl.errors import DeviceError

_SETTLE_TICKS = 50
_LATE_FRAME_TICKS = 1000
_SILENT_TICKS = 2000


@dataclass
class Tally:
    """Ticks, frames and exposures are numbered from the start of acquisition."""

    start: int
    first_frame: int
    first_exposure: int
    stop: int | None = None
    n_frames: int = 0
    n_exposures: int = 0


class BurstCounter:
    def __init__(self, samples_per_tick: int, rate_hz: float) -> None:
        self._per_tick = samples_per_tick
        self._period = round(1000 / rate_hz)
        self._rise: float | None = None
        self._frames = self._exposures = self._silent = 0
        self.open: Tally | None = None
        self.closed: list[Tally] = []

    def feed(self, tick: int, imaging: Array, exposure_v: Array, frames: int | None) -> Array:
        """Take a block that starts at `tick`. Gives the mid-exposure ticks that ended in it.

        `frames` is how many have come so far, or None if other software keeps them.
        """
        was_imaging = bool(self.open and self.open.stop is None)
        starts, stops = edges(imaging, 0.5, 0.5, was_imaging)
        if self.open and len(stops):
            self.open.stop = tick + int(stops[0])
        if len(starts):
            self.close()
            start = tick + int(starts[0])
            self.open = Tally(start, self._frames, self._exposures)
            self.open.stop = None if imaging[-1] else tick + int(stops[-1])

        rises, falls = (
            (tick + found / self._per_tick).tolist()
            for found in edges(exposure_v, *LOGIC_LEVELS_V, self._rise is not None)
        )
        rises = rises if self._rise is None else [self._rise, *rises]
        self._rise = rises.pop() if len(rises) > len(falls) else None
        now = tick + len(imaging)
        frames = self._exposures + len(falls) if frames is None else frames
        self._silent = 0 if frames > self._frames else self._silent + int(imaging.sum())
        self._frames, self._exposures = frames, self._exposures + len(falls)

        if burst := self.open:
            burst.n_frames = frames - burst.first_frame
            burst.n_exposures = self._exposures - burst.first_exposure
            if burst.stop is not None:
                whole = burst.n_frames == burst.n_exposures
                if now - burst.stop >= self._period + (
                    _SETTLE_TICKS if whole else _LATE_FRAME_TICKS
                ):
                    self.close()
            elif self._silent > _SILENT_TICKS + self._period:
                raise DeviceError(
                    f"camera: no frame has come in {_SILENT_TICKS / 1000:g} s of imaging. Check "
                    "its cable, and that it listens to its trigger."
                )
        middles: Array = np.mean([rises, falls], axis=0)
        return middles

    def close(self) -> None:
        if self.open:
            self.closed.append(self.open)
            self.open = None
