"""The recommended model: kernel, nonlinearity and spike history by penalised likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from rigctl.analysis.nonlinearity import Nonlinearity
from rigctl.core.arrays import Array

from . import curve
from .curve import N_POINTS, Curve
from .model import History, Model, unit_errors, unit_norm
from .moments import Moments
from .pieces import Piece, pooling, project
from .prior import Prior, tune

_MOST_STEPS = 15
_N_HISTORY = 8


def spike_prior(moments: Moments, penalty: float | None = None) -> Prior:
    return tune(moments, moments.variance(), penalty)


def graded_prior(moments: Moments, pieces: list[Piece]) -> Prior:
    """The prior for a graded response, whose noise is estimated from a first fit."""
    first, n_lags = tune(moments, moments.variance() / 10), len(moments.sum_x)
    (drive,), response = project(pieces, (first.weights @ first.basis)[None], moments.mean(), 1)
    return tune(moments, _noise(response - drive, drive, n_lags, response))


def fit(
    pieces: list[Piece],
    moments: Moments,
    prior: Prior,
    *,
    rate_hz: float,
    spiking: bool,
    older: Moments | None = None,
    n_history: int = 0,
) -> Model:
    """`moments` covers `pieces` and anything `older`, of which nothing else is left."""
    basis, covariance = prior.basis, moments.covariances()[0]
    n_bins = int(moments.n - (older.n if older else 0))
    pool = 1 if n_history else pooling(prior.weights @ basis, covariance, n_bins)
    design, response = project(pieces, basis, moments.mean(), pool)
    rows = _Rows(design, response, pool / rate_hz if spiking else None, basis.shape[1] // pool)
    weights, firmness, pull = prior.weights, np.eye(len(basis)), np.zeros(len(basis))
    if older and not n_history:
        # The best linear model has the scale of the weights, so its likelihood can stand in.
        spread, cross = (older.n / moments.variance() * c for c in older.covariances())
        firmness, pull = firmness + basis @ spread @ basis.T, basis @ cross
    past = _past(pieces, basis.shape[1], n_history, rate_hz) if n_history else None
    weights, after, doubt = _climb(rows, weights, firmness, pull, past[1] if past else None)
    kernel = weights @ basis
    norm = max(float(np.linalg.norm(kernel)), 1e-300)
    values, vectors = np.linalg.eigh(doubt)
    errors = unit_errors(kernel, (vectors * np.sqrt(np.maximum(values, 0))).T @ basis)
    drive, history = weights @ design, None
    if past:
        history = History(after @ past[0], rows.nonlinearity(drive, np.exp(after @ past[1]), norm))
    mean_response = rows.nonlinearity(drive, 1.0, norm)
    return Model(
        unit_norm(kernel[None]), moments.mean(), mean_response, rate_hz, errors[:, None], history
    )


@dataclass
class _Rows:
    """The data, and the nonlinearity that was last fitted to it."""

    design: Array
    response: Array
    row_s: float | None  # None for a graded response
    n_lags: int
    curve: Curve | None = None
    axis: Array | None = None
    noise: float = 0.0

    def refit(self, drive: Array, gain: Array | float, *, any_knee: bool) -> tuple[Array, Array]:
        """Fit the nonlinearity. Gives its value and slope in each row."""
        margin = 0.15 * np.ptp(drive) or 1.0
        self.axis = np.linspace(drive.min() - margin, drive.max() + margin, N_POINTS)
        step = self.axis[1] - self.axis[0]
        position = (drive - self.axis[0]) / step
        point = (position + 0.5).astype(np.intp)
        counts = np.bincount(point, gain if np.ndim(gain) else None, N_POINTS)
        sums = np.bincount(point, self.response, N_POINTS)
        if self.row_s:
            knees = curve.KNEES if any_knee or not self.curve else [self.curve.knee]
            fits = [curve.fit(counts * self.row_s, sums * self.row_s, k, self.curve) for k in knees]
            self.curve = max(fits, key=lambda each: each.evidence)
        else:
            rough = (sums / np.maximum(counts, 1))[point]
            self.noise = _noise(self.response - rough, drive, self.n_lags, self.response)
            self.curve = curve.fit(counts / self.noise, sums / self.noise, None, None)
        slopes = self.curve.slopes[point]
        values = self.curve.values[point] + slopes * (position - point)
        if self.row_s:
            values = np.maximum(values, 1e-6 * self.response.mean())
        return values * gain, slopes * (gain / step)

    def misfit(self, values: Array) -> float:
        """Minus the log-likelihood, up to a constant."""
        if self.row_s:
            fired = np.flatnonzero(self.response > 0)
            return float(values.sum() - self.response[fired] @ np.log(values[fired])) * self.row_s
        return float(np.sum((self.response - values) ** 2) / (2 * self.noise))

    def nonlinearity(self, drive: Array, gain: Array | float, norm: float) -> Nonlinearity:
        self.refit(drive, gain, any_knee=True)
        assert self.curve and self.axis is not None  # noqa: PT018
        return Nonlinearity.on(
            self.axis[None] / norm, self.curve.values, drive[None] / norm, self.response
        )


def _climb(
    rows: _Rows, weights: Array, firmness: Array, pull: Array, past: Array | None
) -> tuple[Array, Array, Array]:
    """Maximise the likelihood by Fisher scoring. Gives weights, history and covariance."""
    n, design = len(weights), rows.design
    past = np.empty((0, design.shape[1])) if past is None else past
    both, stiffness = np.append(weights, np.zeros(len(past))), np.eye(n + len(past)) / 9
    stiffness[:n, :n], pull = firmness, np.pad(pull, (0, len(past)))
    # The nonlinearity could undo any change of scale, so the output's variance is held.
    spread = design @ design.T / design.shape[1]
    size, step, before = weights @ spread @ weights, np.zeros(len(both)), None
    for k in range(_MOST_STEPS):
        gain = np.exp(both[n:] @ past) if len(past) else 1.0
        values, slopes = rows.refit(both[:n] @ design, gain, any_knee=k == 0)
        penalty = both @ (stiffness @ both / 2 - pull)
        if before and rows.misfit(values) + penalty > rows.misfit(before[0]) + before[1] + 2:
            both -= (step := step / 2)
            continue
        before = values, penalty
        root = np.sqrt(rows.row_s / values) if rows.row_s else rows.noise**-0.5
        effects = design * (slopes * root)
        effects = np.concatenate([effects, past * (values * root)]) if len(past) else effects
        # Whatever the nonlinearity's own height can absorb says nothing about the weights.
        level = values * root if rows.row_s else np.ones(len(values))
        shared, residual = effects @ level / (level @ level), (rows.response - values) * root
        scale = np.pad(spread @ both[:n], (0, len(past)))
        curvature = effects @ effects.T - np.outer(shared, shared) * (level @ level) + stiffness
        doubt = np.linalg.inv(curvature)
        doubt -= np.outer(along := doubt @ scale, along) / max(scale @ along, 1e-300)
        step = doubt @ (gradient := effects @ residual - stiffness @ both + pull)
        both = both + step
        both[:n] *= np.sqrt(size / max(both[:n] @ spread @ both[:n], 1e-300))
        if step @ gradient < 0.3:
            break
    return both[:n], both[n:], doubt[:n, :n]


def _past(pieces: list[Piece], n_lags: int, n_history: int, rate_hz: float) -> tuple[Array, Array]:
    """Triangular basis functions of the time since a spike, and their sums over past spikes."""
    peaks = np.unique(np.rint(np.geomspace(1, n_history + 1, _N_HISTORY + 1)))
    tents = np.array([np.interp(np.arange(n_lags), peaks, row) for row in np.eye(len(peaks))[:-1]])
    tents[:, 0] = 0
    return tents[:, : n_history + 1], project([(y / rate_hz, y) for _, y in pieces], tents, 0, 1)[0]


def _noise(residual: Array, drive: Array, n_lags: int, response: Array) -> float:
    """The variance of independent noise that would mislead the fit as much as `residual` does."""
    n = fft.next_fast_len(len(drive) + n_lags, real=True)
    powers = [np.abs(fft.rfft(each - each.mean(), n)) ** 2 for each in (residual, drive)]
    own, other = fft.irfft(powers, n)[:, : n_lags + 1] / len(drive)
    taper = np.linspace(2, 0, n_lags + 1)[1:] / max(other[0], 1e-300)
    return float(max(own[0] + max(own[1:] @ (other[1:] * taper), 0), 1e-5 * response.var()))
