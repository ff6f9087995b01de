"""The analysis of sniffs, camera frames and imported traces."""

from functools import partial

from rigctl.analysis import sniff
from rigctl.model.results import Observation, Results
from rigctl.model.streams import FRAMES, Stream, timestamps
from rigctl.storage.derived import INHALATIONS, TRACES, DerivedWriter
from rigctl.storage.session import Session

from .branch import Branch
from .detectors import Detector
from .feed import Feed, Times
from .glomeruli_stage import GlomeruliStage
from .traces import FrameTraces, ImportedTraces

_UNKNOWN_SENSOR = (
    "Inhalations and latencies need the sniff sensor described. Replay or analyze with "
    "--set sniff.sensor=pressure|thermistor|flow --set sniff.polarity=positive|negative, the way "
    "the signal goes during inhalation."
)


class Bulb(Branch):
    def __init__(self, session: Session, writer: DerivedWriter) -> None:
        super().__init__(session, writer)
        self._frames = FrameTraces(session.given_rois, self._settings.glomeruli.roi_diameter_px)
        self._glomeruli: GlomeruliStage | None = None
        self._breaths: list[Times] = []

    def begin(self, feed: Feed) -> None:
        super().begin(feed)
        settings, inhalations = self._settings, None
        for signal in feed.signals("sniff")[:1]:
            described = signal.channel.details | settings.sniff.model_dump(exclude_none=True)
            if not {"sensor", "polarity"} <= described.keys():
                # A guess would move every onset by part of a breath.
                self.notices[_UNKNOWN_SENSOR] = None
                return
            find = partial(sniff.inhalation_onsets, rate_hz=signal.rate_hz, **described)
            detector = Detector(signal, find, (1.5, 0.3), sniff.MIN_BREATH_S)
            inhalations = self._detect(detector, timestamps(INHALATIONS))
            self._breaths.append(inhalations)
        if FRAMES in feed.taps:
            self._frames.begin(feed)
            self._steps.append(self._extract_traces)
        if FRAMES in feed.taps or feed.signals("trace"):
            self._glomeruli = self._glomeruli or GlomeruliStage(settings.glomeruli, self._writer)
            traces = self._frames if FRAMES in feed.taps else ImportedTraces(feed)
            self._glomeruli.begin(feed, traces, inhalations)
            self._steps.append(self._glomeruli.advance)

    @property
    def observations(self) -> list[Observation]:
        """Of the trials that count, in order. It only ever grows."""
        return self._glomeruli.observations if self._glomeruli else []

    @property
    def trials_taken(self) -> int:
        return self._glomeruli.trials_taken if self._glomeruli else len(self._feed.log.trials)

    @property
    def news(self) -> int:
        return len(self.observations)

    def report(self, results: Results, *, final: bool) -> None:
        if self._breaths:
            results.summary["sniff"] = {"count": sum(times.count for times in self._breaths)}
        if self._glomeruli:
            self._glomeruli.report(results)
        if self._frames.resting is not None and self._frames.labels is not None:
            results.arrays |= {"resting_image": self._frames.resting, "rois": self._frames.labels}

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
        self._writer.append(self._feed.segment, stream, means)
        return True
