"""One unit's LNP model in one noise, kept up to date in bounded time and memory.

Each state is frozen, so a trial that turns out bad is undone by going back to the one before.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from rigctl.analysis.lnp import HeldOut, Model, Repeats, likelihood, peak_lag_s
from rigctl.analysis.lnp.methods import completed
from rigctl.analysis.lnp.moments import Moments
from rigctl.analysis.lnp.pieces import Piece
from rigctl.core.arrays import Array
from rigctl.model.settings.neurons import LnpSettings

Found = tuple[dict[str, Any], dict[str, Array]]

# The likelihood needs the data whole, so it takes the latest pieces; the rest count by moments.
_RECENT_PIECES, _KEPT_PIECES = 120, 1200
_MIN_SPIKES = 20
_MIN_EVIDENCE = 8  # log odds
_KEPT_MODELS, _LATEST_MODELS = 16, 11


@dataclass(frozen=True)
class Fit:
    """The fitting data, and the models that follow from it."""

    settings: LnpSettings
    bin_hz: float
    spiking: bool
    optional: bool
    """Whether it has a model only if the stimulus clearly drives it."""
    pieces: tuple[Piece, ...] = ()
    moments: Moments | None = None
    older: Moments | None = None
    opens: tuple[bool, ...] = ()
    """Whether each piece is the first of an unbroken stretch."""

    @property
    def n_lags(self) -> int:
        return max(2, round(self.settings.kernel_s * self.bin_hz))

    @property
    def seconds(self) -> float:
        return self.moments.n / self.bin_hz if self.moments else 0

    def extended(self, piece: Piece, *, opens: bool) -> Fit:
        moments, older = Moments.of(*piece, self.n_lags, spiking=self.spiking), self.older
        if len(self.pieces) >= _RECENT_PIECES:
            leaving = Moments.of(*self.pieces[-_RECENT_PIECES], self.n_lags, spiking=False)
            older = older + leaving if older else leaving
        moments = self.moments + moments if self.moments else moments
        pieces = (*self.pieces[1 - _KEPT_PIECES :], piece)
        flags = (*self.opens[1 - _KEPT_PIECES :], opens)
        return replace(self, pieces=pieces, moments=moments, older=older, opens=flags)

    def stretches(self) -> list[Piece]:
        """The pieces, joined again."""
        parts: list[list[Array]] = []
        for piece, opens in zip(self.pieces, self.opens, strict=True):
            if opens or not parts:
                parts.append([np.array(piece)])
            else:
                parts[-1].append(np.array(piece)[:, self.n_lags - 1 :])
        return [(x, y) for x, y in map(np.hstack, parts)]

    @cached_property
    def model(self) -> Model | None:
        """None while there is too little to fit."""
        moments, recent = self.moments, list(self.pieces[-_RECENT_PIECES:])
        varied = (any(np.ptp(p[k][self.n_lags - 1 :]) for p in recent) for k in (0, 1))
        if not moments or not all(varied):
            return None
        if self.spiking and self._n_spikes(recent) < _MIN_SPIKES:
            return None
        if self.spiking:
            prior = likelihood.spike_prior(moments)
        else:
            prior = likelihood.graded_prior(moments, recent)
        if self.optional and prior.evidence < _MIN_EVIDENCE:
            return None
        if self.settings.method == "published":
            return completed(moments.covariances()[1][None], recent, moments, self.bin_hz)
        n_history = min(round(self.settings.history_s * self.bin_hz), self.n_lags - 1)
        return likelihood.fit(
            recent,
            moments,
            prior,
            rate_hz=self.bin_hz,
            spiking=self.spiking,
            older=self.older,
            n_history=n_history * self.spiking,
        )

    @cached_property
    def described(self) -> tuple[dict[str, Model], Found] | None:
        if not (moments := self.moments) or not (model := self.model):
            return None
        (prior, cross), recent = moments.covariances(), list(self.pieces[-_RECENT_PIECES:])
        sta, models = moments.sta() if self.spiking else cross, {"1d": model}
        summary: dict[str, Any] = {
            "method": self.settings.method,
            "fit_s": self.seconds,
            "stimulus_mean": model.stimulus_mean,
            "stimulus_sd": np.sqrt(prior[0, 0]),
            "sta_peak_lag_s": peak_lag_s(sta, self.bin_hz),
            "kernel_peak_lag_s": peak_lag_s(model.kernels[0], self.bin_hz),
        }
        arrays = {"lags_s": np.arange(len(sta)) / self.bin_hz, "sta": sta}
        arrays["sta_negative_lags"] = _negative_lags(recent, len(sta) // 4 + 1, self.spiking)
        arrays["kernel_band"] = model.band()[:, 0]
        if model.history:
            arrays["history"] = model.history.kernel
        if self.spiking:
            stc = moments.stc(whiten=self.settings.whiten_stc)
            models["2d"] = completed(stc.filters[:2], recent, moments, self.bin_hz)
            summary["n_spikes"] = round(moments.sum_y / self.bin_hz)
            summary["mean_rate_hz"] = moments.sum_y / moments.n
            arrays["stc_eigenvalues"] = stc.eigenvalues
        for name, each in models.items():
            arrays[f"kernels_{name}"] = each.kernels
            arrays[f"nonlinearity_{name}"] = each.nonlinearity.masked()
            arrays[f"nonlinearity_axes_{name}"] = each.nonlinearity.axes
        return models, (summary, arrays)

    def _n_spikes(self, pieces: list[Piece]) -> float:
        return float(sum(y[self.n_lags - 1 :].sum() for _, y in pieces) / self.bin_hz)


@dataclass(frozen=True)
class Identification:
    """The fit, the models that it has given so far, and the held-out data that scores them."""

    fit: Fit
    tests: dict[str, Repeats] = field(default_factory=dict)
    earlier: tuple[tuple[float, Model], ...] = ()

    def tested(self, key: str, repeat: Repeats) -> Identification:
        repeats = self.tests[key] + repeat if key in self.tests else repeat
        return replace(self, tests=self.tests | {key: repeats})

    def marked(self) -> Identification:
        """With the present model as a point of the convergence curve."""
        if not self.fit.model or (self.earlier and self.earlier[-1][0] == self.fit.seconds):
            return self
        earlier = [*self.earlier, (self.fit.seconds, self.fit.model)]
        if len(earlier) > _KEPT_MODELS:
            logs = np.log([seconds for seconds, _ in earlier[: 1 - _LATEST_MODELS]])
            del earlier[1 + np.argmin(logs[2:] - logs[:-2])]
        return replace(self, earlier=tuple(earlier))

    @cached_property
    def found(self) -> Found | None:
        """The figures and curves of the model."""
        if not self.fit.described:
            return None
        models, (summary, arrays) = self.fit.described
        summary, arrays = summary | {"heldout_correlation": None}, dict(arrays)
        if not self.tests:
            return summary, arrays
        window = max(1, round(self.fit.settings.psth_window_s * self.fit.bin_hz))
        held = HeldOut(list(self.tests.values()), window, self.fit.n_lags - 1)
        arrays |= {"heldout_stimulus": held.stimulus, "heldout_observed": held.observed}
        summary |= {
            "heldout_s": len(held.observed) / self.fit.bin_hz,
            "heldout_repeats": held.n_repeats,
            "heldout_sd": held.observed.std(),
            "noise_floor": held.noise_floor,
        }
        for name, model in models.items():
            arrays[f"heldout_predicted_{name}"] = held.predicted(model.predict, smoothed=False)
            score, suffix = held.score(held.predicted(model.predict)), "" if name == "1d" else "_2d"
            summary[f"heldout_correlation{suffix}"] = score.correlation
            summary[f"heldout_rmse{suffix}"] = score.rmse
        # Every earlier model is scored on today's repeats, so only the fit differs between them.
        summary["convergence"] = {
            "fit_s": [seconds for seconds, _ in self.earlier],
            "rmse": [held.score(held.predicted(model.predict)).rmse for _, model in self.earlier],
        }
        return summary, arrays


def _negative_lags(pieces: list[Piece], n: int, spiking: bool) -> Array:
    """The stimulus 0 to n - 1 bins after a spike. A peak here means that the timing is off."""
    sums, weight = np.zeros(n), 0.0
    for stimulus, response in pieces:
        early = response[: len(response) - n + 1]
        sums += np.correlate(stimulus - stimulus.mean(), early - early.mean())
        weight += early.sum() if spiking else len(early)
    return sums / max(weight, 1e-12)
