"""Aligns each trial's traces on its first odor sniff, and finds latencies and primacy sets."""

from collections import defaultdict
from typing import Any

import numpy as np

from rigctl.analysis import glomeruli
from rigctl.analysis.arrays import Array
from rigctl.model.events import TrialRecord
from rigctl.model.results import Observation, Results, plain
from rigctl.model.settings.bulb import GlomeruliSettings
from rigctl.model.streams import Stream
from rigctl.storage.derived import EPOCHS, DerivedWriter

from .feed import Feed, Times
from .traces import NotYet, Traces, Unusable

_LONGEST_BREATH_S = 1.5


class GlomeruliStage:
    def __init__(self, settings: GlomeruliSettings, writer: DerivedWriter) -> None:
        self._settings, self._writer = settings, writer
        self._times_s = np.empty(0)
        self._epochs: dict[str, list[Array]] = defaultdict(list)
        self._blanks: list[Array] = []
        self._trials: list[dict[str, Any]] = []
        self.observations: list[Observation] = []
        self._left_out: dict[str, str] = {}
        self._found: dict[str, tuple[dict[str, Any], Array]] = {}

    def begin(self, feed: Feed, traces: Traces, inhalations: Times | None) -> None:
        self._feed, self._traces, self._inhalations = feed, traces, inhalations
        self.trials_taken = 0
        if not len(self._times_s):
            first, last = (
                int(t * traces.rate_hz + np.sign(t) * 1e-6) for t in self._settings.epoch_s
            )
            self._times_s = np.arange(first, last + 1) / traces.rate_hz

    def advance(self) -> bool:
        if self.trials_taken == len(self._feed.log.trials):
            return False
        trial = self._feed.log.trials[self.trials_taken]
        try:
            if trial.status == "completed":
                self._take(trial)
        except NotYet:
            return False
        except Unusable as reason:
            self._left_out[str(trial.index)] = str(reason)
        self.trials_taken += 1
        return True

    def report(self, results: Results) -> None:
        for condition, epochs in self._epochs.items():
            if condition not in self._found:
                self._found[condition] = self._summarise(epochs)
        conditions = sorted(self._found)
        results.summary["glomeruli"] = {name: self._found[name][0] for name in conditions}
        results.summary["imaging"] = {
            "method": self._settings.method,
            "blank_trials": len(self._blanks),
            "trials": list(self._trials),
            "left_out": dict(self._left_out),
        }
        if conditions:
            results.arrays["glomeruli_times_s"] = self._times_s
            results.arrays["glomeruli_dff"] = np.array([self._found[c][1] for c in conditions])
        if self._trials:
            results.arrays["trial_latency_s"] = np.array([o.latency_s for o in self.observations])
            results.arrays["trial_amplitude"] = np.array([o.amplitude for o in self.observations])

    def _take(self, trial: TrialRecord) -> None:
        settings, times = self._settings, self._times_s
        if trial.odor_on_s is None:
            raise Unusable("no valve opened in it")
        zero_s = trial.odor_on_s + (settings.odor_delay_s or 0)
        second_sniff = False
        if self._inhalations is not None:
            sniffs = self._inhalations.between(zero_s, zero_s + _LONGEST_BREATH_S)
            need_s = sniffs[0] + settings.window_s if len(sniffs) else zero_s + _LONGEST_BREATH_S
            if self._inhalations.until_s < need_s:
                raise NotYet
            if not len(sniffs):
                raise Unusable("no inhalation followed the odor")
            zero_s = float(sniffs[0])
            second_sniff = len(self._inhalations.between(zero_s, zero_s + settings.window_s)) > 1
        if (
            min(np.sum(times < 0), np.sum((times >= 0) & (times <= settings.window_s)))
            < glomeruli.MIN_FRAMES
        ):
            raise Unusable("the frame rate is too low for baseline_s and window_s")
        traces, frame_times = self._traces.around(trial, zero_s + times[0], zero_s + times[-1])
        if traces.min() < 0 or not traces.any():
            raise Unusable("its traces are not raw fluorescence, which is positive")
        epoch = glomeruli.aligned_dff(traces, frame_times - zero_s, times).astype(np.float32)

        latency_s = self._latencies([epoch], [])
        amplitude = epoch[:, (times >= 0) & (times <= settings.window_s)].mean(axis=1)
        self.observations.append(Observation(trial, latency_s, amplitude))
        dimensions = ("trial", "roi", "time")
        stream = Stream(name=EPOCHS, dtype="float32", row_shape=epoch.shape, dimensions=dimensions)
        self._writer.append(self._feed.segment, stream, epoch[None])
        self._trials.append(
            {
                "trial": trial.index,
                "condition": trial.condition,
                "blank": trial.blank,
                "inhalation_s": zero_s,
                "second_sniff": second_sniff,
                "primacy_set": glomeruli.primacy_set(latency_s, settings.primacy_size).tolist(),
            }
        )
        if trial.blank:
            self._blanks.append(epoch)
            self._found.clear()
        else:
            self._epochs[trial.condition].append(epoch)
            self._found.pop(trial.condition, None)

    def _latencies(self, epochs: list[Array], blanks: list[Array]) -> Array:
        settings = self._settings
        return glomeruli.latencies(
            np.array(epochs),
            self._times_s,
            blanks=np.array(blanks),
            method=settings.method,
            window_s=settings.window_s,
            false_positive_rate=settings.false_positive_rate,
        )

    def _summarise(self, epochs: list[Array]) -> tuple[dict[str, Any], Array]:
        latency_s, size = self._latencies(epochs, self._blanks), self._settings.primacy_size
        dff = np.mean(epochs, axis=0) - (np.mean(self._blanks, axis=0) if self._blanks else 0)
        window = (self._times_s >= 0) & (self._times_s <= self._settings.window_s)
        responded = latency_s[np.isfinite(latency_s)]
        summary = {
            "n_trials": len(epochs),
            "n_responders": len(responded),
            "median_latency_s": np.median(responded) if len(responded) else None,
            "primacy_set": glomeruli.primacy_set(latency_s, size),
            "latency_s": latency_s,
            "rank": glomeruli.ranks(latency_s),
            "peak_dff": dff[:, window].max(axis=1),
        }
        return plain(summary), dff
