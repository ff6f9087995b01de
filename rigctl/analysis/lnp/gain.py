"""A second kernel for the recommended model: the one that sets the gain of the first."""

import numpy as np

from .model import Model
from .pieces import Piece, moments
from .prior import Prior, tune

REAL_GAIN = 4  # log odds


def gain_kernel(pieces: list[Piece], model: Model) -> Prior:
    """The posterior of the kernel, and the log odds that there is one.

    If the first output's gain varies, the residual times that output follows the gain. Its kernel
    is then a linear problem, with the first one's prior. STC needs far more data to find it.
    """
    history, fitted = model.kernels.shape[1] - 1, model.nonlinearity
    axis, rate, visits = fitted.axes[0], fitted.values, fitted.visits
    variance = np.maximum(rate, 0.2 * np.average(rate, weights=visits))
    slope = np.gradient(rate)
    information = visits * slope**2 / variance + 1e-300
    # Centred, because the first kernel has already taken up whatever shifts the output.
    weight = slope * (axis - np.average(axis, weights=information)) / variance
    products = []
    for x, y in pieces:
        output = np.convolve(x - model.stimulus_mean, model.kernels[0], "valid")
        residual = y[history:] - np.interp(output, axis, rate)
        products.append((x, np.pad(residual * np.interp(output, axis, weight), (history, 0))))
    sums = moments(products, history + 1)
    return tune(sums, max(sums.variance(), 1e-300))
