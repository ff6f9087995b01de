"""Runs every analysis that a session's streams allow."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from threadpoolctl import threadpool_limits

from rigctl.exchange.progress import Progress, analysing, quiet
from rigctl.model.edits import Edit
from rigctl.model.results import Results
from rigctl.storage.array import ReadAhead
from rigctl.storage.derived import Derived, DerivedWriter, edited_path
from rigctl.storage.drafts import explaining_full_disk, remove_abandoned
from rigctl.storage.edits import read_edits, store_edit
from rigctl.storage.nodes import METADATA
from rigctl.storage.segment import Segment
from rigctl.storage.session import Session

from .bulb import Bulb
from .decoding import Decoder
from .feed import Feed
from .neurons import Neurons
from .novelty import Novelty


class Pipeline:
    """Follows a session's segments in order, and stores what it derives at `out`."""

    def __init__(self, session: Session, out: Path, earlier: Derived | None = None) -> None:
        self._writer = DerivedWriter(out, session.settings)
        self._bulb = Bulb(session, self._writer)
        self._decoder = Decoder(session)
        self._branches = (Neurons(session, self._writer, earlier), self._bulb)
        self._novelty = Novelty(session.settings.hash)
        self.segments_done = 0

    @property
    def trials_taken(self) -> int:
        return min(branch.trials_taken for branch in self._branches)

    @property
    def news(self) -> int:
        return sum(branch.news for branch in self._branches)

    def begin(self, feed: Feed) -> None:
        for branch in self._branches:
            branch.begin(feed)

    def advance(self) -> bool:
        """One short step of each stage. False when all of them are waiting for data."""
        return sum(branch.advance() for branch in self._branches) > 0

    def end(self) -> None:
        for branch in self._branches:
            branch.end()
        self._writer.end_segment()
        self.segments_done += 1

    def take_stored(self, segment: Segment, on_step: Callable[[], None] = lambda: None) -> None:
        feed = Feed(segment, {name: ReadAhead(a) for name, a in segment.arrays.items()})
        feed.refresh(ended=True)
        self.begin(feed)
        while self.advance():
            on_step()
        self.end()

    def results(self, *, final: bool) -> Results:
        notices = [text for branch in self._branches for text in branch.notices]
        results = Results({"notices": notices} if notices else {})
        for branch in self._branches:
            branch.report(results, final=final)
        self._novelty.report(self._bulb.observations, results)
        self._decoder.report(self._bulb.observations, results)
        return results

    def save(self, results: Results, *, complete: bool) -> None:
        self._writer.save(results, complete=complete)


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
            analyse_stored(edited, derived, analysing(edited, on_progress), earlier)
            for number, edit in enumerate(edits, len(before.edits)):
                store_edit(path, number, edit)
    except BaseException:
        if len(read_edits(path)) < len(edited.edits):
            shutil.rmtree(derived, ignore_errors=True)
        raise
