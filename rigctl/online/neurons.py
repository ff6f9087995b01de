"""The analysis of electrodes, spike times and graded responses."""

from functools import partial

import numpy as np

from rigctl.analysis import spikes
from rigctl.model.results import Results
from rigctl.model.streams import SPIKE_LAG_S, SYNC, timestamps
from rigctl.storage.derived import DerivedWriter
from rigctl.storage.session import Session

from .branch import Branch
from .detectors import Detector
from .feed import Feed, Signal, Times
from .lnp_stage import LnpStage, Response, graded_response, spike_response


class Neurons(Branch):
    def __init__(self, session: Session, writer: DerivedWriter) -> None:
        super().__init__(session, writer)
        self._lnp: dict[str, LnpStage] = {}
        self._spikes: dict[str, list[Times]] = {}

    def begin(self, feed: Feed) -> None:
        super().begin(feed)
        responses = {s.channel.name: graded_response(s) for s in feed.signals("response")}
        responses |= self._follow_spikes(feed)
        for stimulus in feed.signals("stimulus")[:1]:
            for name, response in responses.items():
                stage = self._lnp.setdefault(name, LnpStage(self._settings.lnp))
                stage.begin(feed, stimulus, response)
                self._steps.append(stage.advance)

    def end(self) -> None:
        super().end()
        for stage in self._lnp.values():
            stage.end()

    @property
    def trials_taken(self) -> int:
        taken = (stage.trials_taken for stage in self._lnp.values())
        return min(taken, default=len(self._feed.log.trials))

    @property
    def news(self) -> int:
        return self.trials_taken if self._lnp else 0

    def report(self, results: Results, *, final: bool) -> None:
        if self._spikes:
            results.summary["spikes"] = {
                unit: {"count": sum(times.count for times in parts)}
                for unit, parts in self._spikes.items()
            }
        for number, (name, stage) in enumerate(self._lnp.items()):
            stage.report(name, number, results, final=final)

    def _follow_spikes(self, feed: Feed) -> dict[str, Response]:
        units, settings = {}, self._settings.spikes
        for number, signal in enumerate(feed.signals("electrode")):
            if signal.rate_hz >= spikes.MIN_RATE_HZ:
                stream = timestamps(f"spikes_{number}", signal.channel.name)
                find = partial(spikes.detect, rate_hz=signal.rate_hz, **settings.model_dump())
                detector = Detector(signal, find, (0.03, 0.03), 0.9 * settings.dead_time_s)
                units[signal.channel.name] = self._detect(detector, stream)
            else:
                text = (
                    f"Spikes are found only in voltage sampled at {spikes.MIN_RATE_HZ} Hz or more."
                )
                self.notices[text] = None
        for signal in feed.signals("spikes"):
            units[signal.channel.name] = Times()
            self._steps.append(partial(_take_given, signal, units[signal.channel.name]))
        for name, times in units.items():
            self._spikes.setdefault(name, []).append(times)
        return {name: spike_response(times) for name, times in units.items()}


def _take_given(signal: Signal, times: Times) -> bool:
    """Spike times in the recording are complete as far as its samples or sync pulses reach."""
    feed, before = signal.feed, times.count
    times.extend(signal.read(before, len(signal)))
    reached = [s.stream.time_of(len(s) - 1) for s in feed.signals("stimulus")]
    if (n := feed.lengths.get(SYNC)) is not None:
        reached = list(feed.taps[SYNC].read(max(n - 1, 0), n)[:, 0] - SPIKE_LAG_S - 0.002)
    times.until_s = np.inf if feed.ended else min(reached, default=-np.inf)
    return times.count > before
