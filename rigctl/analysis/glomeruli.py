"""Which glomeruli respond to an odor, when, and in what order. Time 0 is the inhalation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from rigctl.core.arrays import Array, block_means, finite, positive
from rigctl.errors import InputError, suggest

from .imaging import crossings
from .imaging.crossings import Centring, Method

MIN_FRAMES = 3
_DRAWS, _RESAMPLES = 1000, 200
_FINEST_STEP_S, _LONGEST_REST_S = 0.004, 2


@dataclass(frozen=True)
class Estimate:
    """One value for each ROI. Times are NaN where there is no response."""

    latency_s: Array
    low_s: Array
    high_s: Array
    """With `low_s`, a 90% interval."""
    primacy_probability: Array
    primacy_set: Array
    blank_false_positive_rate: float
    """The share of ROIs that the rule finds in one blank, set against the other blanks."""

    @property
    def primacy_confidence(self) -> float:
        """The share of the primacy set that is expected to be right."""
        members = self.primacy_probability[self.primacy_set]
        return float(members.mean()) if len(members) else np.nan


def aligned(traces: Array, frame_times_s: Array, times_s: Array) -> Array:
    """(roi, time) from (frame, roi). Cubic, since straight lines would round off each onset."""
    position = np.interp(times_s, frame_times_s, np.arange(len(traces)))
    t = (position % 1)[:, None]
    a, b, c, d = (traces.take(position.astype(int) + k, axis=0, mode="clip") for k in range(-1, 3))
    values: Array = b + t / 2 * (
        c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a))
    )
    return values.T


def latencies(
    dff: ArrayLike,
    times_s: ArrayLike,
    *,
    blanks: ArrayLike | None = None,
    method: str = "recommended",
    **options: Any,
) -> Array:
    """Find when each ROI starts to respond.

    Parameters
    ----------
    dff : array of (trial, roi, time)
        dF/F.
    times_s : array
        Each frame's time, in seconds from the first inhalation with odor.
    blanks : array of (trial, roi, time), optional
        dF/F in trials with the solvent alone.
    method : str
        "recommended" tests for a response against the measured noise, and then fits its onset. The
        others are the threshold rules of Samoilova et al.: "published", "osm" and "mor" name one,
        and "cra" the other.
    **options
        As for `estimate`.

    Returns
    -------
    numpy.ndarray
        In seconds, with NaN for no response.
    """
    return estimate(dff, times_s, blanks=blanks, method=method, **options).latency_s


def estimate(
    dff: ArrayLike,
    times_s: ArrayLike,
    *,
    blanks: ArrayLike | None = None,
    method: str = "recommended",
    window_s: float = 0.4,
    false_positive_rate: float = 0.001,
    primacy_size: int = 10,
    rests: ArrayLike | None = None,
    interpolate: bool = False,
    centre: ArrayLike | None = None,
) -> Estimate:
    """Find when each ROI starts to respond, and how far to trust that.

    Parameters
    ----------
    dff : array of (trial, roi, time)
        dF/F.
    times_s : array
        Each frame's time, in seconds from the first inhalation with odor.
    blanks : array of (trial, roi, time), optional
        dF/F in trials with the solvent alone.
    method : str
        "recommended" tests for a response against the measured noise, and then fits its onset. The
        others are the threshold rules of Samoilova et al.: "published", "osm" and "mor" name one,
        and "cra" the other.
    window_s : float
        The latest onset that counts, in seconds.
    false_positive_rate : float
        The share of silent ROIs that may be called responsive.
    primacy_size : int
        How many of the earliest ROIs make the primacy set.
    rests : array of (trial, roi, time), optional
        Other trials' frames before time 0, which add to what is known of the noise.
    interpolate : bool
        For a threshold rule: whether to interpolate between frames.
    centre : array, optional
        For the first threshold rule: what `centre_of` gives, to subtract.

    Returns
    -------
    Estimate
        A threshold rule's intervals come from resampling the trials.
    """
    if method not in get_args(Method):
        raise InputError(f'There is no method "{method}". {suggest(method, get_args(Method))}')
    positive("window_s", window_s)
    positive("primacy_size", primacy_size)
    if not 0 < false_positive_rate < 1:
        raise InputError(f"false_positive_rate must be between 0 and 1, not {false_positive_rate}.")
    odor, times = finite("dff", dff, 3), finite("times_s", times_s)
    _check(odor, times, window_s)
    air = _others("blanks", blanks, odor.shape[1:])
    if method == "recommended":
        quiet = _others("rests", rests, (odor.shape[1], int(np.sum(times < 0))))
        fitted, blank_rate = _fitted(odor, air, quiet, times, window_s, false_positive_rate)
        latency_s, low_s, high_s, sd = fitted
        draws, some = np.full((_DRAWS, len(sd)), np.nan), np.isfinite(sd)
        chance = np.random.default_rng(0).standard_normal((_DRAWS, some.sum()))
        draws[:, some] = latency_s[some] + sd[some] * chance
    else:
        offset = np.zeros(1) if centre is None else np.asarray(centre, dtype=np.float64)
        rule = crossings.Rule(method, odor, air, times, window_s, interpolate, offset)
        latency_s, draws, blank_rate = rule.of_all(), rule.resampled(_RESAMPLES), rule.blank_rate()
        # A resample without a crossing leaves the interval open up to the end of the window.
        bounds = np.quantile(np.nan_to_num(draws, nan=window_s), [0.05, 0.95], axis=0)
        low_s, high_s = np.where(np.isfinite(latency_s) & (len(odor) > 1), bounds, np.nan)
    probability = _primacy_shares(draws, primacy_size)
    if method != "recommended" and len(odor) == 1:
        probability[:] = np.nan
    members = primacy_set(latency_s, primacy_size)
    return Estimate(latency_s, low_s, high_s, probability, members, blank_rate)


def centre_of(means: ArrayLike, centring: Centring) -> Array:
    """The two readings of "centred across odors", from their (odor, roi, time) mean responses."""
    if centring not in get_args(Centring):
        raise InputError(
            f'There is no centring "{centring}". {suggest(centring, get_args(Centring))}'
        )
    mean: Array = finite("means", means, 3).mean(axis=0) * (centring != "none")
    return mean if centring == "per-time" else mean.mean(axis=1, keepdims=True)


def stable_primacy(
    results: Mapping[str, Any], condition: str, *, confidence: float = 0.9, min_trials: int = 3
) -> str | None:
    """Why a condition needs no more trials, going by a session's `results`; None to go on."""
    found = results.get("glomeruli", {}).get(condition)
    if not found or found["n_trials"] < min_trials or results["imaging"].get("surveying"):
        return None
    if (expected := found["primacy_confidence"] or 0) < confidence:
        return None
    return f"{expected:.0%} of its primacy set should be right after {found['n_trials']} trials"


