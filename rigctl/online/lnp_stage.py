"""Gathers stimulus and response over the spans that a protocol marked for the LNP model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rigctl.analysis.arrays import Array, block_means
from rigctl.analysis.lnp import N_FOLDS
from rigctl.analysis.moments import Moments
from rigctl.analysis.rates import bin_spikes
from rigctl.model.events import Span
from rigctl.model.results import Results, plain
from rigctl.model.settings.neurons import LnpSettings

from .feed import Feed, Signal, Times
from .lnp_model import Evidence, Repeats, summarise

_PIECE_BINS = 1000


@dataclass(frozen=True)
class Response:
    """`bins(start_s, rate_hz, n)` gives the response in n bins, or None before it has arrived."""

    spiking: bool
    bins: Callable[[float, float, int], Array | None]
    forget: Callable[[float], None]


def spike_response(times: Times) -> Response:
    def bins(start_s: float, rate_hz: float, n: int) -> Array | None:
        if times.until_s < start_s + n / rate_hz:
            return None
        found = times.between(start_s - 1 / rate_hz, start_s + n / rate_hz)
        return bin_spikes(found - start_s, rate_hz=rate_hz, n_bins=n) * rate_hz

    return Response(True, bins, times.forget)


def graded_response(signal: Signal) -> Response:
    def bins(start_s: float, rate_hz: float, n: int) -> Array | None:
        stream = signal.stream
        first = max(stream.index_at(start_s), 0)
        last = stream.index_at(start_s + n / rate_hz) + 1
        if len(signal) < last and not signal.feed.ended:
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

    return Response(False, bins, lambda before_s: None)


class LnpStage:
    """One unit. A trial's evidence shows at once, but is kept only if the trial completes."""

    def __init__(self, settings: LnpSettings) -> None:
        self._settings = settings
        self._kept = Evidence()
        self._pending: dict[int | None, Evidence] = {}
        self._cached: tuple[dict[str, object], dict[str, Array]] | None = None
        self._stale = self._offered = False

    def begin(self, feed: Feed, stimulus: Signal, response: Response) -> None:
        self._feed, self._stimulus, self._response = feed, stimulus, response
        self._factor = max(1, round(stimulus.rate_hz * self._settings.bin_s))
        self._bin_hz = stimulus.rate_hz / self._factor
        self._n_lags = max(2, round(self._settings.kernel_s * self._bin_hz))
        self._span = self._bin = self._trial = 0
        self._test: list[tuple[Array, Array]] = []

    @property
    def trials_taken(self) -> int:
        return self._trial

    def advance(self) -> bool:
        log = self._feed.log
        span = log.spans[self._span] if self._span < len(log.spans) else None
        record = log.trials[self._trial] if self._trial < len(log.trials) else None
        if record and (span is None or (span.trial is not None and span.trial > record.index)):
            self._trial += 1
            self._settle(record.index, keep=record.status == "completed")
            return True
        if span is None:
            return False
        self._offered = True
        cut_short = record and record.index == span.trial and record.status != "completed"
        if not cut_short and (more := self._gather(span)) is not False:
            return bool(more)
        self._span, self._bin, self._test = self._span + 1, 0, []
        self._response.forget(span.time_s)
        if span.trial is None:
            self._settle(None, keep=True)
        return True

    def end(self) -> None:
        for trial in list(self._pending):
            self._settle(trial, keep=False)

    def report(self, name: str, number: int, results: Results, *, final: bool) -> None:
        if self._stale:
            evidence = self._kept
            for pending in self._pending.values():
                evidence = evidence.merged(pending)
            self._cached = summarise(evidence, self._settings, self._bin_hz, self._response.spiking)
            self._stale = False
        if not self._cached and final and self._offered:
            notice = f"{name} has no LNP model: too few spikes, or too little unbroken stimulus."
            results.summary.setdefault("notices", []).append(notice)
        if self._cached:
            summary, arrays = self._cached
            results.summary.setdefault("lnp", {})[name] = plain(summary) | {
                "arrays": f"lnp_{number}"
            }
            results.arrays |= {f"lnp_{number}_{key}": values for key, values in arrays.items()}

    def _settle(self, trial: int | None, *, keep: bool) -> None:
        if evidence := self._pending.pop(trial, None):
            self._kept = self._kept.merged(evidence) if keep else self._kept
            self._stale = True

    def _gather(self, span: Span) -> bool | None:
        """Take the span's next piece. False when none is left; None if it has not arrived."""
        stimulus, factor, history = self._stimulus, self._factor, self._n_lags - 1
        first = max(stimulus.stream.index_at(span.time_s), 0)
        n_bins = (stimulus.stream.index_at(span.stop_s) - first) // factor
        # No window reaches back before its span, into the plateau or another trial.
        start, stop = self._bin, min(self._bin + history + _PIECE_BINS, n_bins)
        if stop - start <= history:
            self._finish_test(span)
            return False
        if len(stimulus) < first + stop * factor:
            return False if self._feed.ended else None
        start_s = stimulus.stream.time_of(first + start * factor)
        if (y := self._response.bins(start_s, self._bin_hz, stop - start)) is None:
            return None
        x = block_means(stimulus.read(first + start * factor, first + stop * factor), factor)
        self._bin += _PIECE_BINS
        if span.use == "test":
            self._test.append((x[history:], y[history:]) if self._test else (x, y))
        elif np.isfinite(x).all() and np.isfinite(y).all():
            moments = Moments.of(x, y, self._n_lags, spiking=self._response.spiking)
            evidence = self._pending.setdefault(span.trial, Evidence())
            evidence.add_fit((self._span + start // _PIECE_BINS) % N_FOLDS, moments, (x, y))
            self._stale = True
        return True

    def _finish_test(self, span: Span) -> None:
        if self._test:
            x, y = (np.concatenate(parts) for parts in zip(*self._test, strict=True))
            if np.isfinite(x).all() and np.isfinite(y).all():
                repeat = Evidence(tests={span.key: Repeats(1, x, np.array([y, np.zeros_like(y)]))})
                self._pending[span.trial] = self._pending.get(span.trial, Evidence()).merged(repeat)
                self._stale = True
