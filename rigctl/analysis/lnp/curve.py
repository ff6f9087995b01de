"""The recommended model's nonlinearity: a penalised spline, fitted by its likelihood."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import expit

from rigctl.core.arrays import Array

N_POINTS = 161
_N_SPLINES = 20
# Rates are a soft rectification of the spline, so that a straight spline is already a plausible
# neuron. The knee is in units of the mean rate: from nearly linear to nearly exponential.
KNEES = (0.15, 0.6, 6.0)


@dataclass(frozen=True)
class Curve:
    """The response and its slope per step, at `N_POINTS` even steps."""

    values: Array
    slopes: Array
    knee: float | None
    penalty: float
    evidence: float


def fit(exposure: Array, sums: Array, knee: float | None, start: Curve | None) -> Curve:
    """At each point, `sums` has the mean `exposure` times the curve.

    With a `knee`, it is a Poisson count. Without, it is Gaussian, with `exposure` as its variance.
    """
    basis, slope, bend = _splines()
    mean = sums.sum() / exposure.sum()
    scale = mean * knee if knee else 1.0
    values = np.full(N_POINTS, mean) if start is None else start.values
    inner = values
    if knee:
        inner = np.maximum(values, 0.01 * mean) / scale
        inner = inner + np.log(-np.expm1(-inner))
    penalty = start.penalty if start and start.knee == knee else 0.0
    for _ in range(30):
        values, gain = _linked(inner, scale, knee)
        trust = gain / values if knee else gain
        weights = exposure * gain * trust
        gram = basis.T * weights @ basis
        penalty = penalty or np.trace(gram) / _N_SPLINES
        inverse = np.linalg.inv(gram + penalty * bend)
        spline = inverse @ (basis.T @ (weights * inner + trust * (sums - exposure * values)))
        step = basis @ spline - inner
        inner = inner + step / max(1, np.abs(step).max() / (3 + np.abs(inner).max()) if knee else 1)
        # Fellner and Schall's step towards the most probable penalty.
        rough, free = spline @ bend @ spline, _N_SPLINES - 2 - penalty * np.sum(inverse * bend)
        change = np.clip(max(free, 0) + 0.3, 0, 100 * penalty * rough + 1e-9) / (
            penalty * rough + 1e-9
        )
        if weights @ step**2 < 0.02 and abs(np.log(change)) < 0.1:
            break
        penalty = float(np.clip(penalty * change, *(np.trace(gram) * np.array([1e-9, 1e3]))))
    values, gain = _linked(inner, scale, knee)
    fitness = sums @ np.log(values) - exposure @ values if knee else 0
    volume = np.linalg.slogdet(inverse)[1] + (_N_SPLINES - 2) * np.log(penalty)
    # The last term measures the flat prior of the straight line alike under each knee.
    evidence = (
        fitness + (volume - penalty * rough) / 2 + 2 * np.log(np.average(gain, weights=exposure))
    )
    return Curve(values, gain * (slope @ spline), knee, penalty, float(evidence))


def _linked(inner: Array, scale: float, knee: float | None) -> tuple[Array, Array]:
    if not knee:
        return inner, np.ones(len(inner))
    inner = np.maximum(inner, -30)
    return scale * np.logaddexp(0, inner), scale * expit(inner)


@cache
def _splines() -> tuple[Array, Array, Array]:
    from scipy.interpolate import BSpline

    knots = (np.arange(_N_SPLINES + 4) - 3) * (N_POINTS - 1) / (_N_SPLINES - 3)
    splines, points = BSpline(knots, np.eye(_N_SPLINES), 3), np.arange(N_POINTS)
    second = np.diff(np.eye(_N_SPLINES), 2, axis=0)
    return splines(points), splines(points, 1), second.T @ second + 1e-10 * np.eye(_N_SPLINES)
