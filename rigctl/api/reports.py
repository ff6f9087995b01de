"""Reports on sessions."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from rigctl.config.files import Overrides, PathLike
from rigctl.core.progress import Progress, quiet
from rigctl.errors import InputError, StorageError
from rigctl.io.export import new_folder
from rigctl.storage.session import Session


def analyze(
    sessions: PathLike | Session | Iterable[PathLike | Session],
    out: PathLike,
    *,
    overrides: Overrides | None = None,
    formats: Sequence[str] = ("png",),
    scheduler: str | None = None,
    on_progress: Progress | None = None,
) -> Path:
    """Write a report on sessions: report.html, results.json, figures and tables.

    A damaged session is named in the report, in results.json and in a logged warning.

    Parameters
    ----------
    sessions : path or Session, or several
        A folder stands for the sessions under it.
    out : path
        The report's folder. It must be new or empty.
    overrides : dict, optional
        Analysis settings to change, such as {"lnp.kernel_s": 0.2}.
    formats : sequence of str
        Of the figures: "png", "svg" and "pdf". PNG is always written.
    scheduler : str, optional
        The address of a Dask scheduler to do the work.
    on_progress : callable, optional
        Called with what is being done, and the share of it that is finished. Raising cancels the
        work.

    Returns
    -------
    Path
        The report's HTML page.

    Raises
    ------
    StorageError
        If every session is damaged.
    """
    from rigctl.report.folder import checked_formats
    from rigctl.study.finding import sessions_in
    from rigctl.study.pooling import write_report

    many = (
        sessions if isinstance(sessions, Iterable) and not isinstance(sessions, str) else [sessions]
    )
    found = sessions_in([one.path if isinstance(one, Session) else Path(one) for one in many])
    if not found.paths:
        raise InputError("Give at least one session to analyse.")
    kinds = checked_formats(formats)
    with new_folder(Path(out)) as draft:
        problems, any_intact = write_report(
            found, draft, overrides or {}, kinds, scheduler, on_progress or quiet
        )
    report = Path(out) / "report.html"
    if not any_intact:
        raise StorageError("\n".join([*problems, f"What could be read is in {report}."]))
    for problem in problems:
        logging.getLogger("rigctl").warning(problem)
    return report
