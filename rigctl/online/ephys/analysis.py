"""The analysis of electrodes, spike times and graded responses."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from rigctl.analysis.spikes import MIN_RATE_HZ
from rigctl.model.results import Results
from rigctl.model.streams import SPIKE_LAG_S, SYNC
from rigctl.online.base import AnalysisContext, OnlineAnalysis
from rigctl.online.segment_reader import SegmentReader, Signal, Times
from rigctl.storage.session import Session

from .lnp_stage import LnpStage, graded_response, spike_response
from .psths import Psths
from .sorting import Sorting
from .spontaneous import Spontaneous
from .summary import EphysSummary

if TYPE_CHECKING:
    import pandas


class EphysAnalysis(OnlineAnalysis):
    """Its settings are [analysis.spikes] and [analysis.lnp]."""

    title, order, is_essential = "Neurons", 20, True
    Summary = EphysSummary
    chapter = "rigctl.report.ephys.chapter"
    panel = "rigctl.gui.panels.fly_view:FlyView"

    def __init__(self, name: str, context: AnalysisContext) -> None:
        super().__init__(name, context)
        self._settings, self._writer = context.session.settings, context.writer
        self._earlier, edits = context.earlier, context.session.edits
        self._edits = edits[-1:] if context.earlier else edits
        self.units: dict[str, Times] = {}
        """Each unit's spike times in the present segment."""
        self._lnp: dict[str, LnpStage] = {}
        self._spikes: dict[str, list[Times]] = {}
        self._b_units: set[str] = set()
        self._psths = Psths(self._settings.lnp)
        self._spontaneous: dict[str, Spontaneous] = {}
        self._trial = 0

    def begin(self, reader: SegmentReader) -> None:
        super().begin(reader)
        self.units = self._follow_spikes(reader)
        self._stimulus = next(iter(reader.signals("stimulus")), None)
        self._trial = 0
        self._clean_since_s = -np.inf
        responses = {s.channel.name: graded_response(s) for s in reader.signals("response")}
        for name, times in self.units.items():
            responses[name] = spike_response(times, self._so_far.get(name, lambda: None))
            self._spikes.setdefault(name, []).append(times)
            self._spontaneous.setdefault(name, Spontaneous(name, self._settings.spikes.jump_factor))
        for stimulus in reader.signals("stimulus")[:1]:
            for name, response in responses.items():
                stage = LnpStage(self._settings.lnp, optional=name in self._b_units)
                stage = self._lnp.setdefault(name, stage)
                stage.begin(reader, stimulus, response)
                self._steps.append(stage.advance)
        if self.units:
            self._steps.append(self._take_trial)

    def end(self) -> None:
        super().end()
        for stage in self._lnp.values():
            stage.end()

    @property
    def trials_taken(self) -> int:
        own = self._trial if self.units else len(self._reader.log.trials)
        return min([own, *(stage.trials_taken for stage in self._lnp.values())])

    @property
    def news(self) -> int:
        return self._trial + min((stage.news for stage in self._lnp.values()), default=0)

    def report(self, results: Results, *, final: bool) -> None:
        counts = {unit: sum(t.count for t in parts) for unit, parts in self._spikes.items()}
        units = {u: k for k, u in enumerate(counts) if counts[u] or u not in self._b_units}
        for unit in units:
            watch = self._spontaneous[unit]
            found = {"count": counts[unit]} | watch.summary()
            results.summary.setdefault("spikes", {})[unit] = found
            if watch.alarm:
                results.summary.setdefault("alarms", []).append(watch.alarm)
        for number, (name, stage) in enumerate(self._lnp.items()):
            stage.report(name, number, results, final=final)
        self._psths.report(units, self._b_units, results, final=final)

    @classmethod
    def headlines(cls, name: str, summary: dict[str, Any]) -> list[str]:
        own = cast(EphysSummary, summary)
        models, lines = own.get("lnp", {}), []
        for unit, found in own.get("spikes", {}).items():
            if unit not in models:
                lines.append(f"{unit}: {found['count']} spikes")
        for unit, model in models.items():
            parts = [f"{model['mean_rate_hz']:.1f} Hz"] if "mean_rate_hz" in model else []
            parts.append(f"STA peak at {1000 * model['sta_peak_lag_s']:.1f} ms")
            if model["heldout_correlation"] is not None:
                parts.append(f"held-out r = {model['heldout_correlation']:.2f}")
            lines.append(f"{unit}: {', '.join(parts)}, from {model['fit_s']:.0f} s")
        return lines

    @classmethod
    def tables(cls, name: str, session: Session) -> "dict[str, pandas.DataFrame]":
        from .tables import tables_of

        return tables_of(session)

    def _follow_spikes(self, reader: SegmentReader) -> dict[str, Times]:
        units: dict[str, Times] = {}
        self._so_far: dict[str, Callable[[], Times | None]] = {}
        for number, signal in enumerate(reader.signals("electrode")):
            if signal.rate_hz >= MIN_RATE_HZ:
                sorting = Sorting(signal, number, self._settings.spikes, self._edits, self._writer)
                if self._earlier:
                    sorting.adopt(self._earlier.streams(reader.segment))
                units |= sorting.units
                self._so_far |= {unit: partial(sorting.so_far, unit) for unit in sorting.units}
                self._b_units.add(list(sorting.units)[1])
                self._steps.append(sorting.advance)
            else:
                text = f"Spikes are found only in voltage sampled at {MIN_RATE_HZ} Hz or more."
                self.notices[text] = None
        for signal in reader.signals("spikes"):
            units[signal.channel.name] = Times()
            self._steps.append(partial(_take_given, signal, units[signal.channel.name]))
        return units

    def _take_trial(self) -> bool:
        if self._trial == len(trials := self._reader.log.trials):
            return False
        trial = trials[self._trial]
        if trial.status == "completed":
            reached_s = min(times.until_s for times in self.units.values())
            if self._stimulus and not self._reader.ended:
                reached_s = min(reached_s, self._stimulus.stream.time_of(len(self._stimulus)))
            if reached_s < Psths.stop_s(trial):
                return False
            self._psths.add(trial, self._stimulus, self.units)
            puffs = [p.stop_s for p in self._reader.log.puffs if p.stop_s <= trial.stop_s]
            for name, times in self.units.items():
                self._spontaneous[name].add(trial, max([self._clean_since_s, *puffs]), times)
        self._trial += 1
        if trial.odor_on_s is not None:
            self._clean_since_s = trial.odor_off_s or trial.stop_s
        return True


def _take_given(signal: Signal, times: Times) -> bool:
    """Take spike times that the recording holds. They are complete as far as its samples reach."""
    reader, before = signal.reader, times.count
    times.extend(signal.read(before, len(signal)))
    reached = [s.stream.time_of(len(s) - 1) for s in reader.signals("stimulus")]
    if (n := reader.lengths.get(SYNC)) is not None:
        reached = list(reader.streams[SYNC].read(max(n - 1, 0), n)[:, 0] - SPIKE_LAG_S - 0.002)
    times.until_s = np.inf if reader.ended else min(reached, default=-np.inf)
    return times.count > before
