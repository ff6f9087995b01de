"""Reports on sessions."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rigctl.config.files import Overrides, PathLike
from rigctl.errors import InputError
from rigctl.storage.session import Session

from .sessions import open_session


def analyze(
    sessions: PathLike | Session | Sequence[PathLike | Session],
    out: PathLike,
    *,
    overrides: Overrides | None = None,
) -> Path:
    """Write report.html, results.json, figures and tables to a new folder. Gives the report."""
    from rigctl.report.build import write_report
    from rigctl.report.folder import new_folder

    many: Any = (
        sessions if isinstance(sessions, Sequence) and not isinstance(sessions, str) else [sessions]
    )
    if not (opened := [open_session(session) for session in many]):
        raise InputError("Give at least one session to analyse.")
    with new_folder(Path(out)) as draft:
        write_report(opened, draft, overrides)
    return Path(out) / "report.html"