def ranks(latency_s: ArrayLike, rng: np.random.Generator | None = None) -> Array:
    """Rank glomeruli by latency, from 1 for the earliest. Ties share their mean rank.

    Parameters
    ----------
    latency_s : array of (glomerulus, ...)
        In seconds. NaN means no response.
    rng : numpy.random.Generator, optional
        Ranks the non-responders last in a random order, as Samoilova et al. do. By default they
        share one rank.
    """
    values = np.nan_to_num(np.asarray(latency_s, dtype=np.float64), nan=np.inf, posinf=np.inf)
    earlier, through = _positions(values)
    midranks: Array = (earlier + through + 1) / 2
    if rng is not None:
        silent = np.isinf(values)
        midranks[silent] = earlier[silent] + 1 + rng.permutation(int(silent.sum()))
    return midranks


def primacy_weights(latency_s: ArrayLike, size: int | Array = 10) -> Array:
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


def _primacy_shares(draws: Array, size: int) -> Array:
    """Each ROI's mean primacy weight over (draw, roi) latencies."""
    shares, ever = np.zeros(draws.shape[1]), np.isfinite(draws).any(axis=0)
    if ever.any():
        values = np.nan_to_num(draws[:, ever], nan=np.inf)
        last = np.sort(values, axis=1)[:, min(size, values.shape[1]) - 1, None]
        earlier, tied = values < last, (values == last) & np.isfinite(values)
        left = (size - earlier.sum(axis=1)) / np.maximum(tied.sum(axis=1), 1)
        shares[ever] = np.mean(earlier + tied * np.minimum(left, 1)[:, None], axis=0)
    return shares


def _fitted(
    odor: Array, air: Array, rests: Array, times: Array, window_s: float, error_rate: float
) -> tuple[Array, float]:
    from .imaging.onsets import fit_onsets  # late: SciPy is slow to load
    from .imaging.responses import detect

    # Frames far from the window tell little, and would cost much.
    before = int(np.sum(times < 0))
    first = min(int(np.searchsorted(times, -_LONGEST_REST_S)), before - MIN_FRAMES)
    near = slice(first, np.searchsorted(times, window_s + 0.5))
    odor, air, rests, times = (x[..., near] for x in (odor, air, rests, times))
    before -= first
    size = min(int(_FINEST_STEP_S / (times[1] - times[0]) + 0.5), before // MIN_FRAMES)
    if (size := min(size, (len(times) - before) // MIN_FRAMES)) > 1:
        odor, air, rests, times = (
            _binned(x[..., before % size :], size) for x in (odor, air, rests, times)
        )
    responses = detect(odor, air, rests, times, window_s, error_rate)
    fitted = np.full((4, odor.shape[1]), np.nan)
    if responses.found.any():
        fitted[:, responses.found] = fit_onsets(responses, times, window_s)
    return np.where(fitted[0] <= window_s, fitted, np.nan), responses.blank_rate


def _binned(x: Array, size: int) -> Array:
    return block_means(x.T, size).T


def _others(name: str, trials: ArrayLike | None, shape: tuple[int, ...]) -> Array:
    if trials is None or not np.size(trials):
        return np.empty((0, *shape))
    if (checked := finite(name, trials, 3)).shape[1:] != shape:
        raise InputError(f"{name} is {checked.shape}, but its ROIs and times must match {shape}.")
    return checked


def _check(odor: Array, times: Array, window_s: float) -> None:
    if not odor.size or odor.shape[2] != len(times):
        raise InputError(f"dff is {odor.shape}, but must be (trial, roi, {len(times)} times).")
    if min(np.sum(times < 0), np.sum((times >= 0) & (times <= window_s))) < MIN_FRAMES:
        raise InputError(
            f"times_s needs {MIN_FRAMES} frames before the inhalation, at 0 s, and as many in "
            f"the {window_s:g} s after it. Are the times in seconds?"
        )
    steps = np.diff(times)
    if steps.min() <= 0 or np.ptp(steps) > 0.2 * steps.mean():
        raise InputError("times_s must rise in even steps.")
