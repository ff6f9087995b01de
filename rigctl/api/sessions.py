"""Opening, checking, replaying and correcting stored sessions."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from rigctl.core.progress import Progress, quiet
from rigctl.errors import InputError
from rigctl.model.edits import EXCLUDE, Edit
from rigctl.storage import verify as verifying
from rigctl.storage.session import Session

if TYPE_CHECKING:
    from rigctl.config.files import Overrides, PathLike
    from rigctl.engine.supervisor.run import Run


def open_session(path: PathLike | Session) -> Session:
    """Open a stored session, also while it is being recorded. Data is read when asked for.

    Parameters
    ----------
    path : path or Session
        The session's folder. A `Session` is opened afresh.

    Returns
    -------
    Session
    """
    return Session(path.path if isinstance(path, Session) else path)


def verify(session: PathLike) -> list[str]:
    """Read a whole session against its checksums.

    Parameters
    ----------
    session : path

    Returns
    -------
    list of str
        What is damaged; empty if nothing is.
    """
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
    """Play a session through the live analysis, into a new session.

    Parameters
    ----------
    session : path or Session
        A stored session.
    out : path
        The new session. It must not exist.
    speed : float or "max"
        How many times real time. It changes no result.
    block_s : float
        The seconds of data that arrive at once. It changes no result.
    overrides : dict, optional
        Analysis settings to change, such as {"lnp.kernel_s": 0.2}.
    on_progress : callable, optional
        Called with the `Run` ten times a second.

    Returns
    -------
    Session
    """
    from rigctl.config.files import change_analysis
    from rigctl.devices.wire import parse_speed
    from rigctl.engine.supervisor import replay as replaying

    source = open_session(session)
    settings = change_analysis(source.settings, overrides)
    pace = parse_speed(speed)
    return replaying.replay(source, Path(out), settings, pace, block_s, on_progress)


def exclude(session: PathLike | Session, trial: int, reason: str | None) -> Session:
    """Leave a trial out of the results. Its data stay.

    Parameters
    ----------
    session : path or Session
        A stored session.
    trial : int
        The trial's number, from 0.
    reason : str or None
        Why. None takes the trial back in.

    Returns
    -------
    Session
        With the edit, and the results that follow from it.
    """
    opened = open_session(session)
    if trial not in range(n := len(opened.trials)):
        raise InputError(f"{opened.path} has {n} trials, from 0, and no {trial}.")
    if reason is not None and not reason.strip():
        raise InputError("Say why the trial is left out.")
    return amend(opened, Edit(EXCLUDE, {"trial": int(trial), "reason": reason}))


def amend(session: PathLike | Session, edit: Edit, on_progress: Progress = quiet) -> Session:
    """Append an edit, with the results that follow from it. One that fails is not stored."""
    from rigctl.core import locks
    from rigctl.online.pipeline import analyse_edited

    path = open_session(session).path
    with locks.holding_session(path):
        analyse_edited(path, [edit], on_progress)
    return Session(path)
