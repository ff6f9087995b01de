"""The analysis of sniffs, camera frames and imported traces."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any, cast

from rigctl.model.results import Observation, Results, counted
from rigctl.model.streams import FRAMES, timestamps
from rigctl.online.base import AnalysisContext, OnlineAnalysis
from rigctl.online.segment_reader import SegmentReader, Times
from rigctl.storage.derived import INHALATIONS
from rigctl.storage.session import Session

from .alignment import Aligner, Breaths
from .summary import ImagingSummary

if TYPE_CHECKING:
    import pandas

    from .frames_stage import FramesStage
    from .glomeruli_stage import GlomeruliStage

_UNKNOWN_SENSOR = (
    "Inhalations and latencies need the sniff sensor described. Replay or analyze with "
    "--set sniff.sensor=pressure|thermistor|flow, and --set sniff.polarity=positive|negative for "
    "the way the signal goes during inhalation."
)


class ImagingAnalysis(OnlineAnalysis):
    """Its settings are [analysis.sniff] and [analysis.glomeruli]."""

    title, order, is_essential = "Glomeruli", 30, True
    Summary = ImagingSummary
    chapter = "rigctl.report.imaging.chapter"
    panel = "rigctl.gui.panels.mouse_view:MouseView"

    def __init__(self, name: str, context: AnalysisContext) -> None:
        super().__init__(name, context)
        self._session, self._writer = context.session, context.writer
        self._settings = context.session.settings
        self._breaths = Breaths(self._settings.sniff, self.notices)
        self._inhalations: list[Times] = []
        self._glomeruli: FramesStage | GlomeruliStage | None = None

    def begin(self, reader: SegmentReader) -> None:
        super().begin(reader)
        breaths = None
        for signal in reader.signals("sniff")[:1]:
            if not (breaths := self._breaths).begin(signal):
                # A guess would move every onset by part of a breath.
                self.notices[_UNKNOWN_SENSOR] = None
                return
            self._inhalations.append(breaths.times)
            self._steps.append(self._find_inhalations)
        if FRAMES in reader.streams or reader.signals("trace"):
            self._begin_glomeruli(Aligner(reader, breaths, self._settings.glomeruli))

    @property
    def observations(self) -> list[Observation]:
        """Those of the trials that count, in order.

        Once the ROIs are settled, the list only grows.
        """
        return self._glomeruli.observations if self._glomeruli else []

    @property
    def trials_taken(self) -> int:
        return self._glomeruli.trials_taken if self._glomeruli else len(self._reader.log.trials)

    @property
    def news(self) -> int:
        return self._glomeruli.news if self._glomeruli else 0

    def report(self, results: Results, *, final: bool) -> None:
        if self._inhalations:
            count = sum(times.count for times in self._inhalations)
            results.summary["sniff"] = {"count": count, "polarity": self._breaths.polarity}
        if self._glomeruli:
            self._glomeruli.report(results, final=final)

    @classmethod
    def headlines(cls, name: str, summary: dict[str, Any]) -> list[str]:
        own = cast(ImagingSummary, summary)
        lines = [f"{own['sniff']['count']} inhalations"] if "sniff" in own else []
        for condition, found in own.get("glomeruli", {}).items():
            line = f"{condition}: {found['n_responders']} of {len(found['latency_s'])} ROIs respond"
            if found["median_latency_s"] is not None:
                line += f", median latency {1000 * found['median_latency_s']:.0f} ms"
                line += f", primacy set {found['primacy_set']}"
                if (sure := found.get("primacy_confidence")) is not None:
                    line += f", {sure:.0%} sure"
            lines.append(f"{line} ({counted(found['n_trials'], 'trial')})")
        left_out = Counter(own["imaging"]["left_out"].values() if "imaging" in own else ())
        for why, n in left_out.items():
            lines.append(f"No latencies from {n} of the trials: {why}")
        return lines

    @classmethod
    def tables(cls, name: str, session: Session) -> dict[str, pandas.DataFrame]:
        from .tables import tables_of

        return tables_of(session)

    def _find_inhalations(self) -> bool:
        if (times := self._breaths.advance()) is not None:
            self._writer.append(self._reader.segment, timestamps(INHALATIONS), times)
        return times is not None

    def _begin_glomeruli(self, aligner: Aligner) -> None:
        # Late, since a fly needs none of it; but all now, so that the first trial need not wait.
        from rigctl.analysis.imaging import onsets  # noqa: F401

        from .frames_stage import FramesStage
        from .glomeruli_stage import GlomeruliStage
        from .traces import ImportedTraces

        if FRAMES in aligner.reader.streams:
            self._glomeruli = self._glomeruli or FramesStage(self._session, self._writer)
            assert isinstance(self._glomeruli, FramesStage)
            self._glomeruli.begin(aligner)
        else:
            traces, settings = ImportedTraces(aligner.reader), self._settings.glomeruli
            self._glomeruli = self._glomeruli or GlomeruliStage(
                settings, traces.rate_hz, self._writer
            )
            assert isinstance(self._glomeruli, GlomeruliStage)
            self._glomeruli.begin(aligner, traces)
        self._steps.append(self._glomeruli.advance)
