"""Each way of estimating a model from pieces of a recording."""

from dataclasses import replace

import numpy as np

from rigctl.analysis.nonlinearity import Nonlinearity
from rigctl.analysis.rates import smooth
from rigctl.core.arrays import Array
from rigctl.errors import InputError, suggest

from . import likelihood
from .gain import gain_kernel
from .mid import informative
from .model import Model, unit_errors, unit_norm
from .moments import Moments, total
from .pieces import Piece, moments, pooling, project, split
from .ridge import ridge_kernel

METHODS = (
    "recommended", "published", "sta", "rco", "ridge", "mid",
    "gain", "stc", "whitened-stc", "mid2",
)  # fmt: skip
RCO_WINDOW_S = 0.02
_N_FOLDS = 8


def estimate(
    pieces: list[Piece],
    *,
    rate_hz: float,
    n_lags: int,
    method: str,
    degree: int | None = None,
    n_history: int = 0,
    penalty: float | None = None,
) -> Model:
    """A model of spikes, from pieces whose response is in Hz."""
    if method not in METHODS:
        raise InputError(f'There is no method "{method}". {suggest(method, METHODS)}')
    if n_lags < 2 and method.startswith("mid"):
        raise InputError(f'The method "{method}" needs at least 2 lags.')
    if (n_history or penalty) and method != "recommended":
        raise InputError('Only the method "recommended" takes a spike-history term or a penalty.')
    if method in ("recommended", "gain"):
        everything = moments(pieces, n_lags)
        prior = likelihood.spike_prior(everything, penalty)
        model = likelihood.fit(
            pieces, everything, prior, rate_hz=rate_hz, spiking=True, n_history=n_history
        )
        if method == "gain":
            return _with_gain(model, pieces, everything, degree)
        if degree is None:
            return model
        return completed(model.kernels, pieces, everything, rate_hz, degree, model.errors)
    if method.startswith("mid"):
        everything = moments(pieces, n_lags, spiking=True)
        kernels, without = informative(pieces, everything, 1 + (method == "mid2"))
    else:
        n = max(1, round(RCO_WINDOW_S * rate_hz))
        source = [(x, smooth(y, n)) for x, y in pieces] if method == "rco" else pieces
        parts = split(source, n_lags, _N_FOLDS)
        folds = [moments(part, n_lags, spiking=method.endswith("stc")) for part in parts]
        everything, kernels = total(folds), _kernels(folds, method)
        others = (folds[:k] + folds[k + 1 :] for k in range(len(folds)))
        usable = [rest for rest in others if sum(fold.sum_y for fold in rest) > 0]
        without = np.array([_kernels(rest, method) for rest in usable] or [kernels * np.nan])
        without *= np.sign(np.sum(without * kernels, axis=-1, keepdims=True))
    # The jackknife, widened as Student's t is for so few folds.
    n = len(without)
    errors = (without - without.mean(axis=0)) * np.sqrt((n - 1) / n) * (1 + 1.7 / max(n - 1, 1))
    return completed(kernels, pieces, everything, rate_hz, degree, errors)


def completed(
    kernels: Array,
    pieces: list[Piece],
    moments: Moments,
    rate_hz: float,
    degree: int | None = None,
    errors: Array | None = None,
) -> Model:
    """The kernels with a ridge nonlinearity, or with a polynomial one of `degree`."""
    kernels, covariance = unit_norm(kernels), moments.covariances()[0]
    n_bins = sum(len(x) for x, _ in pieces)
    pool = min(pooling(kernel, covariance, n_bins) for kernel in kernels)
    outputs, response = project(pieces, kernels, moments.mean(), pool)
    if degree is None:
        nonlinearity = Nonlinearity.ridge(outputs, response)
    else:
        nonlinearity = Nonlinearity.polynomial(outputs, response, degree)
    return Model(kernels, moments.mean(), nonlinearity, rate_hz, errors)


def _with_gain(model: Model, pieces: list[Piece], moments: Moments, degree: int | None) -> Model:
    found = gain_kernel(pieces, model)
    kernel = found.weights @ found.basis
    kernels = np.array([model.kernels[0], kernel * np.sign(kernel[np.abs(kernel).argmax()])])
    assert model.errors is not None
    second = unit_errors(kernel, found.doubts[:, None] * found.basis)[:, None]
    errors = np.concatenate([model.errors * [[1], [0]], second * [[0], [1]]])
    both = completed(kernels, pieces, moments, model.rate_hz, degree, errors)
    return replace(both, gain_evidence=found.evidence)


def _kernels(folds: list[Moments], method: str) -> Array:
    if method == "ridge":
        return unit_norm(ridge_kernel(folds)[None])
    if method.endswith("stc"):
        return total(folds).stc(whiten=method != "stc").filters[:2]
    return unit_norm(total(folds).covariances()[1][None])
