"""Sorts a stream of voltage in fixed hops, so that how it arrives does not matter."""

from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from rigctl.core.arrays import Array
from rigctl.core.threads import one_thread
from rigctl.errors import InputError

from . import units
from .peeling import Peeled, around, dominant, hum, peel

MIN_RATE_HZ = 4000
UNITS = ("A", "B")
_BAND_HZ = (200, 2000)
_WORKING_HZ = 16000  # at least, so that a template can be aligned to the sample
_HOP_S, _MARGIN_S, _HALF_SPIKE_S = 0.5, 0.03, 0.003
_KEPT_PEAKS, _KEPT_EVENTS, _MOST_SURPLUS = 200, 1500, 50


@dataclass(frozen=True)
class Sorted:
    """Spikes in order of time. Waveforms are filtered, and freed of their neighbours."""

    times_s: Array
    labels: Array
    amplitudes: Array
    waveforms: Array
    waveform_times_s: Array
    noise_sd: float
    """Of an amplitude, at the end. A spike must exceed `threshold_sd` times this."""


@dataclass(frozen=True)
class _Stretch:
    """Filtered voltage from `start_s`. Its spikes count from `from_s` to `to_s`."""

    trace: Array
    start_s: float
    from_s: float
    to_s: float


def band_pass(voltage: Array, *, rate_hz: float) -> Array:
    """The band in which spikes are sought, without phase shift."""
    from scipy import signal

    return np.asarray(signal.sosfiltfilt(_sections(rate_hz), voltage, padtype="constant"))


@lru_cache
def _sections(rate_hz: float) -> Array:
    from scipy import signal  # late: it is slow to load, and an imaging rig never needs it

    if not MIN_RATE_HZ <= rate_hz < np.inf:
        raise InputError(f"Spike sorting needs {MIN_RATE_HZ} Hz or more, not {rate_hz:g} Hz.")
    band = _BAND_HZ[0], min(_BAND_HZ[1], 0.45 * rate_hz)
    return signal.butter(2, band, "bandpass", fs=rate_hz, output="sos")


