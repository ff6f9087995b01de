"""Runs every analysis that a session's streams allow."""

import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from threadpoolctl import threadpool_limits

from rigctl.core import registry
from rigctl.core.logs import explain_and_log
from rigctl.core.progress import Progress, quiet
from rigctl.errors import InputError
from rigctl.model.edits import Edit
from rigctl.model.results import Results
from rigctl.storage.array import ReadAhead
from rigctl.storage.derived import Derived, DerivedWriter, edited_path
from rigctl.storage.drafts import explaining_full_disk, remove_abandoned
from rigctl.storage.edits import read_edits, store_edit
from rigctl.storage.nodes import METADATA
from rigctl.storage.segment import Segment
from rigctl.storage.session import Session

from .base import AnalysisContext, OnlineAnalysis
from .segment_reader import SegmentReader


class Pipeline:
    """Follows a session's segments in order, and stores what it derives at `out`."""

    def __init__(
        self,
        session: Session,
        out: Path,
        earlier: Derived | None = None,
        *,
        only_essential: bool = False,
    ) -> None:
        self._writer = DerivedWriter(out, session.settings)
        context = AnalysisContext(session, self._writer, earlier)
        self._analyses = context.analyses
        self._failures: list[str] = []
        self.segments_done = 0
        for name in registry.names_from_labs("online"):
            try:
                registry.load_from_lab("online", name)
            except InputError as error:
                self._failures.append(str(error))
        for name, kind in registry.online_analyses().items():
            if only_essential and not kind.is_essential:
                text = (
                    f'The analysis "{name}" has no results. It may be what kept hanging or dying.'
                )
                self._failures.append(text)
                continue
            try:
                self._analyses[name] = kind(name, context)
            except (Exception, SystemExit) as error:
                self._drop(name, kind, error)

    @property
    def trials_taken(self) -> int:
        return min(analysis.trials_taken for analysis in self._analyses.values())

    @property
    def news(self) -> int:
        return sum(analysis.news for analysis in self._analyses.values())

    def begin(self, reader: SegmentReader) -> None:
        self._call_each(lambda analysis: analysis.begin(reader))

    def advance(self) -> bool:
        """One short step of each analysis. False when all of them are waiting for data."""
        return any(self._call_each(lambda analysis: analysis.advance()))

    def end(self) -> None:
        self._call_each(lambda analysis: analysis.end())
        self._writer.end_segment()
        self.segments_done += 1

    def take_stored(self, segment: Segment, on_step: Callable[[], None] = lambda: None) -> None:
        reader = SegmentReader(segment, {name: ReadAhead(a) for name, a in segment.arrays.items()})
        reader.refresh(ended=True)
        self.begin(reader)
        while self.advance():
            on_step()
        self.end()

    def results(self, *, final: bool) -> Results:
        notices = [text for analysis in self._analyses.values() for text in analysis.notices]
        results = Results({"notices": notices} if notices else {})
        self._call_each(lambda analysis: analysis.report(results, final=final))
        if self._failures:
            results.summary.setdefault("alarms", []).extend(self._failures)
        return results

    def save(self, results: Results, *, complete: bool) -> None:
        self._writer.save(results, complete=complete)

    def _call_each(self, call: Callable[[OnlineAnalysis], object]) -> list[object]:
        returned = []
        for name, analysis in list(self._analyses.items()):
            try:
                returned.append(call(analysis))
            except (Exception, SystemExit) as error:
                self._drop(name, type(analysis), error)
        return returned

    def _drop(self, name: str, kind: type[OnlineAnalysis], error: BaseException) -> None:
        """Go on without a lab's analysis that has failed, so that it costs no other result."""
        if kind.is_essential:
            raise error
        self._analyses.pop(name, None)
        self._failures.append(f'The analysis "{name}" has no results. {explain_and_log(error)}')


def analyse_stored(
    session: Session,
    out: Path,
    on_step: Callable[[], None] = lambda: None,
    earlier: Derived | None = None,
) -> Session:
    """The session, with results that are made anew at `out`.

    Spikes are taken from `earlier`, a complete analysis that lacks only the last edit.
    """
    # One thread, as in the live analysis: a threaded sum rounds differently.
    with threadpool_limits(1):
        pipeline = Pipeline(session, out, earlier)
        for segment in session.segments:
            pipeline.take_stored(segment, on_step)
        pipeline.save(pipeline.results(final=True), complete=True)
    return session.with_results(out)


def analyse_edited(path: Path, edits: Sequence[Edit], on_progress: Progress = quiet) -> None:
    """Store edits, with the results that follow from them. If that fails, nothing is changed."""
    before, edited = Session(path), Session(path, proposed=edits)
    derived = edited_path(path, len(edited.segments), len(edited.edits))
    earlier = before.derived if before.derived.complete and len(edits) == 1 else None
    for folder in ("derived", "edits"):
        remove_abandoned(path / folder / METADATA)
    shutil.rmtree(derived, ignore_errors=True)  # no edit belongs to it yet, so a kill left it
    try:
        with explaining_full_disk(path):
            analyse_stored(edited, derived, progress_of(edited, on_progress), earlier)
            for number, edit in enumerate(edits, len(before.edits)):
                store_edit(path, number, edit)
    except BaseException:
        if len(read_edits(path)) < len(edited.edits):
            shutil.rmtree(derived, ignore_errors=True)
        raise


def progress_of(session: Session, progress: Progress) -> Callable[[], None]:
    """A step callback for the analysis of a stored session, which goes by the bytes read."""
    arrays = [array for segment in session.segments for array in segment.arrays.values()]
    sizes = [array.stream.row_bytes for array in arrays]
    total = sum(len(array) * size for array, size in zip(arrays, sizes, strict=True))
    due = 0.0

    def on_step() -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + 0.1
            read = sum(array.reached * size for array, size in zip(arrays, sizes, strict=True))
            progress("Analysing", read / max(total, 1))

    return on_step
