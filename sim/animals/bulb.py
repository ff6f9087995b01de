"""Glomeruli with affinities in a low-dimensional space, reporting through GCaMP6f."""

from collections import deque

import numpy as np

from ..dynamics import Floats, stream
from ..settings.mouse import MouseSettings
from .habituation import Habituation
from .receptors import odor_directions, receptors

_AFFINITY_SPREAD = 2.0  # natural logarithms per SD
_REFERENCE_PPM = 10.0  # recruits about a third of the glomeruli
_THRESHOLD_SD = 0.4
_RISE_S, _DECAY_S = 0.018, 0.205
_MEMORY_S = 2.0
_PEAK_DFF = 0.14


class Bulb:
    def __init__(
        self, seed: int, n: int, odors: list[str], settings: MouseSettings | None = None
    ) -> None:
        settings = settings or MouseSettings()
        self.receptors, self.clusters = receptors(n, settings)
        self.odor_directions = odor_directions(odors, settings)
        self._affinity = np.exp(_AFFINITY_SPREAD * self.receptors @ self.odor_directions.T)
        rng = stream(seed if settings.mouse is None else settings.mouse, "glomeruli")
        self._size = _PEAK_DFF * rng.lognormal(0, 0.25, n)
        # A burst of input, through the indicator's rise and decay, is three exponentials.
        self._rates = 1 / np.array([rng.uniform(0.025, 0.045, n), [_RISE_S] * n, [_DECAY_S] * n])
        a, b, c = self._rates
        self._weights = 1 / np.array([(b - a) * (c - a), (a - b) * (c - b), (a - c) * (b - c)])
        everyone = np.arange(n)
        peaks = [self._transient(np.full(n, t), everyone) for t in np.arange(0.04, 0.2, 0.005)]
        self._weights /= np.max(peaks, axis=0)
        self._rng = stream(seed, "responses")
        self._habituation = Habituation(
            seed, n, settings.habituation_per_sniff, settings.habituation_recovery_s
        )
        self._fatigue, self._last_s = np.zeros(n), 0.0
        self._sniffs: deque[tuple[float, np.typing.NDArray[np.intp], Floats, Floats]] = deque()

    def inhale(self, time_s: float, ppm: Floats) -> Floats | None:
        """Start the responses to one sniff. Gives their onsets without jitter, or NaN.

        The odors of a mixture, whose `ppm` are in the order of `odors`, add their drives.
        """
        drive = np.log(self._affinity @ ppm / _REFERENCE_PPM + 1e-12) / _AFFINITY_SPREAD
        who = np.flatnonzero(drive > _THRESHOLD_SD)
        if not len(who):
            return None
        excess = drive[who] - _THRESHOLD_SD
        onsets = np.full(len(drive), np.nan)
        onsets[who] = 0.015 + 0.2 * np.exp(-1.5 * excess)
        self._fatigue *= np.exp(-(time_s - self._last_s) / 0.8)
        size = self._size[who] * (1 - 0.65 * np.exp(-2 * excess))
        size = self._habituation.sniff(time_s, who, size) / (1 + self._fatigue[who])
        self._fatigue[who] += 1
        self._last_s = time_s

        rng = self._rng
        jitter = rng.normal(0, 0.003) + rng.normal(0, 0.003, len(who))
        size *= rng.lognormal(0, 0.1) * rng.lognormal(0, 0.1, len(who))
        self._forget(time_s)
        self._sniffs.append((time_s, who, time_s + onsets[who] + jitter, size))
        return onsets

    def dff(self, time_s: float) -> Floats:
        self._forget(time_s)
        dff = np.zeros(len(self._size))
        for _, who, start_s, size in self._sniffs:
            dff[who] += size * self._transient(np.maximum(time_s - start_s, 0), who)
        return dff

    def _forget(self, time_s: float) -> None:
        while self._sniffs and self._sniffs[0][0] < time_s - _MEMORY_S:
            self._sniffs.popleft()

    def _transient(self, since_s: Floats, who: np.typing.NDArray[np.intp]) -> Floats:
        shape: Floats = np.sum(self._weights[:, who] * np.exp(-self._rates[:, who] * since_s), 0)
        return shape
