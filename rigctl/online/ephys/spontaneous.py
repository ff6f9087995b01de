"""Watches a unit's rate in clean air. A cell whose rate jumps is probably damaged."""

from typing import Any

import numpy as np
from scipy.special import bdtrc

from rigctl.model.events import TrialRecord
from rigctl.online.segment_reader import Times

_LONGEST_S, _SHORTEST_S = 5.0, 0.2
_RECOVERY_S = 1.5  # after the odor before
_FIRST_TRIALS, _LATEST_TRIALS = 5, 2
_LEAST_RISE_HZ = 10


class Spontaneous:
    def __init__(self, unit: str, factor: float) -> None:
        self._unit, self._factor = unit, factor
        self._counts: list[tuple[int, float]] = []
        self.alarm: str | None = None

    def add(self, trial: TrialRecord, clean_since_s: float, times: Times) -> None:
        if (stop_s := trial.odor_on_s) is None:
            return
        start_s = max(stop_s - _LONGEST_S, clean_since_s + _RECOVERY_S, 0)
        if stop_s - start_s < _SHORTEST_S:
            return
        self._counts.append((len(times.between(start_s, stop_s)), stop_s - start_s))
        del self._counts[_FIRST_TRIALS:-_LATEST_TRIALS]
        if self.alarm or len(self._counts) <= _LATEST_TRIALS:
            return
        first, latest = np.split(np.array(self._counts), [-_LATEST_TRIALS])
        (n, seconds), (m, lately_s) = first.sum(axis=0), latest.sum(axis=0)
        limit_hz = max(self._factor * n / seconds, n / seconds + _LEAST_RISE_HZ)
        risen = (latest[:, 0] > limit_hz * latest[:, 1]).all()
        if risen and bdtrc(m - 1, int(n + m), lately_s / (seconds + lately_s)) < 1e-3:
            self.alarm = (
                f"The spontaneous rate of {self._unit} jumped from {n / seconds:.0f} to "
                f"{m / lately_s:.0f} Hz by trial {trial.index}. The cell may be damaged."
            )

    def summary(self) -> dict[str, Any]:
        if not self._counts:
            return {}
        n, seconds = np.sum(self._counts[-_LATEST_TRIALS:], axis=0)
        return {"spontaneous_hz": float(n / seconds)}
