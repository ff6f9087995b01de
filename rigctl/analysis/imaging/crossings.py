"""The two threshold rules for latency in Samoilova et al."""

from typing import Literal

import numpy as np

from rigctl.core.arrays import Array

Method = Literal["recommended", "published", "osm", "mor", "cra"]
Centring = Literal["none", "per-time", "scalar"]

_CRA_CAP_S = 0.36


class Rule:
    """Works on (trial, roi, time) dF/F. `air` holds the blanks, and may have no trials."""

    def __init__(
        self,
        method: str,
        odor: Array,
        air: Array,
        times: Array,
        window_s: float,
        interpolate: bool,
        centre: Array,
    ) -> None:
        self._cumulative, self._odor, self._air = method == "cra", odor, air
        self._times, self._interpolate, self._centre = times, interpolate, centre
        last_s = min(window_s, _CRA_CAP_S) if self._cumulative else window_s
        self._window, self._before = (times >= 0) & (times <= last_s + 1e-9), times < 0
        self._growth = np.sqrt(np.arange(1, self._window.sum() + 1))
        rests = np.concatenate([odor, air])[..., self._before]
        self._sd = np.sqrt(rests.var(axis=2, ddof=1).mean(axis=0))[:, None]
        if self._cumulative and len(air) and (live := self._sd[:, 0] > 0).any():
            # The paper leaves its sigma undefined. Blanks show how a sum without odor spreads.
            sums = self._sums(air)[:, live] / self._sd[live]
            self._growth = np.maximum(self._growth, np.sqrt(np.mean(sums**2, axis=(0, 1))))

    def of_all(self) -> Array:
        return self._crossing(self._odor.mean(axis=0), len(self._odor), self._air)

    def resampled(self, n: int) -> Array:
        """(resample, roi) latencies."""
        size, used = len(self._odor), self._odor.reshape(len(self._odor), -1)
        if size == 1:
            return self.of_all()[None]
        shares = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), n) / size
        blank = self._air.mean(axis=0, keepdims=True) if len(self._air) else self._air
        shape = self._odor.shape[1:]
        return np.array([self._crossing((s @ used).reshape(shape), size, blank) for s in shares])

    def blank_rate(self) -> float:
        if (n := len(self._air)) < 2:
            return np.nan
        total = self._air.sum(axis=0)
        found = [self._crossing(one, 1, (total - one)[None] / (n - 1)) for one in self._air[-16:]]
        return float(np.isfinite(found).mean())

    def _sums(self, traces: Array) -> Array:
        rest = traces[..., self._before].mean(axis=-1, keepdims=True)
        return np.cumsum(traces[..., self._window] - rest, axis=-1)

    def _crossing(self, mean: Array, n_trials: int, air: Array) -> Array:
        times = self._times[self._window]
        if self._cumulative:
            # Z-scoring scales a sum and its boundary alike, so it drops out.
            excess = self._sums(mean) - 5 * self._sd * self._growth / np.sqrt(n_trials)
        else:
            mean = mean - self._centre - (air.mean(axis=0) if len(air) else 0)
            n = max(2, int(np.sum(self._before & (self._times >= -0.1 - 1e-9))))
            rest = mean[:, self._before][:, -n:]
            # A centre is the paper's zero, so the baseline is not taken off again.
            zero = 0 if self._centre.any() else rest.mean(axis=1, keepdims=True)
            excess = mean[:, self._window] - zero - 2 * rest.std(axis=1, ddof=1, keepdims=True)
        first, rois = (excess > 0).argmax(axis=1), np.arange(len(mean))
        latency_s = times[first]
        if self._interpolate:
            above, below = excess[rois, first], excess[rois, np.maximum(first - 1, 0)]
            back = np.divide(above, above - below, out=np.zeros(len(rois)), where=first > 0)
            latency_s = latency_s - back * (times[1] - times[0])
        return np.where(excess[rois, first] > 0, latency_s, np.nan)
