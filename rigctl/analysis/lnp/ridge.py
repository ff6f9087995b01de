"""The regularised kernel: the STA, whitened as far as the data supports."""

import numpy as np

from rigctl.core.arrays import Array

from .moments import Moments, total

_PENALTIES = np.logspace(-5, 3, 25)  # in units of the stimulus variance
_N_WIDTHS = 6


def ridge_kernel(folds: list[Moments]) -> Array:
    """Cross-validation between `folds` picks the penalty, and how smooth the kernel is."""
    everything = total(folds)
    prior, cross = everything.covariances()
    if len(folds) < 2:
        return cross
    splits = [
        (total(folds[:k] + folds[k + 1 :]).covariances(), fold.covariances(), fold.n)
        for k, fold in enumerate(folds)
    ]
    penalties = np.trace(prior) / len(prior) * _PENALTIES
    bases = [_smooth_basis(len(prior), w) for w in np.geomspace(0.4, len(prior) / 8, _N_WIDTHS)]
    errors = np.zeros((len(bases), len(penalties)))
    for error, basis in zip(errors, bases, strict=True):
        for training, (test_prior, test_cross), n in splits:
            kernels = _path(*training, basis, penalties)[0]
            error += n * np.sum(kernels * (kernels @ test_prior - 2 * test_cross), axis=1)
    paths, freedom = zip(*(_path(prior, cross, basis, penalties) for basis in bases), strict=True)
    # Many candidates predict almost equally well. Among those, prefer fewer degrees of freedom.
    unexplained = everything.sum_yy - everything.sum_y**2 / everything.n + errors.min()
    errors += np.array(freedom) * max(unexplained, 0) / everything.n
    kernel: Array = np.concatenate(paths)[errors.argmin()]
    return kernel


def _smooth_basis(n_lags: int, width: float) -> Array:
    """Cosines, scaled so that ridge on them expects a kernel that is smooth over `width` bins."""
    frequencies = np.pi * np.arange(n_lags) / n_lags
    scales = np.exp(-((frequencies * width) ** 2) / 4)
    kept = scales > 0.01
    cosines = np.cos(np.outer(np.arange(n_lags) + 0.5, frequencies[kept]))
    basis: Array = cosines / np.linalg.norm(cosines, axis=0) * scales[kept]
    return basis


def _path(prior: Array, cross: Array, basis: Array, penalties: Array) -> tuple[Array, Array]:
    """The kernel at each penalty, and its effective degrees of freedom."""
    values, vectors = np.linalg.eigh(basis.T @ prior @ basis)
    vectors, gains = basis @ vectors, 1 / (np.maximum(values, 0) + penalties[:, None])
    return (cross @ vectors * gains) @ vectors.T, gains @ values
