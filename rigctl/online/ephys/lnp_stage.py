"""Gathers stimulus and response over the spans that a protocol marked for the LNP model."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np

from rigctl.analysis.lnp import Repeats
from rigctl.analysis.rates import bin_spikes
from rigctl.core.arrays import Array, block_means
from rigctl.model.events import Span
from rigctl.model.results import Results, plain
from rigctl.model.settings.neurons import LnpSettings
from rigctl.model.units import noise_of
from rigctl.online.segment_reader import SegmentReader, Signal, Times
from rigctl.storage.evidence import pack_pieces, pack_repeats

from .lnp_model import Fit, Identification

_PIECE_BINS = 1000


@dataclass(frozen=True)
class ResponseSignal:
    """`bins(start_s, rate_hz, n)` gives the response in n bins, or None before it has arrived."""

    spiking: bool
    bins: Callable[[float, float, int], Array | None]
    early: "Callable[[], ResponseSignal | None]" = lambda: None
    """A provisional response that reaches further, if there is one."""


def spike_response(
    times: Times, so_far: Callable[[], Times | None] = lambda: None
) -> ResponseSignal:
    def bins(start_s: float, rate_hz: float, n: int) -> Array | None:
        if times.until_s < start_s + n / rate_hz:
            return None
        found = times.between(start_s - 1 / rate_hz, start_s + n / rate_hz)
        return bin_spikes(found - start_s, rate_hz=rate_hz, n_bins=n) * rate_hz

    return ResponseSignal(True, bins, lambda: spike_response(more) if (more := so_far()) else None)


def graded_response(signal: Signal) -> ResponseSignal:
    def bins(start_s: float, rate_hz: float, n: int) -> Array | None:
        stream = signal.stream
        first = max(stream.index_at(start_s), 0)
        last = stream.index_at(start_s + n / rate_hz) + 1
        if len(signal) < last and not signal.reader.ended:
            return None
        values = signal.read(first, last)
        if not len(values):
            return np.full(n, np.nan)
        size = max(1, int(signal.rate_hz / rate_hz + 1e-6))
        values = block_means(values, min(size, len(values)))
        times = stream.time_of(first) + (np.arange(len(values)) + 0.5) * size / signal.rate_hz
        centres = start_s + (np.arange(n) + 0.5) / rate_hz
        slack = size / signal.rate_hz
        binned = np.interp(centres, times, values)
        return np.where(
            (centres > times[0] - slack) & (centres < times[-1] + slack), binned, np.nan
        )

    return ResponseSignal(False, bins)


class _Gathered(Enum):
    A_PIECE = auto()
    ALL = auto()
    NOT_YET = auto()  # the piece has not been recorded


class LnpStage:
    """One unit. A trial's evidence shows at once, but is kept only if the trial completes."""

    def __init__(self, settings: LnpSettings, *, optional: bool) -> None:
        self._settings, self._optional = settings, optional
        self._kept: dict[str, Identification] = {}
        self._pending: dict[str, Identification] = {}
        self._preview: dict[str, Identification] = {}
        self._offered, self._n_previews = False, 0

    def begin(self, reader: SegmentReader, stimulus: Signal, response: ResponseSignal) -> None:
        self._reader, self._stimulus, self._response = reader, stimulus, response
        self._factor = max(1, round(stimulus.rate_hz * self._settings.bin_s))
        self._bin_hz = stimulus.rate_hz / self._factor
        self._empty = Fit(self._settings, self._bin_hz, response.spiking, self._optional)
        self._span = self._bin = self._trial = 0
        self._joins = -1, 0  # the span and bin of the piece that would continue the last
        self._test: list[tuple[Array, Array]] = []

    @property
    def trials_taken(self) -> int:
        return self._trial

    @property
    def news(self) -> int:
        return self._trial + self._span + self._n_previews

    def advance(self) -> bool:
        log = self._reader.log
        span = log.spans[self._span] if self._span < len(log.spans) else None
        record = log.trials[self._trial] if self._trial < len(log.trials) else None
        if record and (span is None or (span.trial is not None and span.trial > record.index)):
            self._trial += 1
            self._settle(keep=record.status == "completed")
            return True
        if span is None:
            return False
        self._offered = True
        cut_short = record and record.index == span.trial and record.status != "completed"
        gathered = _Gathered.ALL if cut_short else self._gather(span)
        if gathered == _Gathered.A_PIECE:
            return True
        if gathered == _Gathered.NOT_YET:
            return bool(record) and self._look_ahead()
        self._span, self._bin, self._test = self._span + 1, 0, []
        if span.trial is None:
            self._settle(keep=True)
        return True

    def end(self) -> None:
        self._settle(keep=False)

    def report(self, name: str, number: int, results: Results, *, final: bool) -> None:
        shown = self._kept | self._pending | self._preview
        states = sorted(shown.items(), key=lambda each: each[0] != "")
        models: dict[str, Any] = {}
        for noise, state in states:
            if state.found:
                summary, arrays = state.found
                prefix = f"lnp_{number}"
                if models:
                    prefix += f"_noise_{len(models)}"
                if final and state.fit.spiking:
                    tests = list(state.tests.values())
                    arrays = arrays | pack_pieces(state.fit.stretches()) | pack_repeats(tests)
                models[noise] = plain(summary) | {"arrays": prefix, "noise": noise}
                results.arrays |= {f"{prefix}_{key}": values for key, values in arrays.items()}
        if models:
            main = models.pop(next(iter(models)))
            others = {"conditions": models} if models else {}
            results.summary.setdefault("lnp", {})[name] = main | others
        elif final and self._offered and not self._optional:
            notice = f"{name} has no LNP model: too few spikes, or too little unbroken stimulus."
            results.summary.setdefault("notices", []).append(notice)

    def _settle(self, *, keep: bool) -> None:
        if keep:
            self._kept |= self._pending
        self._pending, self._preview = {}, {}

    def _look_ahead(self) -> bool:
        """A trial has ended before its last spikes are final, so show the model that they suggest.

        It is only shown: decisions and stored results wait for the final spikes.
        """
        if self._preview or not (early := self._response.early()):
            return False
        ahead = copy(self)
        ahead._response, ahead._test = early, list(self._test)
        ahead._kept, ahead._pending = dict(self._kept), dict(self._pending)
        while ahead._trial == self._trial and ahead.advance():
            pass
        self._preview = ahead._kept | ahead._pending
        self._n_previews += 1
        return bool(self._preview)

    def _gather(self, span: Span) -> _Gathered:
        """Take the span's next piece."""
        stimulus, factor, history = self._stimulus, self._factor, self._empty.n_lags - 1
        noise = noise_of(span.condition)
        state = (self._kept | self._pending).get(noise, Identification(self._empty))
        first = max(stimulus.stream.index_at(span.time_s), 0)
        n_bins = (stimulus.stream.index_at(span.stop_s) - first) // factor
        # No window reaches back before its span, into the plateau or another trial.
        start, stop = self._bin, min(self._bin + history + _PIECE_BINS, n_bins)
        if stop - start <= history:
            if span.use == "fit":
                self._pending[noise] = state.marked()
            elif self._test and np.isfinite(both := np.hstack(self._test)).all():
                self._pending[noise] = state.tested(span.key, Repeats.of(*both))
            return _Gathered.ALL
        if len(stimulus) < first + stop * factor:
            return _Gathered.ALL if self._reader.ended else _Gathered.NOT_YET
        start_s = stimulus.stream.time_of(first + start * factor)
        if (y := self._response.bins(start_s, self._bin_hz, stop - start)) is None:
            return _Gathered.NOT_YET
        x = block_means(stimulus.read(first + start * factor, first + stop * factor), factor)
        self._bin += _PIECE_BINS
        if span.use == "test":
            self._test.append((x[history:], y[history:]) if self._test else (x, y))
        elif np.isfinite(x).all() and np.isfinite(y).all():
            fit = state.fit.extended((x, y), opens=self._joins != (self._span, start))
            self._pending[noise], self._joins = replace(state, fit=fit), (self._span, self._bin)
        return _Gathered.A_PIECE
