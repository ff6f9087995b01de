"""Gathers aligned trials by condition, and finds each condition's latencies and primacy set."""

from collections import defaultdict, deque
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from rigctl.analysis import glomeruli, nmf
from rigctl.core.arrays import Array
from rigctl.errors import InputError
from rigctl.model.results import plain
from rigctl.model.settings.bulb import GlomeruliSettings

Found = tuple[dict[str, Any], Array]
"""A condition's results, and its mean dF/F less the blanks."""

_BLANKS, _RESTS = 16, 12  # the latest, which a condition is set against
_BLANKS_FOR_ONE, _RESTS_FOR_ONE = 4, 4


class Conditions:
    """During a run, a condition is worked out with what was known at its own latest trial."""

    def __init__(self, settings: GlomeruliSettings, times_s: Array) -> None:
        self._settings, self._times_s = settings, times_s
        self._before = int(np.sum(times_s < 0))
        self._epochs: dict[str, list[Array]] = defaultdict(list)
        self.blanks: list[Array] = []
        self._recent: deque[tuple[str, Array]] = deque(maxlen=_RESTS)
        self._found: dict[str, Callable[[], Found]] = {}
        self.notice: str | None = None

    def add(self, condition: str, epoch: Array, *, blank: bool) -> Array:
        """Add a trial, and give its own latencies."""
        rests = [rest for _, rest in self._recent][-_RESTS_FOR_ONE:]
        alone = self._estimate([epoch], self.blanks[-_BLANKS_FOR_ONE:], rests).latency_s
        if blank:
            self.blanks.append(epoch)
        else:
            self._epochs[condition].append(epoch)
            self._recent.append((condition, epoch[:, : self._before]))
        if not blank:
            stale = [condition]
        elif len(self.blanks) == 1:  # every condition so far was analysed without a blank
            stale = list(self._epochs)
        else:
            stale = []
        for name in stale:
            self._found[name] = cache(partial(self._summary, *self._inputs(name)))
        return alone

    def preview(self, condition: str, epoch: Array) -> Found:
        """The result with one more trial, whose frames may stop short of the others'."""
        epochs, blanks, rests = self._inputs(condition)
        return self._summary([*epochs, epoch], blanks, rests)

    def results(self, *, final: bool) -> dict[str, Found]:
        if not final:
            return {name: found() for name, found in self._found.items()}
        inputs = {name: self._inputs(name) for name in self._epochs}
        if self._settings.denoise == "nmf":
            inputs = self._denoised() or inputs
        centre = None
        if inputs and self._settings.centring != "none":
            means = [_mean(epochs) - _mean(blanks) for epochs, blanks, _ in inputs.values()]
            centre = glomeruli.centre_of(means, self._settings.centring)
        return {name: self._summary(*given, centre) for name, given in inputs.items()}

    def _inputs(self, condition: str) -> tuple[list[Array], list[Array], list[Array]]:
        rests = [rest for name, rest in self._recent if name != condition]
        return list(self._epochs.get(condition, ())), self.blanks[-_BLANKS:], rests

    def _denoised(self) -> dict[str, tuple[list[Array], list[Array], list[Array]]]:
        names = np.array([name for name, epochs in self._epochs.items() for _ in epochs] or [""])
        trials = [epoch for epochs in self._epochs.values() for epoch in epochs] + self.blanks
        labels = [*names, *[""] * len(self.blanks)]
        try:
            clean = nmf.denoise(trials, self._times_s, labels, n_factors=self._settings.nmf_factors)
        except InputError as error:
            self.notice = f"The traces were not denoised. {error}" if self._epochs else None
            return {}
        odors, blanks = clean[: len(names)], list(clean[len(names) :][-_BLANKS:])
        if self._settings.method == "cra":
            # Its blanks only set the boundary. NMF shrinks their noise, but adds errors of its own.
            blanks = self.blanks[-_BLANKS:]
        return {name: (list(odors[names == name]), blanks, []) for name in self._epochs}

    def _estimate(
        self, epochs: list[Array], blanks: list[Array], rests: list[Array], centre: Any = None
    ) -> glomeruli.Estimate:
        settings, n = self._settings, epochs[-1].shape[1]
        return glomeruli.estimate(
            np.array([epoch[:, :n] for epoch in epochs], np.float64),
            self._times_s[:n],
            blanks=np.array([blank[:, :n] for blank in blanks], np.float64),
            rests=np.array(rests, np.float64),
            method=settings.method,
            window_s=settings.window_s,
            false_positive_rate=settings.false_positive_rate,
            primacy_size=settings.primacy_size,
            interpolate=settings.interpolate,
            centre=centre,
        )

    def _summary(
        self, epochs: list[Array], blanks: list[Array], rests: list[Array], centre: Any = None
    ) -> Found:
        found, times = self._estimate(epochs, blanks, rests, centre), self._times_s
        last = np.pad(epochs[-1], ((0, 0), (0, len(times) - epochs[-1].shape[1])), "edge")
        dff = _mean([*epochs[:-1], last]) - _mean(blanks)
        responded = found.latency_s[np.isfinite(found.latency_s)]
        summary = {
            "n_trials": len(epochs),
            "n_responders": len(responded),
            "median_latency_s": np.median(responded) if len(responded) else None,
            "primacy_set": found.primacy_set,
            "primacy_confidence": found.primacy_confidence,
            "blank_false_positive_rate": found.blank_false_positive_rate,
            "latency_s": found.latency_s,
            "latency_low_s": found.low_s,
            "latency_high_s": found.high_s,
            "primacy_probability": found.primacy_probability,
            "rank": glomeruli.ranks(found.latency_s),
            "peak_dff": dff[:, (times >= 0) & (times <= self._settings.window_s)].max(axis=1),
        }
        return plain(summary), dff


def _mean(epochs: list[Array]) -> Any:
    return np.mean(epochs, axis=0) if epochs else 0
