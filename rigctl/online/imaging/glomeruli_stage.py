"""Aligns each trial's traces on its first odor sniff, and finds latencies and primacy sets."""

from contextlib import suppress
from typing import Any

import numpy as np

from rigctl.analysis import glomeruli
from rigctl.core.arrays import Array
from rigctl.model.events import Opening, TrialRecord
from rigctl.model.results import Observation, Results
from rigctl.model.settings.bulb import GlomeruliSettings
from rigctl.model.streams import Stream
from rigctl.storage.derived import EPOCHS, DerivedWriter

from .alignment import Aligner, NotYet, TrialCursor, Unusable
from .conditions import Conditions, Found
from .traces import TraceBlock, Traces


class GlomeruliStage:
    """For one set of ROIs. Without a writer, it stores nothing."""

    def __init__(
        self, settings: GlomeruliSettings, rate_hz: float, writer: DerivedWriter | None
    ) -> None:
        self._settings, self._writer = settings, writer
        first, last = (int(t * rate_hz + np.sign(t) * 1e-6) for t in settings.epoch_s)
        self._times_s = times = np.arange(first, last + 1) / rate_hz
        self._window = (times >= 0) & (times <= settings.window_s + 1e-9)
        self._conditions = Conditions(settings, times)
        self._trials: list[dict[str, Any]] = []
        self._preview: tuple[Opening, int, Found] | None = None
        self._first_light = 0.0
        self.observations: list[Observation] = []
        self.cursor, self.news = TrialCursor(self._take), 0

    def begin(self, aligner: Aligner, traces: Traces) -> None:
        self._aligner, self._traces, self.cursor.taken = aligner, traces, 0

    @property
    def trials_taken(self) -> int:
        return self.cursor.taken

    @property
    def expecting(self) -> bool:
        """Whether an odor is on whose response has yet to be shown in full."""
        shown = self._preview[1] if self._preview else 0
        return bool(self._aligner.opening()) and shown < len(self._times_s)

    def advance(self) -> bool:
        reader = self._aligner.reader
        if self.cursor.advance(reader):
            self._preview, self.news = None, self.news + 1
            return True
        if reader.ended:
            self._preview = None
        elif self.cursor.taken == len(reader.log.trials) and (early := self._aligner.under_way()):
            with suppress(NotYet, Unusable):
                self._look_ahead(*early)
        return False

    def report(self, results: Results, *, final: bool) -> None:
        found, preview = self._conditions.results(final=final), self._preview
        if preview:
            found[preview[0].condition] = preview[2]
        conditions = sorted(found)
        results.summary["glomeruli"] = {name: found[name][0] for name in conditions}
        results.summary["imaging"] = {
            "method": self._settings.method,
            "blank_trials": len(self._conditions.blanks),
            "trials": list(self._trials),
            "left_out": dict(self.cursor.left_out),
            "trial_under_way": preview[0].trial if preview else None,
        }
        if notice := self._conditions.notice:
            results.summary.setdefault("notices", []).append(notice)
        if conditions:
            results.arrays["glomeruli_times_s"] = self._times_s
            results.arrays["glomeruli_dff"] = np.array([found[name][1] for name in conditions])
        if self._trials:
            results.arrays["trial_latency_s"] = np.array([o.latency_s for o in self.observations])
            results.arrays["trial_amplitude"] = np.array([o.amplitude for o in self.observations])

    def _look_ahead(self, opening: Opening, zero_s: float) -> None:
        """Results as the window closes, and again with the whole epoch. The record will follow."""
        shown = self._preview[1] if self._preview else 0
        for n in (len(self._times_s), int(np.flatnonzero(self._window)[-1]) + 1):
            with suppress(NotYet):
                if n > shown:
                    epoch = self._epoch(zero_s, self._times_s[:n], under_way=True)[0]
                    self._preview = opening, n, self._conditions.preview(opening.condition, epoch)
                    self.news += 1
                return

    def _epoch(self, zero_s: float, times: Array, *, under_way: bool) -> tuple[Array, TraceBlock]:
        """dF/F as (roi, time). F is the mean before time 0."""
        if min(np.sum(times < 0), self._window.sum()) < glomeruli.MIN_FRAMES:
            raise Unusable("the frame rate is too low for baseline_s and window_s")
        stretch = self._traces.around(zero_s + times[0], zero_s + times[-1], under_way=under_way)
        traces, before = stretch.fluorescence.astype(np.float64), stretch.times_s < zero_s
        if not (traces.min() >= 0 and traces.any()):
            raise Unusable("its traces are not raw fluorescence, which is positive")
        rest = traces[before].mean(axis=0)
        if self._settings.subtract_surround and stretch.surround is not None:
            traces -= stretch.surround
        change = glomeruli.aligned(traces, stretch.times_s - zero_s, times)
        change -= change[:, times < 0].mean(axis=1, keepdims=True)
        return (change / np.where(rest > 0, rest, np.inf)[:, None]).astype(np.float32), stretch

    def _take(self, trial: TrialRecord) -> None:
        if trial.status != "completed":
            return
        zero_s, second_sniff = self._aligner.zero(trial)
        epoch, stretch = self._epoch(zero_s, self._times_s, under_way=False)
        latency_s = self._conditions.add(trial.condition, epoch, blank=trial.blank)
        self.observations.append(Observation(trial, latency_s, epoch[:, self._window].mean(axis=1)))
        if self._writer:
            names = ("trial", "roi", "time")
            stream = Stream(name=EPOCHS, dtype="float32", row_shape=epoch.shape, dimensions=names)
            self._writer.append(trial.segment, stream, epoch[None])
        light = float(stretch.fluorescence[stretch.times_s < zero_s].mean())
        self._first_light, shifts = self._first_light or light, stretch.shifts_px
        self._trials.append(
            {
                "trial": trial.index,
                "condition": trial.condition,
                "blank": trial.blank,
                "inhalation_s": zero_s,
                "second_sniff": second_sniff,
                "brightness": light / self._first_light if light else 0.0,
                "motion_px": None if shifts is None else float(np.hypot(*np.ptp(shifts, axis=0))),
                "primacy_set": glomeruli.primacy_set(
                    latency_s, self._settings.primacy_size
                ).tolist(),
            }
        )
