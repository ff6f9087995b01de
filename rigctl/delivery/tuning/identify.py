"""Fits a rig's response to commands and what they gave."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError

from .hammerstein import SURGE_TIMES_S, HammersteinModel, convolve, segments, surge_shapes

Play = tuple[Array, Array]
"""A command, counted from rest, and what was measured. NaN marks what cannot be trusted."""

_LONGEST_S, _LONGEST_KERNEL_S, _LONGEST_DELAY_S = 20, 5, 2
_KNOTS = np.array([0, 0.03, 0.08, 0.16, 0.3, 0.45, 0.6, 0.8, 1])
_LEAST_EXPLAINED = 0.5
_MOST_WEIGHT = 400


class UnrelatedError(InputError):
    """No response explains the measurements."""


def probe(n: int, rate_hz: float, low: float, high: float) -> Array:
    """Steps of every size and length, which show both the curve and the kernel."""
    rng = np.random.default_rng(0)
    lengths = np.geomspace(max(0.015 * rate_hz, 1), max(n / 7, 1), 9).repeat(2)
    lengths = np.tile(lengths, int(n // lengths.sum()) + 1)
    rng.shuffle(lengths)
    ends = np.cumsum(lengths) * n / lengths.sum()
    levels = rng.permutation(np.linspace(0, 1, len(ends)) ** 1.3)
    return np.asarray(low + (high - low) * levels[np.searchsorted(ends, np.arange(n))])


def identify(
    plays: Sequence[Play], rate_hz: float, *, valved: bool, earlier: HammersteinModel | None = None
) -> tuple[HammersteinModel, float]:
    """The response, and how much stronger the last play was than the others."""
    plays = [(x[: round(_LONGEST_S * rate_hz)], y[: round(_LONGEST_S * rate_hz)]) for x, y in plays]
    if not np.nanstd(plays[0][1]) > 0:
        raise UnrelatedError("what was measured is flat")
    length = round(min(0.8 * max(len(x) for x, _ in plays), _LONGEST_KERNEL_S * rate_hz))
    delay = _delay(plays[0], rate_hz, length) if earlier is None else _onset(earlier.kernel)
    lags = _lags(delay, length, rate_hz)
    knots = _KNOTS * max(np.abs(x).max() for x, _ in plays)
    surge = np.zeros(len(SURGE_TIMES_S)) if valved else None
    response = HammersteinModel(rate_hz, np.zeros(1), knots, np.ones(len(knots) - 1), surge)
    seen = np.concatenate([y for _, y in plays])
    usable, strength, areas = np.isfinite(seen), 1.0, np.zeros(len(lags) - 2)
    seen, noise = seen[usable], 1e-3 * np.nanstd(seen)
    fits = []
    owners = np.concatenate([np.full(len(y), k) for k, (_, y) in enumerate(plays)])[usable]
    for _ in range(6):  # Gauss-Newton; the first step, from no kernel, finds only the kernel
        strengths = [1.0] * (len(plays) - 1) + [strength]
        slopes = np.hstack(
            [
                _sensitivities(response, lags, x, s, last=k == len(plays) - 1 > 0)
                for k, ((x, _), s) in enumerate(zip(plays, strengths, strict=True))
            ]
        )[:, usable]
        misfit = seen - areas @ slopes[: len(areas)] - response.offset
        # Each play counts by how well it is explained: a probe's big steps may hit a slew limit.
        spreads = np.bincount(owners, misfit**2) / np.maximum(np.bincount(owners), 1)
        spreads = np.maximum(spreads, spreads.max() / _MOST_WEIGHT + 1e-300)[owners]
        typical = float(np.exp(np.log(spreads).mean()))
        weights = np.sqrt(typical / spreads) if areas.any() else 1.0
        slopes, misfit = slopes * weights, misfit * weights
        fits.append((typical if areas.any() else float(np.var(misfit)), response, strength))
        if len(fits) > 2 and abs(fits[-1][0] - fits[-2][0]) <= 0.01 * fits[-1][0]:
            break
        noise = max(float(np.std(misfit)), 1e-4 * np.std(seen)) if areas.any() else noise
        now = np.concatenate(
            [areas, response.slopes - 1, _surge(response), [strength - 1, response.offset]]
        )
        scale = abs(areas.sum()) or np.ptp(seen) / knots[-1]
        # Errors are correlated in time, so a sample is worth less than it seems.
        prior = 20 * noise**2 * _precision(len(areas), len(response.slopes), scale, seen)
        now += np.linalg.solve(slopes @ slopes.T + prior, slopes @ misfit - prior @ now)
        areas, curve, surge, rest = np.split(now, np.cumsum([len(areas), len(_KNOTS) - 1, 4]))
        kernel = np.interp(np.arange(lags[-1]), lags, [0, *(areas / _widths(lags)), 0])
        response = replace(
            response,
            kernel=kernel,
            slopes=np.maximum(1 + curve, 0.03),
            surge=surge if valved else None,
            offset=0.0 if valved else rest[1],
        )
        strength = 1 + rest[0]
    unexplained, response, strength = min(fits, key=lambda fit: fit[0])
    if not unexplained < (1 - _LEAST_EXPLAINED) * np.var(seen):
        raise UnrelatedError("what was measured does not follow the command")
    return response, strength


def _surge(response: HammersteinModel) -> Array:
    return np.zeros(len(SURGE_TIMES_S)) if response.surge is None else response.surge


def _sensitivities(
    response: HammersteinModel, lags: Array, command: Array, strength: float, *, last: bool
) -> Array:
    """How the response changes with each parameter, as (parameter, sample)."""
    richness, curve = response.richness(command > 0), response.curve(command)
    valved = response.surge is not None
    drives = [
        segments(command, response.knots) * richness,
        surge_shapes(command > 0, response.rate_hz) * curve * valved,
        curve * richness * last / strength,
    ]
    answers = np.vstack(
        [_hats(curve * richness, lags), convolve(np.vstack(drives), response.kernel)]
    )
    return np.vstack([strength * answers, np.full(len(command), float(not valved))])


def _precision(n_areas: int, n_slopes: int, scale: float, seen: Array) -> Array:
    """The prior's precision: a smooth kernel with a small tail, a straight curve, a small surge."""
    from scipy.linalg import block_diag

    def rough(n: int, order: int) -> Array:
        steps = np.diff(np.eye(n), order, axis=0)
        return np.asarray(steps.T @ steps)

    sizes = np.geomspace(1, 0.05, n_areas)
    kernel = (np.diag(sizes**-2) + rough(n_areas, 2) / 0.1**2) / scale**2
    curve = np.eye(n_slopes) / 0.5**2 + rough(n_slopes, 1) / 0.1**2
    # The curve ends where a straight one would, which leaves the gain to the kernel.
    curve += np.outer(np.diff(_KNOTS), np.diff(_KNOTS)) / 1e-5**2
    others = np.diag(np.array([0.02, 0.07, 0.1, 0.03, 0.02, 100 * np.abs(seen).max()]) ** -2)
    return np.asarray(block_diag(kernel, curve, others))


