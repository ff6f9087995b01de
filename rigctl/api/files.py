"""Bringing files in, and sending sessions out."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rigctl.config import files
from rigctl.config.files import Overrides, PathLike, SubjectLike
from rigctl.core import locks
from rigctl.core.progress import Progress, quiet
from rigctl.errors import InputError
from rigctl.model.settings import AnalysisSettings
from rigctl.storage import nodes
from rigctl.storage.derived import live_path
from rigctl.storage.drafts import drafted
from rigctl.storage.edits import movie_path
from rigctl.storage.session import Session
from rigctl.study.fresh import with_results

from .sessions import amend, open_session

if TYPE_CHECKING:
    import pandas


def import_files(
    out: PathLike,
    *,
    stimulus: PathLike | None = None,
    spikes: PathLike | None = None,
    response: PathLike | None = None,
    voltage: PathLike | None = None,
    sniff: PathLike | None = None,
    valve: PathLike | None = None,
    traces: PathLike | None = None,
    movie: PathLike | None = None,
    rois: PathLike | None = None,
    exposures: PathLike | None = None,
    conditions: PathLike | None = None,
    nwb: PathLike | None = None,
    rate_hz: float | Mapping[str, float] | None = None,
    time_unit: str | Mapping[str, str] | None = None,
    time_column: str | Mapping[str, str] | None = None,
    time_axis: int | Mapping[str, int] | None = None,
    movie_start_s: float | None = None,
    condition: str = "odor",
    subject: SubjectLike = None,
    overrides: Overrides | None = None,
    on_progress: Progress | None = None,
) -> Session:
    """Make a session from a lab's files, and analyse it.

    A source is "FILE" or "FILE:COLUMNS", and a * in FILE takes each match in turn. `rate_hz` and
    the three hints on times hold for every source, or are dicts by source, as {"voltage": 2e4}.

    Parameters
    ----------
    out : path
        The new session. It must not exist.
    stimulus : path, optional
        The measured stimulus.
    spikes : path, optional
        Spike times, with a column for each unit.
    response : path, optional
        A firing rate or another graded response.
    voltage : path, optional
        Raw voltage, to find spikes in.
    sniff : path, optional
        The sniff signal.
    valve : path, optional
        The odor valve's line, or its times. Each opening makes a trial.
    traces : path, optional
        Raw fluorescence, with a column for each ROI.
    movie : path, optional
        A TIFF stack, or an array with three axes.
    rois : path, optional
        The movie's ROIs. Default: those that rigctl finds.
    exposures : path, optional
        The camera's exposure pulses, or its frame times.
    conditions : path, optional
        A table with each trial's condition.
    nwb : path, optional
        Instead of all those: a whole session that rigctl exported.
    rate_hz : float or dict, optional
        The sampling rate in Hz, for files without times.
    time_unit : {"s", "ms", "us"} or dict, optional
        For times whose header gives no unit.
    time_column : str or dict, optional
        The column that holds the times.
    time_axis : int or dict, optional
        An array's axis of time, from 1.
    movie_start_s : float, optional
        When the movie began, in seconds on the clock of the other sources.
    condition : str
        The condition of every trial, without `conditions`.
    subject : path, Subject or dict, optional
        The animal's details.
    overrides : dict, optional
        Analysis settings, and keys that start with "subject.".
    on_progress : callable, optional
        Called with what is being done, and the share of it that is finished. Raising cancels the
        work.

    Returns
    -------
    Session

    Examples
    --------
    >>> rigctl.import_files("cell.zarr", stimulus="day.csv:pid", spikes="spikes.txt")
    """
    from rigctl.io.importing import importer
    from rigctl.io.readers.options import ImportOptions
    from rigctl.online.pipeline import analyse_stored, progress_of

    roles = {"stimulus": stimulus, "spikes": spikes, "response": response, "voltage": voltage}
    roles |= {"sniff": sniff, "valve": valve, "traces": traces, "movie": movie, "rois": rois}
    roles |= {"exposures": exposures, "conditions": conditions}
    given = {role: str(source) for role, source in roles.items() if source is not None}
    hints = {"rate": rate_hz, "time_unit": time_unit, "time_column": time_column}
    options = ImportOptions(hints | {"time_axis": time_axis}, condition, movie_start_s)
    progress, of_subject = on_progress or quiet, files.under("subject", overrides)
    changes = {k: v for k, v in (overrides or {}).items() if not k.startswith("subject.")}
    with drafted(Path(out)) as draft:
        if nwb is None:
            settings = files.change_analysis(AnalysisSettings(), changes)
            animal = files.load_subject(subject, of_subject)
            importer.import_files(draft, given, options, settings, animal, progress)
        elif given:
            raise InputError(f"--nwb restores a whole session, so leave out --{next(iter(given))}.")
        else:
            from rigctl.io.nwb.restore import restore

            restore(Path(nwb), draft, changes, subject, of_subject, progress)
        session = Session(draft)
        analyse_stored(session, live_path(draft), progress_of(session, progress))
    return Session(out)


def attach_movie(
    session: PathLike | Session,
    movie: PathLike,
    *,
    rois: PathLike | None = None,
    time_axis: int | None = None,
    on_progress: Progress | None = None,
) -> Session:
    """Add frames that other software recorded, timed by the session's exposure pulses.

    Parameters
    ----------
    session : path or Session
        A stored session.
    movie : path
        A TIFF stack, or an array with three axes.
    rois : path, optional
        The movie's ROIs. Default: the session's, or else those that rigctl finds.
    time_axis : int, optional
        An array's axis of time, from 1.
    on_progress : callable, optional
        Called with what is being done, and the share of it that is finished. Raising cancels the
        work.

    Returns
    -------
    Session
        With the edit, and the results that follow from it.
    """
    from rigctl.io.importing.attach import write_movie
    from rigctl.io.inputs.labels import read_labels
    from rigctl.io.readers.movies import open_movies
    from rigctl.io.readers.options import ImportOptions
    from rigctl.io.readers.sources import Source

    path, progress = open_session(session).path, on_progress or quiet
    movies = open_movies(
        Source.parse(str(movie)), ImportOptions({"time_axis": time_axis}).of("movie")
    )
    with locks.holding_session(path):
        opened = Session(path)
        source = rois or (opened.given_rois is None and opened.settings.glomeruli.rois)
        labels = read_labels(source, movies[0].shape[1:]) if source else None
        kept = opened.given_rois
        if labels is None and kept is not None and kept.shape != movies[0].shape[1:]:
            raise InputError(
                f"{path} has ROIs for frames of another size. Give new ones with --rois."
            )
        folder = movie_path(path, len(opened.edits))
        shutil.rmtree(folder, ignore_errors=True)  # no edit names it, so a kill left it
        nodes.write_group(folder.parent)
        with drafted(folder) as draft:
            edit = write_movie(opened, movies, draft, progress)
    try:
        return amend(path, replace(edit, values=labels), progress)
    except BaseException:
        if len(Session(path).edits) == len(opened.edits):
            shutil.rmtree(folder, ignore_errors=True)
        raise


def export(
    session: PathLike | Session,
    out: PathLike,
    *,
    to: str,
    overrides: Overrides | None = None,
    on_progress: Progress | None = None,
) -> Path:
    """Write a session in another format.

    Parameters
    ----------
    session : path or Session
        A stored session.
    out : path
        The new file or, for CSV, folder.
    to : {"nwb", "mat", "csv"}
    overrides : dict, optional
        The animal's details, by keys such as "subject.id".
    on_progress : callable, optional
        Called with what is being done, and the share of it that is finished. Raising cancels the
        work.

    Returns
    -------
    Path
        `out`.
    """
    from rigctl.io.export import write

    opened = open_session(session)
    if wrong := next((key for key in overrides or {} if not key.startswith("subject.")), None):
        raise InputError(f'Export cannot set {wrong}, but only keys such as "subject.id".')
    if opened.finish_reason == "interrupted" and locks.is_being_recorded(opened.path):
        raise InputError(f"{opened.path} is still being recorded. Export it when the run ends.")
    subject = files.load_subject(opened.subject, files.under("subject", overrides))
    opened.about = opened.about | {"subject": subject.model_dump(mode="json")}
    with with_results(opened, None, on_progress or quiet) as analysed:
        write(analysed, Path(out), to, on_progress or quiet)
    return Path(out)


def tables(session: PathLike | Session) -> dict[str, pandas.DataFrame]:
    """The trials, events and results as tidy tables.

    Parameters
    ----------
    session : path or Session
        A stored session.

    Returns
    -------
    dict of pandas.DataFrame
        By name. docs/format.md lists them.

    Examples
    --------
    >>> rigctl.tables("cell.zarr")["spikes"].groupby("trial").size()
    """
    from rigctl.io.writers.tidy import tables_of

    with with_results(open_session(session), None, quiet) as analysed:
        return tables_of(analysed)
