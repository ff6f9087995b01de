"""Which glomeruli respond to an odor, when, and in what order. Time 0 is the inhalation."""

import numpy as np
from numpy.typing import ArrayLike

from rigctl.errors import InputError, suggest

from .arrays import Array, finite
from .onsets import fit_onsets
from .responses import Noise, responds

METHODS = ("recommended", "published")
MIN_FRAMES = 3


def aligned_dff(traces: Array, frame_times_s: Array, times_s: Array) -> Array:
    """dF/F as (roi, time) from (frame, roi) fluorescence. F is the mean before time 0."""
    position = np.interp(times_s, frame_times_s, np.arange(len(traces)))
    left = np.minimum(position.astype(int), len(traces) - 2)
    share = (position - left)[:, None]
    aligned = (traces[left] * (1 - share) + traces[left + 1] * share).T
    rest = aligned[:, times_s < 0].mean(axis=1, keepdims=True)
    dff: Array = np.divide(aligned - rest, rest, out=np.zeros_like(aligned), where=rest > 0)
    return dff


def latencies(
    dff: ArrayLike,
    times_s: ArrayLike,
    *,
    blanks: ArrayLike | None = None,
    method: str = "recommended",
    window_s: float = 0.4,
    false_positive_rate: float = 0.001,
) -> Array:
    """Each ROI's onset within `window_s`, or NaN. `dff` and `blanks` are (trial, roi, time).

    "recommended" tests for a response against the measured noise, then fits its onset.
    "published" takes the first frame 2 SD above the preceding 100 ms, which most silent
    traces reach by chance.
    """
    if method not in METHODS:
        raise InputError(f'There is no method "{method}". {suggest(method, METHODS)}')
    odor, times = finite("dff", dff, 3), finite("times_s", times_s)
    air = None if blanks is None or not np.size(blanks) else finite("blanks", blanks, 3)
    _check(odor, air, times, window_s)
    if method == "published":
        mean = odor.mean(axis=0) - (0 if air is None else air.mean(axis=0))
        return _first_crossing(mean, times, window_s)

    noise = Noise.of(odor, times, air)
    mean, n_effective = odor.mean(axis=0), float(len(odor))
    trace = mean
    if air is not None:
        blank = air.mean(axis=0)
        blank = blank - blank[:, times < 0].mean(axis=1, keepdims=True)
        mean, n_effective = mean - blank, 1 / (1 / len(odor) + 1 / len(air))
        # Where clean air evokes nothing, subtracting it would only blur the onset.
        chance = noise.variance / len(air)
        power = np.maximum(np.mean(blank[:, times >= 0] ** 2, axis=1), 1e-300)
        trace = trace - np.clip(1 - 1.5 * chance / power, 0, 1)[:, None] * blank
    found = responds(mean, times, noise, n_effective, window_s, false_positive_rate)
    result = np.full(len(mean), np.nan)
    if found.any():
        variance = noise.variance[found] / len(odor)
        result[found] = fit_onsets(trace[found], times, variance, window_s)
    return result


def ranks(latency_s: ArrayLike) -> Array:
    """1 for the earliest. Ties share their mean rank, and so do all the non-responders."""
    values = np.nan_to_num(np.asarray(latency_s, dtype=np.float64), nan=np.inf, posinf=np.inf)
    earlier, through = _positions(values)
    midranks: Array = (earlier + through + 1) / 2
    return midranks


def primacy_weights(latency_s: ArrayLike, size: int = 10) -> Array:
    """1 for the first `size` responders. Those tied for the last places share them."""
    values = np.asarray(latency_s, dtype=np.float64)
    earlier, through = _positions(values)
    return np.where(np.isnan(values), 0, np.clip((size - earlier) / (through - earlier), 0, 1))


def primacy_set(latency_s: ArrayLike, size: int = 10) -> Array:
    """The ROIs with any primacy weight, earliest first. It never holds a non-responder."""
    values = np.asarray(latency_s, dtype=np.float64)
    members = np.flatnonzero(primacy_weights(values, size))
    return members[np.argsort(values[members], kind="stable")]


def _positions(values: Array) -> tuple[Array, Array]:
    ordered = np.sort(values)
    return np.searchsorted(ordered, values, "left"), np.searchsorted(ordered, values, "right")


def _first_crossing(mean: Array, times: Array, window_s: float) -> Array:
    rest = mean[:, times < 0][:, -max(2, int(np.sum((times < 0) & (times >= -0.1 - 1e-9)))) :]
    threshold = rest.mean(axis=1) + 2 * rest.std(axis=1, ddof=1)
    window = (times >= 0) & (times <= window_s)
    above = mean[:, window] > threshold[:, None]
    return np.where(above.any(axis=1), times[window][above.argmax(axis=1)], np.nan)


def _check(odor: Array, air: Array | None, times: Array, window_s: float) -> None:
    if not odor.size or odor.shape[2] != len(times):
        raise InputError(f"dff is {odor.shape}, but must be (trial, roi, {len(times)} times).")
    if air is not None and air.shape[1:] != odor.shape[1:]:
        raise InputError(f"blanks is {air.shape}, but its ROIs and times must match {odor.shape}.")
    if min(np.sum(times < 0), np.sum((times >= 0) & (times <= window_s))) < MIN_FRAMES:
        raise InputError(
            f"times_s needs {MIN_FRAMES} frames before the inhalation, at 0 s, and as many in "
            f"the {window_s:g} s after it. Are the times in seconds?"
        )
    steps = np.diff(times)
    if steps.min() <= 0 or np.ptp(steps) > 0.2 * steps.mean():
        raise InputError("times_s must rise in even steps.")
