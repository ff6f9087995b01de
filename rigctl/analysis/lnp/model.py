"""A fitted model, and what can be read from its kernels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rigctl.analysis.nonlinearity import Nonlinearity
from rigctl.analysis.rates import bin_spikes
from rigctl.core.arrays import Array, finite
from rigctl.errors import InputError


@dataclass(frozen=True)
class History:
    """Each spike multiplies the rate by exp(`kernel`), from the next bin on."""

    kernel: Array
    nonlinearity: Nonlinearity
    """The rate long after any spike."""


@dataclass(frozen=True)
class Model:
    """Unit-norm kernels of shape (n, n_lags), followed by a static nonlinearity."""

    kernels: Array
    stimulus_mean: float
    nonlinearity: Nonlinearity
    rate_hz: float
    errors: Array | None = None
    """(k, n, n_lags): deviations of the kernels, whose outer products sum to their covariance."""
    history: History | None = None
    gain_evidence: float | None = None
    """The log odds that the second kernel of the method "gain" is real."""

    def outputs(self, stimulus: ArrayLike) -> Array:
        """Of each kernel, taking the stimulus to sit at its mean beforehand."""
        return filtered(finite("stimulus", stimulus) - self.stimulus_mean, self.kernels)

    def predict(self, stimulus: ArrayLike, spike_times_s: ArrayLike | None = None) -> Array:
        """Predict the response to each sample of a stimulus.

        Parameters
        ----------
        stimulus : array
            At the rate, and in the unit, that the model was fitted on.
        spike_times_s : array, optional
            For a model with a history term: gives the rate after these spikes, and not its mean.
        """
        outputs = self.outputs(stimulus)
        if spike_times_s is None or self.history is None:
            return self.nonlinearity(outputs)
        times_s = finite("spike_times_s", spike_times_s)
        counts = bin_spikes(times_s, rate_hz=self.rate_hz, n_bins=outputs.shape[1])
        after = filtered(counts, self.history.kernel[None])[0]
        return np.asarray(self.history.nonlinearity(outputs) * np.exp(after))

    def __repr__(self) -> str:
        n_kernels, n_lags = self.kernels.shape
        return f"<LNP model: {n_kernels} x {n_lags} lags at {self.rate_hz:g} Hz>"

    def band(self) -> Array:
        """The lower and upper kernels of a pointwise 95% confidence band."""
        return _band(self.kernels, self.errors)

    def spectra(self) -> tuple[Array, Array, Array]:
        """Frequencies in Hz, each kernel's gain at them, and its 95% band."""
        n = 16 * self.kernels.shape[1]
        spectra = np.fft.rfft(self.kernels, n)
        gains, phases = np.abs(spectra), np.exp(-1j * np.angle(spectra))
        errors = None if self.errors is None else (np.fft.rfft(self.errors, n) * phases).real
        return np.fft.rfftfreq(n, 1 / self.rate_hz), gains, np.maximum(_band(gains, errors), 0)

    def passbands_hz(self) -> Array:
        """Each kernel's -3 dB points about its peak gain. A low-pass has 0 as its lower one."""
        frequencies, gains, _ = self.spectra()
        bands = []
        for gain in gains:
            edges = np.flatnonzero(np.diff(gain >= gain.max() / 2**0.5, prepend=0, append=0))
            k = np.searchsorted(edges, gain.argmax(), side="right")
            bands.append(frequencies[[edges[k - 1], edges[k] - 1]])
        return np.array(bands)


def filtered(signal: Array, kernels: Array) -> Array:
    if not len(signal):
        raise InputError("The stimulus is empty.")
    return np.array([np.convolve(signal, kernel)[: len(signal)] for kernel in kernels])


def unit_norm(kernels: Array) -> Array:
    return np.asarray(kernels / np.maximum(np.linalg.norm(kernels, axis=-1, keepdims=True), 1e-300))


def unit_errors(kernel: Array, errors: Array) -> Array:
    """Deviations (k, n_lags) of a kernel, as they are once it is scaled to unit norm."""
    direction = unit_norm(kernel)
    across = errors - np.outer(errors @ direction, direction)
    return np.asarray(across / max(float(np.linalg.norm(kernel)), 1e-300))


def peak_lag_s(kernel: Array, rate_hz: float) -> float:
    """Where the kernel is largest in magnitude, refined between samples by a parabola."""
    size = np.abs(kernel)
    peak, offset = int(size.argmax()), 0.0
    if 0 < peak < len(size) - 1:
        before, top, after = size[peak - 1 : peak + 2]
        offset = float((before - after) / (2 * (before - 2 * top + after)))
    return (peak + offset) / rate_hz


def _band(values: Array, errors: Array | None) -> Array:
    reach = np.nan if errors is None else 1.96 * np.sqrt(np.sum(errors**2, axis=0))
    return np.array([values - reach, values + reach])
