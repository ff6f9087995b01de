"""Array types, and the checks that public functions make on their arguments."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rigctl.errors import InputError

Array = NDArray[Any]


def finite(name: str, values: ArrayLike, ndim: int = 1) -> Array:
    array = np.asarray(values, dtype=np.float64)
    if array.ndim != ndim:
        raise InputError(f"{name} must have {ndim} dimension(s), but has shape {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity. Analyse each unbroken stretch alone.")
    return array


def positive(name: str, value: float) -> None:
    if not 0 < value < np.inf:
        raise InputError(f"{name} must be a positive number, not {value}.")


def block_means(values: Array, size: int) -> Array:
    """Means of consecutive blocks of `size` rows; a partial last block is left out."""
    n = len(values) // size
    means: Array = values[: n * size].reshape(n, size, *values.shape[1:]).mean(axis=1)
    return means


def padded(values: Array, n: int) -> Array:
    """Cut to length `n`, or filled up with zeros."""
    return np.pad(values[:n], (0, max(n - len(values), 0)))


def robust_sd(values: Array) -> float:
    """The SD of the Gaussian bulk, unmoved by spikes or steps."""
    return float(np.median(np.abs(values - np.median(values))) / 0.6745)


def pearson(a: Array, b: Array) -> float:
    """The correlation, or NaN where either side is constant."""
    a, b = a - a.mean(), b - b.mean()
    scale = np.sqrt((a @ a) * (b @ b))
    return float(a @ b / scale) if scale > 0 else np.nan


def envelope(values: Array, rate_hz: float, points: int = 2500) -> tuple[Array, Array]:
    """Times and values that draw like the whole trace, spikes included."""
    size = len(values) // points
    if size < 3:
        return np.arange(len(values)) / rate_hz, values
    blocks = values[: len(values) // size * size].reshape(-1, size)
    times = (np.arange(len(blocks)) + 0.5) * size / rate_hz
    return times.repeat(2), np.column_stack([blocks.min(axis=1), blocks.max(axis=1)]).ravel()


def whole(name: str, value: object, least: int = 1, most: float = float("inf")) -> int:
    if not (isinstance(value, Real) and least <= float(value) <= most and value % 1 == 0):
        span = f"from {least} to {most}" if most < float("inf") else f"of {least} or more"
        raise InputError(f"{name} must be a whole number {span}, not {value}.")
    return int(float(value))
