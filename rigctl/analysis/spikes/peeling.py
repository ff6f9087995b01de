"""Finds copies of one waveform in a trace, the largest first, and takes them out."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from rigctl.core.arrays import Array

_ROUNDS = 3
_MISFIT = 0.2  # of a spike's size may stay behind when it is taken out
_MAINS_HZ = np.union1d(np.arange(50, 1001, 50), np.arange(60, 1001, 60))
_HUM_STEP = 4


@dataclass(frozen=True)
class Peeled:
    at: Array
    sizes: Array
    residual: Array
    noise: float
    """The SD of a size."""
    trace_noise: float
    n_inverted: int
    """Upside-down copies, which noise makes as often as upright ones, and a neuron never."""


def around(trace: Array, at: Array, half: int) -> Array:
    """The samples about each index, with zeros beyond the ends."""
    rows: Array = sliding_window_view(np.pad(trace, half), 2 * half + 1)[at]
    return rows


def dominant(values: Array, reach: int, floor: float) -> Array:
    """The indices of values above `floor` that nothing within `reach` exceeds."""
    top = ndimage.maximum_filter1d(values, 2 * reach + 1, mode="constant")
    at = np.flatnonzero((values == top) & (values > floor))
    spaced: Array = at[np.diff(at, prepend=-reach - 1) > reach]
    return spaced


def spread(values: Array) -> float:
    """The SD of the Gaussian bulk of a filtered trace."""
    sizes = np.abs(values[::5])
    return float(np.partition(sizes, len(sizes) // 2)[len(sizes) // 2] / 0.6745)


def peel(trace: Array, shape: Array, dead: int, threshold_sd: float) -> Peeled:
    """`shape` has unit norm. Overlapping copies are sized together, by least squares."""
    half, n = len(shape) // 2, fft.next_fast_len(len(trace) + len(shape), real=True)
    match = fft.irfft(fft.rfft(trace, n) * fft.rfft(shape[::-1], n), n)[half : half + len(trace)]
    echo = np.correlate(shape, shape, "full")
    overlap = np.append(echo[2 * half :], 0)

    def sized(at: Array) -> Array:
        gram = overlap[np.minimum(np.abs(at - at[:, None]), len(overlap) - 1)]
        return np.linalg.solve(gram + 1e-3 * np.eye(len(at)), match[at])

    # Fast firing inflates the spread of the trace, so the first round takes too much.
    at = dominant(match, half, 0.7 * spread(match))
    left = match - _placed(at, sized(at), echo, len(trace))
    most = 1.8 * spread(left)
    for more in range(_ROUNDS, -1, -1):
        noise = max(min(spread(left), most), 1e-4 * match.max())
        sizes = sized(at)
        nearby = np.max(sizes * (np.abs(at - at[:, None]) <= 2 * half), axis=1, initial=0)
        at = at[(sizes > threshold_sd * noise) & (sizes > _MISFIT * nearby)]
        sizes = sized(at)
        left = match - _placed(at, sizes, echo, len(trace))
        free = left * (_placed(at, np.ones(len(at)), np.ones(2 * dead - 1), len(trace)) == 0)
        new = dominant(free, dead, threshold_sd * noise)
        if more < _ROUNDS and not (more and len(new)):
            break
        at = np.union1d(at, new)
    residual = trace - _placed(at, sizes, shape, len(trace))
    inverted = dominant(-left, half, threshold_sd * noise)
    return Peeled(at, sizes, residual, noise, spread(residual), len(inverted))


def hum(trace: Array, rate_hz: float, below_hz: float = np.inf) -> Array | None:
    """The harmonics of 50 or 60 Hz in a trace, if they matter."""
    some = trace[::_HUM_STEP]
    if len(trace) < 0.2 * rate_hz or not (noise := spread(trace)):
        return None
    waves, picks = _harmonics(len(trace), rate_hz)
    parts = (picks @ np.clip(some, -4 * noise, 4 * noise).astype(np.float32)).reshape(2, -1)
    power = (parts**2).sum(axis=0) / 2
    lines = (power > 8 * np.median(power)) & (below_hz > _MAINS_HZ)
    if power[lines].sum() < 0.1 * noise**2:
        return None
    return np.asarray(parts[:, lines].ravel() @ waves[np.tile(lines, 2)], dtype=np.float64)


@lru_cache(maxsize=4)
def _harmonics(n: int, rate_hz: float) -> tuple[Array, Array]:
    phases = np.outer(2 * np.pi * _MAINS_HZ / rate_hz, np.arange(n)).astype(np.float32)
    waves = np.concatenate([np.cos(phases), np.sin(phases)])
    picks = waves[:, ::_HUM_STEP]
    return waves, picks * np.float32(2 / picks.shape[1])


def _placed(at: Array, sizes: Array, shape: Array, n: int) -> Array:
    where = at[:, None] + np.arange(len(shape))
    total = np.bincount(where.ravel(), np.outer(sizes, shape).ravel(), n + len(shape))
    return total[len(shape) // 2 :][:n]
