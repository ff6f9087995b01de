"""Tells which sessions hold the same recording, so that a study counts it once."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from rigctl.storage.session import Session

Rank = tuple[int, float, int, bool, float]


def find_copies(paths: Sequence[Path]) -> tuple[dict[Path, Path], list[str]]:
    """Each session that another stands for, with that other; and what is lost by the choice.

    Of one recording's sessions, the one with the most trials counts, and then the one that was
    last replayed or corrected. One recording may be given to several cells, as with two electrodes.
    """
    groups: dict[tuple[str, str | None, str | None], list[Session]] = defaultdict(list)
    for path in paths:
        with suppress(Exception):  # a damaged session stands alone, and is named when it is read
            session = Session(path)
            groups[session.id, session.subject.id, session.subject.cell].append(session)
    copies, problems = {}, []
    for group in groups.values():
        if len(group) == 1:
            continue
        ranks = {}
        for session in group:
            with suppress(Exception):
                ranks[session] = _rank(session)
        if not ranks:
            continue
        chosen = max(ranks, key=ranks.__getitem__)
        for other in ranks.keys() - {chosen}:
            copies[other.path] = chosen.path
            if _segment_ids(other) - _segment_ids(chosen):
                problems.append(
                    f"{other.path} and {chosen.path} are copies of one session that were resumed "
                    "separately. Only the second counts, so the first one's own trials do not."
                )
    return copies, sorted(problems)


def _rank(session: Session) -> Rank:
    changes = [segment.about["started"] for segment in session.segments]
    changes += [edit.when for edit in session.edits]
    changed_at = max((datetime.fromisoformat(when).timestamp() for when in changes), default=0.0)
    is_replay = bool(session.about.get("replay_of"))
    # Of two identical copies, the older one is the original.
    age = -session.path.stat().st_ctime
    return len(session.trials), changed_at, len(session.edits), is_replay, age


def _segment_ids(session: Session) -> set[str]:
    return {s.about["id"] for s in session.segments if s.about.get("id") and s.log.trials}
