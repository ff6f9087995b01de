"""The analysis of sniffs, camera frames and imported traces."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rigctl.model.results import Observation, Results
from rigctl.model.streams import FRAMES, timestamps
from rigctl.storage.derived import INHALATIONS, DerivedWriter
from rigctl.storage.session import Session

from .alignment import Aligner, Breaths
from .branch import Branch
from .feed import Feed, Times

if TYPE_CHECKING:
    from .glomeruli_stage import GlomeruliStage
    from .imaging import Imaging

_UNKNOWN_SENSOR = (
    "Inhalations and latencies need the sniff sensor described. Replay or analyze with "
    "--set sniff.sensor=pressure|thermistor|flow, and --set sniff.polarity=positive|negative for "
    "the way the signal goes during inhalation."
)


class Bulb(Branch):
    def __init__(self, session: Session, writer: DerivedWriter) -> None:
        super().__init__(session, writer)
        self._session, self._breaths = session, Breaths(self._settings.sniff, self.notices)
        self._inhalations: list[Times] = []
        self._glomeruli: Imaging | GlomeruliStage | None = None

    def begin(self, feed: Feed) -> None:
        super().begin(feed)
        breaths = None
        for signal in feed.signals("sniff")[:1]:
            if not (breaths := self._breaths).begin(signal):
                # A guess would move every onset by part of a breath.
                self.notices[_UNKNOWN_SENSOR] = None
                return
            self._inhalations.append(breaths.times)
            self._steps.append(self._find_inhalations)
        if FRAMES in feed.taps or feed.signals("trace"):
            self._begin_glomeruli(Aligner(feed, breaths, self._settings.glomeruli))

    @property
    def observations(self) -> list[Observation]:
        """Of the trials that count, in order. It only ever grows, once the ROIs are settled."""
        return self._glomeruli.observations if self._glomeruli else []

    @property
    def trials_taken(self) -> int:
        return self._glomeruli.trials_taken if self._glomeruli else len(self._feed.log.trials)

    @property
    def news(self) -> int:
        return self._glomeruli.news if self._glomeruli else 0

    def report(self, results: Results, *, final: bool) -> None:
        if self._inhalations:
            count = sum(times.count for times in self._inhalations)
            results.summary["sniff"] = {"count": count, "polarity": self._breaths.polarity}
        if self._glomeruli:
            self._glomeruli.report(results, final=final)

    def _find_inhalations(self) -> bool:
        if (times := self._breaths.advance()) is not None:
            self._writer.append(self._feed.segment, timestamps(INHALATIONS), times)
        return times is not None

    def _begin_glomeruli(self, aligner: Aligner) -> None:
        # Late, since a fly needs none of it; but all now, so that the first trial need not wait.
        from rigctl.analysis import onsets  # noqa: F401

        from .glomeruli_stage import GlomeruliStage
        from .imaging import Imaging
        from .traces import ImportedTraces

        if FRAMES in aligner.feed.taps:
            self._glomeruli = self._glomeruli or Imaging(self._session, self._writer)
            assert isinstance(self._glomeruli, Imaging)
            self._glomeruli.begin(aligner)
        else:
            traces, settings = ImportedTraces(aligner.feed), self._settings.glomeruli
            self._glomeruli = self._glomeruli or GlomeruliStage(
                settings, traces.rate_hz, self._writer
            )
            assert isinstance(self._glomeruli, GlomeruliStage)
            self._glomeruli.begin(aligner, traces)
        self._steps.append(self._glomeruli.advance)
