"""The bulb as a triggered wide-field camera sees it, with shot noise."""

from collections import deque

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from .bulb import Bulb
from .dynamics import Floats, stream

_BACKGROUND_COUNTS = 300
_DARK_COUNTS = 3
_READOUT_TICKS = 3
_BUFFER_FRAMES = 1000


class Microscope:
    def __init__(self, seed: int, n: int, shape: tuple[int, int], rate_hz: float) -> None:
        rng = stream(seed, "anatomy")
        side = int(np.ceil(np.sqrt(n)))
        pitch = np.array(shape) / side
        cells = np.array(np.divmod(rng.permutation(side**2)[:n], side)).T
        self.centres_px = (cells + 0.5 + rng.uniform(-0.12, 0.12, (n, 2))) * pitch - 0.5
        rows, columns = np.indices(shape).reshape(2, -1)
        lit = 1 - 0.3 * ((rows / shape[0] - 0.5) ** 2 + (columns / shape[1] - 0.5) ** 2)
        footprints = []
        for (row, column), radius in zip(
            self.centres_px, rng.uniform(0.26, 0.34, n) * pitch.min(), strict=True
        ):
            near = np.flatnonzero(np.abs(rows - row) < 1.6 * radius)
            reach = np.hypot(rows[near] - row, columns[near] - column) / radius
            near, reach = near[reach < 1.6], reach[reach < 1.6]
            counts = _BACKGROUND_COUNTS * rng.uniform(0.35, 0.6) * np.exp(-(reach**4)) * lit[near]
            footprints.append(sparse.csr_array((counts, near, [0, len(near)]), (1, len(rows))))
        self._footprints = sparse.vstack(footprints, format="csr").T.astype(np.float32)
        self._rest = (_BACKGROUND_COUNTS * lit + self._footprints.sum(axis=1)).astype(np.float32)
        # Indexing normal quantiles by random words is several times faster than drawing normals.
        self._quantiles = special.ndtri((np.arange(65536) + 0.5) / 65536).astype(np.float32)
        self._bits = stream(seed, "shot noise").bit_generator
        self._shape = shape
        self._exposure_ticks = max(1, int(800 / rate_hz))
        self._triggered, self._busy_until, self._tick = False, 0, 0
        self._exposing: deque[tuple[int, bool]] = deque()
        self.taken: deque[Floats | None] = deque(maxlen=_BUFFER_FRAMES)
        """The dF/F behind each frame that awaits the computer; None in the dark."""

    def advance(self, trigger: Floats, light: Floats, bulb: Bulb) -> Floats:
        """The camera's exposure output."""
        n = len(trigger)
        exposure = (self._tick + np.arange(n) < self._busy_until).astype(float)
        for k in np.flatnonzero(np.diff(trigger, prepend=self._triggered) > 0):
            if self._tick + k >= self._busy_until:
                exposure[k : k + self._exposure_ticks] = 1
                self._busy_until = self._tick + int(k) + self._exposure_ticks
                self._exposing.append((self._busy_until, bool(light[k])))
        self._triggered, self._tick = bool(trigger[-1]), self._tick + n
        while self._exposing and self._exposing[0][0] + _READOUT_TICKS <= self._tick:
            end, lit = self._exposing.popleft()
            self.taken.append(bulb.dff((end - self._exposure_ticks / 2) / 1000) if lit else None)
        return exposure

    def render(self, taken: list[Floats | None]) -> NDArray[np.uint16]:
        n = len(self._rest)
        frames = np.empty((len(taken), n), dtype=np.uint16)
        for frame, dff in zip(frames, taken, strict=True):
            if dff is None:
                mean = np.full(n, _DARK_COUNTS, dtype=np.float32)
            else:
                mean = self._rest + self._footprints @ dff.astype(np.float32)
            noise = self._quantiles.take(self._bits.random_raw(-(-n // 4)).view(np.uint16)[:n])
            noise *= np.sqrt(mean)
            noise += mean
            np.maximum(noise + 0.5, 0, out=frame, casting="unsafe")
        return frames.reshape(-1, *self._shape)
