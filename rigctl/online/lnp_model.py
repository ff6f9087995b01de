"""One unit's LNP model, kept up to date in bounded time and memory."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rigctl.analysis import lnp
from rigctl.analysis.arrays import Array
from rigctl.analysis.moments import Moments, total
from rigctl.analysis.rates import smooth
from rigctl.model.settings.neurons import LnpSettings

# Kernels use all the data. Nonlinearities need it whole, so they use the latest pieces only.
_RECENT_PIECES = 300
_MIN_SPIKES = 20


@dataclass
class Evidence:
    """What spans have contributed. Pieces are (stimulus, response), with the lags' history."""

    folds: dict[int, Moments] = field(default_factory=dict)
    recent: deque[tuple[Array, Array]] = field(default_factory=deque)
    tests: dict[str, "Repeats"] = field(default_factory=dict)

    def add_fit(self, fold: int, moments: Moments, *pieces: tuple[Array, Array]) -> None:
        self.folds[fold] = self.folds[fold] + moments if fold in self.folds else moments
        self.recent.extend(pieces)
        while len(self.recent) > _RECENT_PIECES:
            self.recent.popleft()

    def merged(self, other: "Evidence") -> "Evidence":
        both = Evidence(dict(self.folds), self.recent + other.recent, dict(self.tests))
        for fold, moments in other.folds.items():
            both.add_fit(fold, moments)
        for key, repeats in other.tests.items():
            both.tests[key] = both.tests[key] + repeats if key in both.tests else repeats
        return both


@dataclass(frozen=True)
class Repeats:
    """Sums over repeats of one stimulus. Odd and even repeats stay apart, to measure the noise."""

    n: int
    stimulus: Array
    halves: Array

    def __add__(self, other: "Repeats") -> "Repeats":
        size = min(len(self.stimulus), len(other.stimulus))
        halves = np.roll(other.halves[:, :size], self.n, axis=0) + self.halves[:, :size]
        return Repeats(self.n + other.n, self.stimulus[:size] + other.stimulus[:size], halves)

    def noise(self) -> Array:
        """As noisy as the mean response, but free of signal."""
        first, second = (self.n + 1) // 2, self.n // 2
        if not second:
            return np.full(len(self.stimulus), np.nan)
        difference: Array = self.halves[0] / first - self.halves[1] / second
        return difference * float(np.sqrt(first * second)) / self.n


def summarise(
    evidence: Evidence, settings: LnpSettings, bin_hz: float, spiking: bool
) -> tuple[dict[str, Any], dict[str, Array]] | None:
    """The figures and curves of the model, or None while there is too little to fit."""
    folds = [evidence.folds[fold] for fold in sorted(evidence.folds)]
    if not folds:
        return None
    everything, pieces = total(folds), list(evidence.recent)
    n_spikes = round(everything.sum_y / bin_hz)
    prior, cross = everything.covariances()
    if (spiking and n_spikes < _MIN_SPIKES) or not cross.any() or np.ptp(pieces[-1][0]) == 0:
        return None
    sta = everything.sta() if spiking else cross
    models = {"1d": lnp.from_moments(folds, pieces, settings.method)}
    summary: dict[str, Any] = {
        "method": settings.method,
        "fit_s": everything.n / bin_hz,
        "stimulus_mean": models["1d"].stimulus_mean,
        "stimulus_sd": np.sqrt(prior[0, 0]),
        "sta_peak_lag_s": lnp.peak_lag_s(sta, bin_hz),
        "kernel_peak_lag_s": lnp.peak_lag_s(models["1d"].kernels[0], bin_hz),
    }
    arrays = {"lags_s": np.arange(len(sta)) / bin_hz, "sta": sta}
    arrays["sta_negative_lags"] = _negative_lags(pieces, len(sta) // 4 + 1, spiking)
    if spiking:
        models["2d"] = lnp.from_moments(folds, pieces, "stc")
        summary |= {"n_spikes": n_spikes, "mean_rate_hz": everything.sum_y / everything.n}
        arrays["stc_eigenvalues"] = everything.stc().eigenvalues
    for name, model in models.items():
        arrays[f"kernels_{name}"] = model.kernels
        arrays[f"nonlinearity_{name}"] = model.nonlinearity.masked()
        arrays[f"nonlinearity_axes_{name}"] = model.nonlinearity.axes
    summary["heldout_correlation"] = None
    if evidence.tests:
        _score(list(evidence.tests.values()), models, settings, bin_hz, summary, arrays)
    return summary, arrays


def _score(
    tests: list[Repeats],
    models: dict[str, lnp.Model],
    settings: LnpSettings,
    bin_hz: float,
    summary: dict[str, Any],
    arrays: dict[str, Array],
) -> None:
    skip = models["1d"].kernels.shape[1] - 1
    window = max(1, round(settings.psth_window_s * bin_hz))
    observed = np.concatenate([test.halves.sum(axis=0)[skip:] / test.n for test in tests])
    noise = np.concatenate([test.noise()[skip:] for test in tests])
    arrays["heldout_stimulus"] = np.concatenate([test.stimulus[skip:] / test.n for test in tests])
    arrays["heldout_observed"] = smooth(observed, window)
    summary["heldout_s"] = len(observed) / bin_hz
    summary["heldout_repeats"] = max(test.n for test in tests)
    for name, model in models.items():
        predicted = np.concatenate([model.predict(t.stimulus / t.n)[skip:] for t in tests])
        score = lnp.score(predicted, observed, noise, n_smooth=window)
        suffix = "" if name == "1d" else "_2d"
        summary[f"heldout_correlation{suffix}"] = score.correlation
        summary[f"heldout_rmse{suffix}"] = score.rmse
        summary["noise_floor"] = score.noise_floor
        arrays[f"heldout_predicted_{name}"] = predicted


def _negative_lags(pieces: list[tuple[Array, Array]], n: int, spiking: bool) -> Array:
    """The stimulus 0 to n - 1 bins after a spike. A peak here means that the timing is off."""
    sums, weight = np.zeros(n), 0.0
    for stimulus, response in pieces:
        early = response[: len(response) - n + 1]
        sums += np.correlate(stimulus - stimulus.mean(), early - early.mean())
        weight += early.sum() if spiking else len(early)
    return sums / max(weight, 1e-12)