def _lags(delay: int, length: int, rate_hz: float) -> Array:
    """The corners of the kernel: close together where it starts, and ever further apart."""
    step, lags = max(rate_hz / 1000, 1), [delay - 1]
    while len(lags) < 4 or lags[-1] < length:
        lags.append(lags[-1] + round(step))
        step *= 1.22
    return np.array(lags)


def _widths(lags: Array) -> Array:
    return np.asarray((lags[2:] - lags[:-2]) / 2)


def _hats(drive: Array, lags: Array) -> Array:
    """The drive through a triangle of unit area at each inner lag. A triangle is three ramps."""
    n, room = len(drive), lags[-1] + 1
    ramp = np.concatenate([np.zeros(room), np.cumsum(np.cumsum(drive))])
    ramps = np.array([ramp[room - lag - 1 : room - lag - 1 + n] for lag in lags])
    rises = -np.diff(ramps, axis=0) / np.diff(lags)[:, None]
    return np.asarray(-np.diff(rises, axis=0) / _widths(lags)[:, None])


def _onset(kernel: Array) -> int:
    return int(np.argmax(kernel != 0))


def _delay(play: Play, rate_hz: float, length: int) -> int:
    """The latest start of the kernel that still explains the play."""
    command, seen = play
    usable = np.isfinite(seen)

    def misfit(delay: int) -> float:
        design = np.vstack([_hats(command, _lags(delay, length, rate_hz)), np.ones(len(seen))])
        design, y = design[:, usable], seen[usable]
        weights = np.linalg.lstsq(design @ design.T, design @ y, rcond=1e-12)[0]
        return float(np.sum((y - weights @ design) ** 2))

    tries = np.geomspace(1, max(min(_LONGEST_DELAY_S * rate_hz, length / 2), 2), 16) - 1
    for _ in range(2):
        delays = np.unique(tries.round().astype(int))
        misfits = np.array([misfit(delay) for delay in delays])
        best = np.flatnonzero(misfits <= 1.02 * misfits.min())[-1]
        tries = np.linspace(delays[max(best - 1, 0)], delays[min(best + 1, len(delays) - 1)], 9)
    # A slow start hides in the noise.
    return max(round(0.9 * delays[best]) - 2, 0)
