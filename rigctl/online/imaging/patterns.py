"""The two analyses that work on each trial's pattern of glomeruli, as imaging finds it."""

from typing import Any, cast

from rigctl.model.results import Observation, Results, counted
from rigctl.online.base import AnalysisContext, OnlineAnalysis

from .analysis import ImagingAnalysis
from .summary import DecodingSummary, NoveltySummary


class NoveltyAnalysis(OnlineAnalysis):
    """Its settings are [analysis.hash]. The imaging panel shows its scores."""

    title, order, is_essential = "Novelty and habituation", 38, True
    Summary = NoveltySummary
    chapter, panel = "rigctl.report.codes.novelty_chapter", ""

    def __init__(self, name: str, context: AnalysisContext) -> None:
        from .novelty import Novelty  # late, since `rigctl info` needs only the headlines

        super().__init__(name, context)
        self._novelty = Novelty(context.session.settings.hash)

    def report(self, results: Results, *, final: bool) -> None:
        self._novelty.report(_observations(self.context), results)

    @classmethod
    def headlines(cls, name: str, summary: dict[str, Any]) -> list[str]:
        scores = cast(NoveltySummary, summary).get("novelty")
        last = scores["trials"][-1] if scores and scores["trials"] else None
        if last is None or last["novelty"] is None:
            return []
        return [f"Novelty of the last trial, {last['condition']}: {last['novelty']:.2f}"]


class DecodingAnalysis(OnlineAnalysis):
    """Its settings are [analysis.decoding]. The imaging panel shows what it names."""

    title, order, is_essential = "Decoding", 39, True
    Summary = DecodingSummary
    chapter, panel = "", ""

    def __init__(self, name: str, context: AnalysisContext) -> None:
        from .decoding import Decoder

        super().__init__(name, context)
        self._decoder = Decoder(context.session)

    def report(self, results: Results, *, final: bool) -> None:
        self._decoder.report(_observations(self.context), results)

    @classmethod
    def headlines(cls, name: str, summary: dict[str, Any]) -> list[str]:
        found = cast(DecodingSummary, summary).get("decoding")
        if found is None or found["accuracy"] is None or len(summary["glomeruli"]) < 2:
            return []
        tested = counted(found["n_tested"], "trial")
        return [f"Odor decoded from the response: {found['accuracy']:.0%} of {tested}"]


def _observations(context: AnalysisContext) -> list[Observation]:
    imaging = context.analyses["imaging"]
    assert isinstance(imaging, ImagingAnalysis)
    return imaging.observations