class Sorter:
    """It learns the units from the first `warm_up_s`, and keeps learning. NaN is a gap."""

    def __init__(
        self,
        rate_hz: float,
        warm_up_s: float,
        *,
        threshold_sd: float = 5.0,
        dead_time_s: float = 0.0015,
        polarity: Literal["either", "positive", "negative"] = "either",
        max_units: int = 2,
    ) -> None:
        _sections(rate_hz)
        self._up, self._down = int(np.ceil(_WORKING_HZ / rate_hz)), int(rate_hz // _WORKING_HZ) or 1
        self._input_hz, self._rate_hz = rate_hz, rate_hz * self._up / self._down
        self._hop, self._margin = round(_HOP_S * rate_hz), round(_MARGIN_S * rate_hz)
        self._half = round(_HALF_SPIKE_S * self._rate_hz)
        self._dead = max(2, round(dead_time_s * self._rate_hz))
        self._threshold_sd, self._max_units = threshold_sd, max_units
        self._size = {"either": np.abs, "positive": np.positive, "negative": np.negative}[polarity]
        self._hops_due = max(1, round(warm_up_s / _HOP_S))
        self._held, self._first, self._done = np.empty(0), 0, 0
        self._shape: Array | None = None
        self._units: list[units.Unit] = []
        self._peaks = self._snippets = np.empty((0, 2 * self._half + 1))
        self._firing, self._recent_s = units.firing_about(np.empty(0), np.empty(0)), np.empty(0)
        self._fresh = 0.0  # news since the units were learnt, in events
        self._last_s, self._noise_sd = [-np.inf, -np.inf], np.nan
        self._surplus = 0  # of recent events, over what noise would explain

    @property
    def until_s(self) -> float:
        """Every spike before this time has been given."""
        return self._done / self._input_hz - 3 * self._dead / self._rate_hz

    def push(self, voltage: Array, *, last: bool = False) -> Sorted:
        """The spikes that have become known, timed from the first sample ever pushed."""
        self._held = np.concatenate([self._held, voltage]) if len(self._held) else voltage
        end = self._first + len(self._held)
        found = [(np.empty(0), np.empty(0, int), np.empty((0, 2 * self._half + 1)))]
        with one_thread():
            while self._done + (0 if last else self._hops_due * self._hop + self._margin) < end:
                stop = min(self._done + self._hops_due * self._hop, end)
                hops = range(self._done, stop, self._hop)
                found += self._sort([stretch for at in hops for stretch in self._filtered(at)])
                self._done, self._hops_due = stop, 1
        spent = max(self._done - self._margin - self._first, 0)
        self._held, self._first = self._held[spent:], self._first + spent
        times_s, labels, waveforms = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(times_s, kind="stable")
        return Sorted(
            times_s[order],
            np.array(UNITS)[labels[order]],
            np.abs(waveforms[order, self._half]),
            waveforms[order],
            np.arange(-self._half, self._half + 1) / self._rate_hz,
            self._noise_sd,
        )

    def peek(self) -> Sorted:
        """The spikes that are still to be given, as they look so far."""
        ahead = copy(self)
        ahead._last_s = list(self._last_s)
        return ahead.push(np.empty(0), last=True)

    def _filtered(self, start: int) -> list[_Stretch]:
        from scipy import signal

        first = max(start - self._margin, 0)
        values = self._held[first - self._first : start + self._hop + self._margin - self._first]
        edges = np.flatnonzero(np.diff(np.isfinite(values), prepend=False, append=False))
        stretches = []
        for a, b in edges.reshape(-1, 2):
            if b - a > self._margin and np.ptp(values[a:b]) > 0:
                trace = band_pass(values[a:b], rate_hz=self._input_hz)
                trace = signal.resample_poly(trace, self._up, 1) if self._up > 1 else trace
                times_s = np.array([first + a, start, start + self._hop]) / self._input_hz
                trace = np.ascontiguousarray(trace[:: self._down])
                # Higher lines may be a regular spike train, so they wait until that is taken out.
                stretches.append(_Stretch(self._without_hum(trace, _BAND_HZ[0]), *times_s))
        return stretches

    def _without_hum(self, trace: Array, below_hz: float = np.inf) -> Array:
        mains = hum(trace, self._rate_hz, below_hz)
        return trace if mains is None else trace - mains

    def _sort(self, stretches: list[_Stretch]) -> list[tuple[Array, Array, Array]]:
        for stretch in stretches:
            self._collect_peaks(stretch.trace)
        if not len(self._peaks):  # the hum's higher lines may be hiding them
            stretches = [replace(s, trace=self._without_hum(s.trace)) for s in stretches]
            for stretch in stretches:
                self._collect_peaks(stretch.trace)
        if not len(self._peaks):
            return []
        due = self._fresh >= len(self._snippets) / 3 or len(self._snippets) < 100
        if due or self._shape is None:
            self._shape = units.common_shape(self._peaks, self._shape)
            if not self._units:  # a trial run, which frees the shape of overlaps
                kept = self._snippets, self._firing, self._recent_s
                for stretch in stretches[:: 1 + len(stretches) // 12]:
                    self._events(stretch, self._shape)
                self._learn(self._shape)
                self._snippets, self._firing, self._recent_s = kept
            if self._units and self._units[0].template @ self._shape > 0.9:
                self._shape = self._units[0].template
        events = [self._events(stretch, self._shape) for stretch in stretches]
        if due:
            self._learn(self._shape)
        if not self._stands_out([found for *_, found in events]):
            return []
        return [self._label(*each) for each in events if len(each[0])]

    def _stands_out(self, found: list[Peeled]) -> bool:
        """Whether A is a neuron. Noise lies near the threshold, and has both polarities."""
        if not found or not self._units:
            return False
        surplus = self._surplus + sum(len(each.at) - 2 * each.n_inverted for each in found)
        self._surplus = int(np.clip(surplus, -_MOST_SURPLUS, _MOST_SURPLUS))
        floor = self._threshold_sd * np.median([each.noise for each in found])
        return bool(self._units[0].weights[0] > 2 * floor or self._surplus > 3)

    def _learn(self, shape: Array) -> None:
        sizes = self._snippets @ shape
        if (fits := sizes > 0.5 * np.linalg.norm(self._snippets, axis=1)).any():
            # Far smaller events are noise from before the electrode made contact.
            fits &= sizes > 0.15 * np.quantile(sizes[fits], 0.95, method="lower")
            known = self._snippets[fits], self._firing[fits]
            self._units, self._fresh = units.learn(*known, shape, self._max_units), 0

    def _collect_peaks(self, trace: Array) -> None:
        """The largest deflections show the spikes' shape, whatever has been learnt so far."""
        block = self._half // 2
        power = np.mean(trace[: len(trace) // block * block].reshape(-1, block) ** 2, axis=1)
        # The quiet moments give the noise even between spikes at 200 Hz.
        noise = 1.4 * np.sqrt(np.partition(power, len(power) // 5)[len(power) // 5])
        sizes = self._size(trace)
        at = dominant(sizes, self._half, 0.9 * self._threshold_sd * noise)
        larger = np.argsort(-sizes[at])[: max(10, len(at) // 2)]
        at = at[larger[:: 1 + (len(larger) - 1) // 10]] if len(at) else at
        self._peaks = np.concatenate([self._peaks, around(trace, at, self._half)])[-_KEPT_PEAKS:]

    def _events(self, stretch: _Stretch, shape: Array) -> tuple[Array, Array, Array, Peeled]:
        found = peel(stretch.trace, shape, self._dead, self._threshold_sd)
        if (mains := hum(found.residual, self._rate_hz)) is not None:
            found = peel(stretch.trace - mains, shape, self._dead, self._threshold_sd)
        self._noise_sd = found.noise * abs(shape[self._half])
        times_s = stretch.start_s + found.at / self._rate_hz
        # Two hops may place one spike on either side of their border. Overlap, and keep it once.
        own = (times_s >= stretch.from_s - 0.5 * self._dead / self._rate_hz) & (
            times_s < stretch.to_s
        )
        earlier_s = self._recent_s[self._recent_s > stretch.from_s - units.HISTORY_S]
        new_s = times_s[times_s >= stretch.from_s]
        firing = units.firing_about(times_s[own], np.concatenate([earlier_s, new_s]))
        self._recent_s = np.concatenate([earlier_s, new_s[new_s < stretch.to_s]])
        snippets = around(found.residual, found.at[own], self._half + self._dead)
        inner = snippets[:, self._dead : -self._dead]
        clean = np.sum(inner**2, axis=1) < self._tolerance(found, found.sizes[own], 0.5)
        inner += np.outer(found.sizes[own], shape)
        self._snippets = np.concatenate([self._snippets, inner[clean]])[-_KEPT_EVENTS:]
        self._firing = np.concatenate([self._firing, firing[clean]])[-_KEPT_EVENTS:]
        self._fresh += clean.sum()
        return times_s[own], snippets, firing, found

    def _label(
        self, times_s: Array, snippets: Array, firing: Array, found: Peeled
    ) -> tuple[Array, Array, Array]:
        offsets, sizes, misfit = units.label(
            snippets, firing, self._units, found.noise, self._rate_hz
        )
        expected = np.column_stack([unit.expect(firing)[0] for unit in self._units])
        shaped = misfit < self._tolerance(found, np.linalg.norm(sizes, axis=1), 0.3)
        ratio = sizes / expected
        # Spikes of an unknown size or shape may mean that the units have changed.
        self._fresh += np.where(shaped, 40 * (np.abs(ratio.max(axis=1) - 1) > 0.45), 5).sum()
        kept: list[tuple[int, int]] = []
        spikes_s = times_s[:, None] + offsets / self._rate_hz
        for i, k in np.argwhere((ratio > 0.4) & (ratio < 3) & shaped[:, None]):
            if spikes_s[i, k] - self._last_s[k] > 0.7 * self._dead / self._rate_hz:
                self._last_s[k] = spikes_s[i, k]
                kept.append((i, k))
        rows, labels = np.array(kept, dtype=int).reshape(-1, 2).T
        window = offsets[rows, labels, None] + self._dead + np.arange(2 * self._half + 1)
        return spikes_s[rows, labels], labels, snippets[rows[:, None], window]

    def _tolerance(self, found: Peeled, sizes: Array, share: float) -> Array:
        """The largest residual energy that a spike may leave. An artifact leaves more."""
        return np.asarray(2.5 * (2 * self._half + 1) * found.trace_noise**2 + share * sizes**2)
