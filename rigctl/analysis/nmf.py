"""Denoising by non-negative matrix factorisation, as for the CRA data of Samoilova et al."""

import warnings
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from rigctl.core.arrays import Array, finite, positive
from rigctl.errors import InputError

_MOST_SAMPLES = 4000  # from which the spatial factors are learnt


def denoise(
    dff: ArrayLike,
    times_s: ArrayLike,
    conditions: Sequence[str],
    *,
    n_factors: int = 300,
    keep: float = 0.5,
    negatives: Literal["offset", "clip"] = "offset",
    train: ArrayLike | None = None,
) -> Array:
    """Rebuild dF/F from the non-negative factors that best tell the conditions apart.

    Parameters
    ----------
    dff : array of (trial, roi or pixel, time)
    times_s : array
        Each frame's time, in seconds from the first inhalation with odor.
    conditions : sequence of str
        Each trial's condition.
    n_factors : int
        How many to fit. There are at most half as many as ROIs, or they would only copy them.
    keep : float
        The share of the factors to keep.
    negatives : {"offset", "clip"}
        NMF takes no negative values, so they are lifted by an offset, or clipped.
    train : bool array, optional
        The trials that it may learn from. Choosing factors uses the conditions, so mark these if
        you decode afterwards.

    Returns
    -------
    numpy.ndarray
        Shaped like `dff`.
    """
    from sklearn.decomposition import NMF
    from sklearn.exceptions import ConvergenceWarning

    data, before = finite("dff", dff, 3), finite("times_s", times_s) < 0
    labels = np.asarray(conditions)
    train = np.ones(len(data), bool) if train is None else np.asarray(train, bool)
    positive("n_factors", n_factors)
    if not len(data) == len(labels) == len(train) or len(before) != data.shape[2]:
        raise InputError(
            f"dff is {data.shape}: give a condition for each trial, and all its times."
        )
    if negatives not in ("offset", "clip") or not 0 < keep <= 1 or before.all() or not before.any():
        raise InputError('negatives is "offset" or "clip", keep a share, and times_s must span 0.')
    names, which = np.unique(labels[train], return_inverse=True)
    if not 1 < len(names) < train.sum():
        raise InputError("NMF denoising needs two conditions or more, and repeated trials.")

    data = (data - data[..., before].mean(axis=2, keepdims=True)).astype(np.float32)
    floor = np.quantile(data[train][..., before], 0.001) if negatives == "offset" else 0
    lifted = np.maximum(data - np.float32(floor), 0).transpose(0, 2, 1)
    samples = lifted[train][:, ~before].reshape(-1, data.shape[1])
    samples = samples[np.random.default_rng(0).permutation(len(samples))[:_MOST_SAMPLES]]
    n_factors = max(1, min(n_factors, data.shape[1] // 2, len(samples)))
    model = NMF(n_factors, init="nndsvda", max_iter=60, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the last digits are only noise
        model.fit(samples).set_params(max_iter=15)
        courses = model.transform(lifted.reshape(-1, data.shape[1])).reshape(*lifted.shape[:2], -1)
    courses -= courses[:, before].mean(axis=1, keepdims=True)

    evoked = courses[train][:, ~before].mean(axis=1)
    means = np.array([evoked[which == k].mean(axis=0) for k in range(len(names))])
    ratio = means.var(axis=0) / np.maximum((evoked - means[which]).var(axis=0), 1e-30)
    kept = np.argsort(-ratio)[: max(1, round(keep * n_factors))]
    denoised: Array = (courses[..., kept] @ model.components_[kept]).transpose(0, 2, 1)
    return denoised
