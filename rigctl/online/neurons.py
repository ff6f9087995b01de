"""The analysis of electrodes, spike times and graded responses."""

from collections.abc import Callable
from functools import partial

import numpy as np

from rigctl.analysis.spikes import MIN_RATE_HZ
from rigctl.model.results import Results
from rigctl.model.streams import SPIKE_LAG_S, SYNC
from rigctl.storage.derived import Derived, DerivedWriter
from rigctl.storage.session import Session

from .branch import Branch
from .feed import Feed, Signal, Times
from .lnp_stage import LnpStage, graded_response, spike_response
from .psths import Psths
from .sorting import Sorting
from .spontaneous import Spontaneous


class Neurons(Branch):
    def __init__(self, session: Session, writer: DerivedWriter, earlier: Derived | None) -> None:
        """`earlier` is a complete analysis that lacks only the session's last edit."""
        super().__init__(session, writer)
        self._earlier, self._edits = earlier, session.edits[-1:] if earlier else session.edits
        self._lnp: dict[str, LnpStage] = {}
        self._spikes: dict[str, list[Times]] = {}
        self._b_units: set[str] = set()
        self._psths = Psths(self._settings.lnp)
        self._spontaneous: dict[str, Spontaneous] = {}
        self._trial = 0

    def begin(self, feed: Feed) -> None:
        super().begin(feed)
        self._units = self._follow_spikes(feed)
        self._stimulus = next(iter(feed.signals("stimulus")), None)
        self._trial = 0
        self._clean_since_s = -np.inf
        responses = {s.channel.name: graded_response(s) for s in feed.signals("response")}
        for name, times in self._units.items():
            responses[name] = spike_response(times, self._so_far.get(name, lambda: None))
            self._spikes.setdefault(name, []).append(times)
            self._spontaneous.setdefault(name, Spontaneous(name, self._settings.spikes.jump_factor))
        for stimulus in feed.signals("stimulus")[:1]:
            for name, response in responses.items():
                stage = LnpStage(self._settings.lnp, optional=name in self._b_units)
                stage = self._lnp.setdefault(name, stage)
                stage.begin(feed, stimulus, response)
                self._steps.append(stage.advance)
        if self._units:
            self._steps.append(self._take_trial)

    def end(self) -> None:
        super().end()
        for stage in self._lnp.values():
            stage.end()

    @property
    def trials_taken(self) -> int:
        own = self._trial if self._units else len(self._feed.log.trials)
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

    def _follow_spikes(self, feed: Feed) -> dict[str, Times]:
        units: dict[str, Times] = {}
        self._so_far: dict[str, Callable[[], Times | None]] = {}
        for number, signal in enumerate(feed.signals("electrode")):
            if signal.rate_hz >= MIN_RATE_HZ:
                sorting = Sorting(signal, number, self._settings.spikes, self._edits, self._writer)
                if self._earlier:
                    sorting.adopt(self._earlier.streams(feed.segment))
                units |= sorting.units
                self._so_far |= {unit: partial(sorting.so_far, unit) for unit in sorting.units}
                self._b_units.add(list(sorting.units)[1])
                self._steps.append(sorting.advance)
            else:
                text = f"Spikes are found only in voltage sampled at {MIN_RATE_HZ} Hz or more."
                self.notices[text] = None
        for signal in feed.signals("spikes"):
            units[signal.channel.name] = Times()
            self._steps.append(partial(_take_given, signal, units[signal.channel.name]))
        return units

    def _take_trial(self) -> bool:
        if self._trial == len(trials := self._feed.log.trials):
            return False
        trial = trials[self._trial]
        if trial.status == "completed":
            reached_s = min(times.until_s for times in self._units.values())
            if self._stimulus and not self._feed.ended:
                reached_s = min(reached_s, self._stimulus.stream.time_of(len(self._stimulus)))
            if reached_s < Psths.stop_s(trial):
                return False
            self._psths.add(trial, self._stimulus, self._units)
            puffs = [p.stop_s for p in self._feed.log.puffs if p.stop_s <= trial.stop_s]
            for name, times in self._units.items():
                self._spontaneous[name].add(trial, max([self._clean_since_s, *puffs]), times)
        self._trial += 1
        if trial.odor_on_s is not None:
            self._clean_since_s = trial.odor_off_s or trial.stop_s
        return True


def _take_given(signal: Signal, times: Times) -> bool:
    """Spike times in the recording are complete as far as its samples or sync pulses reach."""
    feed, before = signal.feed, times.count
    times.extend(signal.read(before, len(signal)))
    reached = [s.stream.time_of(len(s) - 1) for s in feed.signals("stimulus")]
    if (n := feed.lengths.get(SYNC)) is not None:
        reached = list(feed.taps[SYNC].read(max(n - 1, 0), n)[:, 0] - SPIKE_LAG_S - 0.002)
    times.until_s = np.inf if feed.ended else min(reached, default=-np.inf)
    return times.count > before
