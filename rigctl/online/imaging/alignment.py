"""Time zero: the first inhalation after a trial's odor has arrived."""

from collections.abc import Callable

import numpy as np

from rigctl.analysis import sniff
from rigctl.core.arrays import Array
from rigctl.model.events import Opening, TrialRecord
from rigctl.model.settings.bulb import GlomeruliSettings, SniffSettings
from rigctl.online.segment_reader import SegmentReader, Signal

from .detectors import Detector

_LONGEST_BREATH_S = 1.5
_MARGINS_S = (1.5, 0.3)
_POLARITY_S = (4, 8, 16, 32)

_NO_POLARITY = (
    "The breaths' shape does not show which way is inhalation, and latencies need that. Replay or "
    "analyze with --set sniff.polarity=positive|negative, the way the signal goes on breathing in."
)
_OTHER_POLARITY = (
    'The sniff polarity is set to "{}", but the breaths look the other way up. Check the sensor: '
    "if it is reversed, odor comes during inhalation and every latency is wrong."
)


class NotYet(Exception):
    """The data has not arrived."""


class Unusable(Exception):
    """The trial cannot be analysed, for the reason given."""


class Breaths:
    """Finds inhalations, once the polarity is known. It keeps that from segment to segment."""

    def __init__(self, settings: SniffSettings, notices: dict[str, None]) -> None:
        self._settings, self._notices = settings, notices
        self.polarity: sniff.Polarity | None = None

    def begin(self, signal: Signal) -> bool:
        """Start on a segment's signal. False if the sensor has not been described."""
        self._details = signal.channel.details | self._settings.model_dump(exclude_none=True)
        self._set = self._details.pop("polarity", None)
        self.polarity = self._set or self.polarity
        self.signal, self._tries = signal, list(_POLARITY_S)
        self._detector = Detector(signal, self._find, _MARGINS_S, sniff.MIN_BREATH_S)
        self.times = self._detector.times
        return "sensor" in self._details

    def advance(self) -> Array | None:
        signal = self.signal
        while self._tries and (
            signal.reader.ended or len(signal) >= self._tries[0] * signal.rate_hz
        ):
            values = signal.read(0, round(self._tries.pop(0) * signal.rate_hz))
            whole = values[np.isfinite(values)]
            if found := sniff.find_polarity(whole, rate_hz=signal.rate_hz, **self._details):
                self.polarity, self._tries = self.polarity or found, []
                if self._set and found != self._set:
                    self._notices[_OTHER_POLARITY.format(self._set)] = None
            elif not (self.polarity or self._tries):
                self._notices[_NO_POLARITY] = None
                self.times.until_s = np.inf
            if self.polarity and not self._set:
                self._tries = []
        return self._detector.advance() if self.polarity else None

    def first_after(self, time_s: float) -> float | None:
        """The first inhalation after a time, from the signal so far, without waiting for a hop."""
        signal, settled_s = self.signal, self.signal.stream.time_of(len(self.signal)) - 0.2
        if not self.polarity or settled_s < time_s:
            return None
        first = max(signal.stream.index_at(time_s - _MARGINS_S[0]), 0)
        values = signal.read(first, signal.stream.index_at(time_s + _LONGEST_BREATH_S + 0.2))
        found = self._find(np.nan_to_num(values)) + signal.stream.time_of(first)
        return next((float(t) for t in found if time_s <= t <= settled_s), None)

    def _find(self, values: Array) -> Array:
        return sniff.inhalation_onsets(
            values, rate_hz=self.signal.rate_hz, polarity=self.polarity, **self._details
        )


class Aligner:
    def __init__(
        self, reader: SegmentReader, breaths: Breaths | None, settings: GlomeruliSettings
    ) -> None:
        self.reader, self._breaths, self._settings = reader, breaths, settings
        self._early: tuple[Opening, float] | None = None
        self._looked_s = -np.inf

    def zero(self, trial: TrialRecord) -> tuple[float, bool]:
        """A trial's time zero, and whether a second sniff fell in the window."""
        if trial.odor_on_s is None:
            raise Unusable("no valve opened in it")
        arrival_s, window_s = self._arrival(trial.odor_on_s), self._settings.window_s
        if self._breaths is None:
            return arrival_s, False
        times = self._breaths.times
        sniffs = times.between(arrival_s, arrival_s + _LONGEST_BREATH_S)
        if times.until_s < (sniffs[0] + window_s if len(sniffs) else arrival_s + _LONGEST_BREATH_S):
            raise NotYet
        if not len(sniffs):
            known = self._breaths.polarity
            raise Unusable(
                "no inhalation followed the odor" if known else "the polarity is unknown"
            )
        return float(sniffs[0]), len(times.between(sniffs[0], sniffs[0] + window_s)) > 1

    def opening(self) -> Opening | None:
        """The `Opening` of the odor trial that has no record yet."""
        log = self.reader.log
        if self.reader.ended or not log.openings or (opening := log.openings[-1]).blank:
            return None
        return None if log.trials and log.trials[-1].index >= opening.trial else opening

    def under_way(self) -> tuple[Opening, float] | None:
        """That opening, once it has its time zero."""
        if not (opening := self.opening()):
            return None
        breaths = self._breaths
        if not self._early or self._early[0] is not opening:
            zero_s: float | None = self._arrival(opening.odor_on_s)
            if breaths and zero_s is not None:
                if (now_s := len(breaths.signal) / breaths.signal.rate_hz) < self._looked_s + 0.05:
                    return None
                self._looked_s, zero_s = now_s, breaths.first_after(zero_s)
            self._early = None if zero_s is None else (opening, zero_s)
        return self._early

    def _arrival(self, odor_on_s: float) -> float:
        return odor_on_s + (self._settings.odor_delay_s or 0)


class TrialCursor:
    """Hands a segment's trials to `take` in order, and notes those that it cannot use."""

    def __init__(self, take: Callable[[TrialRecord], None]) -> None:
        self._take, self.taken = take, 0
        self.left_out: dict[str, str] = {}

    def advance(self, reader: SegmentReader) -> bool:
        if self.taken == len(reader.log.trials):
            return False
        trial = reader.log.trials[self.taken]
        try:
            self._take(trial)
        except NotYet:
            return False
        except Unusable as reason:
            self.left_out[str(trial.index)] = str(reason)
        self.taken += 1
        return True
