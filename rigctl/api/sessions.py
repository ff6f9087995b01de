"""Opening, checking, replaying and correcting stored sessions."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from rigctl.errors import InputError
from rigctl.exchange.progress import Progress, quiet
from rigctl.model.edits import EXCLUDE, Edit
from rigctl.storage import verify as verifying
from rigctl.storage.session import Session

if TYPE_CHECKING:
    from rigctl.config.files import Overrides, PathLike
    from rigctl.engine.run import Run


def open_session(path: PathLike | Session) -> Session:
    return Session(path.path if isinstance(path, Session) else path)


def verify(session: PathLike) -> list[str]:
    """What is damaged in a session; empty if nothing is."""
    return verifying.verify(Path(session))


def replay(
    session: PathLike | Session,
    out: PathLike,
    *,
    speed: float | str = "max",
    block_s: float = 0.1,
    overrides: Overrides | None = None,
    on_progress: Callable[[Run], None] | None = None,
) -> Session:
    """Play a session through the engine into a new one. `overrides` are analysis settings."""
    from rigctl.config.files import change_analysis
    from rigctl.engine import replay as replaying
    from rigctl.engine.connection import parse_speed

    source = open_session(session)
    settings = change_analysis(source.settings, overrides)
    pace = parse_speed(speed)
    return replaying.replay(source, Path(out), settings, pace, block_s, on_progress)


def exclude(session: PathLike | Session, trial: int, reason: str | None) -> Session:
    """Leave a trial out of the results, for a stated reason. None takes it back in."""
    opened = open_session(session)
    if trial not in range(n := len(opened.trials)):
        raise InputError(f"{opened.path} has {n} trials, from 0, and no {trial}.")
    if reason is not None and not reason.strip():
        raise InputError("Say why the trial is left out.")
    return amend(opened, Edit(EXCLUDE, {"trial": int(trial), "reason": reason}))


def amend(session: PathLike | Session, edit: Edit, on_progress: Progress = quiet) -> Session:
    """Append an edit, with the results that follow from it. One that fails is not stored."""
    from rigctl.engine import locks
    from rigctl.online.pipeline import analyse_edited

    path = open_session(session).path
    with locks.holding_session(path):
        analyse_edited(path, [edit], on_progress)
    return Session(path)
