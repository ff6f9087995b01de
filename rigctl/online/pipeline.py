"""Runs every analysis that a session's streams allow."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from rigctl.analysis.arrays import Array
from rigctl.analysis.spikes import MIN_RATE_HZ
from rigctl.model.results import Results
from rigctl.model.settings import AnalysisSettings
from rigctl.model.streams import FRAMES, SPIKE_LAG_S, SYNC, Stream, timestamps
from rigctl.storage.array import ReadAhead
from rigctl.storage.derived import INHALATIONS, TRACES, DerivedWriter
from rigctl.storage.segment import Segment
from rigctl.storage.session import Session

from .detectors import Detector, breath_detector, spike_detector
from .feed import Feed, Signal, Times
from .glomeruli_stage import GlomeruliStage
from .lnp_stage import LnpStage, Response, graded_response, spike_response
from .traces import FrameTraces, ImportedTraces

_UNKNOWN_SENSOR = (
    "Inhalations and latencies need the sniff sensor described. Replay or analyze with "
    "--set sniff.sensor=pressure|thermistor|flow --set sniff.polarity=positive|negative, the way "
    "the signal goes during inhalation."
)


class Pipeline:
    """Follows a session's segments in order, and stores what it derives at `out`."""

    def __init__(self, settings: AnalysisSettings, rois: Array | None, out: Path) -> None:
        self._settings = settings
        self._writer = DerivedWriter(out, settings)
        self._frames = FrameTraces(rois, settings.glomeruli.roi_diameter_px)
        self._lnp: dict[str, LnpStage] = {}
        self._glomeruli: GlomeruliStage | None = None
        self._spikes: dict[str, list[Times]] = {}
        self._breaths: list[Times] = []
        self._steps: list[Callable[[], bool]] = []
        self._notices: list[str] = []
        self.segments_done = 0

    def begin(self, feed: Feed) -> None:
        settings, self._segment, self._steps = self._settings, feed.segment, []
        responses = {s.channel.name: graded_response(s) for s in feed.signals("response")}
        responses |= self._follow_spikes(feed)
        for stimulus in feed.signals("stimulus")[:1]:
            for name, response in responses.items():
                stage = self._lnp.setdefault(name, LnpStage(settings.lnp))
                stage.begin(feed, stimulus, response)
                self._steps.append(stage.advance)

        inhalations = None
        for signal in feed.signals("sniff")[:1]:
            if (detector := breath_detector(signal, settings)) is None:
                self._notice(_UNKNOWN_SENSOR)
                return
            inhalations = self._detect(detector, timestamps(INHALATIONS))
            self._breaths.append(inhalations)
        if FRAMES in feed.taps:
            self._frames.begin(feed)
            self._steps.append(self._extract_traces)
        if FRAMES in feed.taps or feed.signals("trace"):
            self._glomeruli = self._glomeruli or GlomeruliStage(settings.glomeruli)
            traces = self._frames if FRAMES in feed.taps else ImportedTraces(feed)
            self._glomeruli.begin(feed, traces, inhalations)
            self._steps.append(self._glomeruli.advance)

    def advance(self) -> bool:
        """One short step of each stage. False when all of them are waiting for data."""
        return sum(step() for step in self._steps) > 0

    def end(self) -> None:
        for stage in self._lnp.values():
            stage.end()
        self._writer.end_segment()
        self.segments_done += 1

    def take_stored(self, segment: Segment, on_step: Callable[[], None] = lambda: None) -> None:
        feed = Feed(segment.index, {name: ReadAhead(a) for name, a in segment.arrays.items()})
        feed.refresh(ended=True)
        self.begin(feed)
        while self.advance():
            on_step()
        self.end()

    def publish(self, *, complete: bool) -> Results:
        results = Results({"notices": list(self._notices)} if self._notices else {})
        if self._spikes:
            results.summary["spikes"] = {
                unit: {"count": sum(times.count for times in parts)}
                for unit, parts in self._spikes.items()
            }
        for number, (name, stage) in enumerate(self._lnp.items()):
            stage.report(name, number, results, final=complete)
        if self._breaths:
            results.summary["sniff"] = {"count": sum(times.count for times in self._breaths)}
        if self._glomeruli:
            self._glomeruli.report(results)
        if self._frames.resting is not None and self._frames.labels is not None:
            results.arrays |= {"resting_image": self._frames.resting, "rois": self._frames.labels}
        self._writer.save(results, complete=complete)
        return results

    def _notice(self, text: str) -> None:
        if text not in self._notices:
            self._notices.append(text)

    def _follow_spikes(self, feed: Feed) -> dict[str, Response]:
        units = {}
        for number, signal in enumerate(feed.signals("electrode")):
            if signal.rate_hz >= MIN_RATE_HZ:
                stream = timestamps(f"spikes_{number}", signal.channel.name)
                detector = spike_detector(signal, self._settings)
                units[signal.channel.name] = self._detect(detector, stream)
            else:
                self._notice(
                    f"Spikes are found only in voltage sampled at {MIN_RATE_HZ} Hz or more."
                )
        for signal in feed.signals("spikes"):
            units[signal.channel.name] = Times()
            self._steps.append(partial(_take_given, signal, units[signal.channel.name]))
        for name, times in units.items():
            self._spikes.setdefault(name, []).append(times)
        return {name: spike_response(times) for name, times in units.items()}

    def _detect(self, detector: Detector, stream: Stream) -> Times:
        def step() -> bool:
            if (times := detector.advance()) is not None:
                self._writer.append(self._segment, stream, times)
            return times is not None

        self._steps.append(step)
        return detector.times

    def _extract_traces(self) -> bool:
        if (means := self._frames.advance()) is None:
            return False
        stream = Stream(
            name=TRACES,
            dtype="float32",
            row_shape=means.shape[1:],
            dimensions=("frame", "roi"),
            unit="counts",
        )
        self._writer.append(self._segment, stream, means)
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


def analyse_stored(
    session: Session, settings: AnalysisSettings, rois: Array | None, out: Path
) -> None:
    # One thread, as in the live analysis: a threaded sum rounds differently.
    with threadpool_limits(1):
        pipeline = Pipeline(settings, rois, out)
        for segment in session.segments:
            pipeline.take_stored(segment)
        pipeline.publish(complete=True)
