"""Reports on codes for navigation and on the fly's hash, from tables, movies or sessions."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from rigctl.analysis.fly_hash.habituation import ALPHA, BETA, TARGET_SHARE
from rigctl.analysis.navigation_code import Environment, Movie
from rigctl.analysis.navigation_code.comparison import Method
from rigctl.analysis.navigation_code.movies import JITTER_PX, Region
from rigctl.config.files import PathLike, change_analysis
from rigctl.core.arrays import finite, whole
from rigctl.errors import InputError
from rigctl.storage.session import Session

if TYPE_CHECKING:
    from rigctl.io.inputs.odor_responses import OdorResponses
    from rigctl.report.items import Item

_MOST_ODORS, _MOST_INPUTS = 2000, 5000


def read_plume(
    source: PathLike,
    *,
    location: str | None = None,
    value: str | None = None,
    bins: int | None = None,
    background: PathLike | None = None,
    flat: PathLike | None = None,
    obscured: PathLike | None = None,
    source_level: float = 1.0,
    region: Region | None = None,
    flow: str = "right",
    jitter_px: int = JITTER_PX,
    time_last: bool | None = None,
) -> Environment:
    """Read a measured plume from a table, an array of samples, or a movie.

    Parameters
    ----------
    source : path
        A pattern such as "run*.tif" joins several runs. A table has a column for each location,
        unless `location` and `value` are given.
    location : str, optional
        In a table with a row for each reading: the column that says where it was taken.
    value : str, optional
        In such a table: the column of concentrations.
    bins : int, optional
        Group a numeric `location` into this many.
    background : path, optional
        For a movie: an image without dye, which is subtracted.
    flat : path, optional
        For a movie: an image of even dye, which is divided by.
    obscured : path, optional
        For a movie: an image that marks the pixels to leave out.
    source_level : float
        For a movie: the corrected level at the source, which becomes 1.
    region : tuple, optional
        For a movie: the part to sample, in pixels, as `rigctl codes --region` takes it.
    flow : str
        For a movie: the way that the flow runs in the image, such as "right".
    jitter_px : int
        For a movie: the offset, in pixels, of the four diagonal neighbours that are sampled too.
    time_last : bool, optional
        Whether an array's last axis is time. Needed where its shape cannot tell.

    Returns
    -------
    Environment
    """
    from rigctl.io.inputs import plumes
    from rigctl.io.readers import arrays, variables

    text = str(source)
    path = arrays.split_source(text)[0]
    name = path.stem.replace("*", "") or "plume"
    images = {"background": background, "flat": flat, "obscured": obscured}
    if path.suffix.lower() in (*variables.SUFFIXES, *arrays.TIFF_SUFFIXES):
        if location or value or bins:
            raise InputError(f"{path} is no table, so it takes no --location, --value or --bins.")
        runs = plumes.read_runs(text, time_last)
        if (first := next(runs)).ndim == 3:
            given = {key: plumes.read_image(str(file)) for key, file in images.items() if file}
            movies = map(partial(Movie, source=source_level, **given), chain([first], runs))
            del first  # a run may be gigabytes
            return Environment.of_movie(name, movies, region=region, flow=flow, jitter_px=jitter_px)
        samples: Any = plumes.joined(path, [first, *runs])
    elif location and value:
        samples = plumes.read_readings(text, location, value, bins)
    elif location or value or bins:
        raise InputError("For a table with a row for each reading, give --location and --value.")
    else:
        samples = plumes.read_columns(text)
    if region or any(images.values()):
        raise InputError(f"{path} is no movie, so it takes no region or images to correct it.")
    return Environment.of_samples(name, samples)


def navigation_report(
    sources: PathLike | Session | Environment | Sequence[PathLike | Environment],
    out: PathLike,
    *,
    method: Method | None = None,
    formats: Sequence[str] = ("png",),
    on_finding: Callable[[str], None] | None = None,
    **reading: Any,
) -> Path:
    """Write the figures of Victor et al. for plumes, or what a session says about location.

    Parameters
    ----------
    sources : path, Environment or Session
        One or several plumes, or one session.
    out : path
        The report's folder. It must be new or empty.
    method : str, optional
        How information is corrected for the number of samples. Default: "recommended".
    formats : sequence of str
        Of the figures: "png", "svg" and "pdf". PNG is always written.
    on_finding : callable, optional
        Called with each finding's line of text.
    **reading
        Passed to `read_plume`.

    Returns
    -------
    Path
        The report's HTML page.
    """
    from rigctl.report.codes import navigation, plume_trials
    from rigctl.report.folder import write_folder

    given, title = _listed(sources), "Codes for navigation"
    if any(map(_is_session, given)):
        if len(given) > 1:
            raise InputError("Give a session alone. `rigctl analyze` takes several.")
        with ExitStack() as stack:
            session = _opened(stack, given[0])
            changes = {"navigation.method": method} if method else {}
            session = session.with_settings(change_analysis(session.settings, changes), None)
            found = _told(plume_trials.items(session), on_finding)
            return write_folder(out, title, found, simulated=session.simulated, formats=formats)
    plumes = [s if isinstance(s, Environment) else read_plume(s, **reading) for s in given]
    if len({plume.name for plume in plumes}) < len(plumes):
        plumes = [replace(plume, name=f"{k + 1} {plume.name}") for k, plume in enumerate(plumes)]
    found = navigation.items(plumes, method or "recommended")
    simulated = all(plume.is_synthetic for plume in plumes)
    return write_folder(out, title, _told(found, on_finding), simulated=simulated, formats=formats)


def hash_report(
    sources: PathLike | Session | Sequence[PathLike | Session] | ArrayLike,
    out: PathLike,
    *,
    choose: int | None = None,
    skip: Sequence[str] = (),
    transpose: bool = False,
    alpha: float = ALPHA,
    beta: float = BETA,
    share: float = TARGET_SHARE,
    seed: int = 0,
    formats: Sequence[str] = ("png",),
    on_finding: Callable[[str], None] | None = None,
) -> Path:
    """Write what the fly's hash makes of a set of odors.

    Parameters
    ----------
    sources : path, array or sessions
        A table, an (odor, input) array, or imaging sessions that share their ROIs.
    out : path
        The report's folder. It must be new or empty.
    choose : int, optional
        Also pick this many odors that are unlike each other.
    skip : sequence of str
        Columns of the table to leave out.
    transpose : bool
        Whether the table has a column, and not a row, for each odor.
    alpha : float
        The rate at which habituation builds up, per step.
    beta : float
        The rate at which it recovers, per step.
    share : float
        The target odor's share of a mixture with the habituated one.
    seed : int
        Fixes the hash's wiring.
    formats : sequence of str
        Of the figures: "png", "svg" and "pdf". PNG is always written.
    on_finding : callable, optional
        Called with each finding's line of text.

    Returns
    -------
    Path
        The report's HTML page.
    """
    from rigctl.report.codes import hash_tables, novelty_chapter
    from rigctl.report.codes.amplitudes import by_odor
    from rigctl.report.folder import write_folder
    from rigctl.report.items import Finding

    rates, seed = hash_tables.Rates(alpha, beta, share), whole("seed", seed, 0)

    def items() -> Iterator[Item]:
        text = "{} odors, {} inputs.".format(*table.values.shape)
        left_out = f" Left out: {', '.join(table.left_out)}." if table.left_out else ""
        yield Finding("left_out", table.left_out, text + left_out)
        if choose is not None:
            pure = by_odor(sessions, single=True) if sessions else (table.odors, table.values)
            yield from hash_tables.choice(*pure, choose, seed)
        yield from hash_tables.items(table.odors, table.values, seed, rates)
        if len(sessions) == 1:
            yield from novelty_chapter.items(sessions[0])

    with ExitStack() as stack:
        sessions = [_opened(stack, source) for source in _listed(sources) if _is_session(source)]
        table = _responses(_listed(sources), sessions, skip, transpose)
        simulated, found = any(s.simulated for s in sessions), _told(items(), on_finding)
        return write_folder(out, "The fly's hash", found, simulated=simulated, formats=formats)


def _responses(
    given: list[Any], sessions: list[Session], skip: Sequence[str], transpose: bool
) -> OdorResponses:
    from rigctl.io.inputs.odor_responses import OdorResponses, read_responses
    from rigctl.report.codes.amplitudes import by_odor

    if len(given) == 1 and not sessions and isinstance(given[0], str | os.PathLike):
        table = read_responses(str(given[0]), skip=skip, transpose=transpose)
        table = table.only_odors() if transpose else table
    elif skip or transpose:
        raise InputError("--skip and --transpose are for a table in a file.")
    elif len(sessions) == len(given):
        table = OdorResponses(*by_odor(sessions))
    elif any(isinstance(source, str | os.PathLike | Session) for source in given):
        raise InputError("Give one table, or sessions that share their ROIs.")
    else:
        values = finite("responses", given[0] if len(given) == 1 else given, 2)
        table = OdorResponses([str(k) for k in range(len(values))], values)
    n_odors, n_inputs = table.values.shape
    if not (2 <= n_odors <= _MOST_ODORS and 2 <= n_inputs <= _MOST_INPUTS):
        raise InputError(
            f"The hash takes 2 to {_MOST_ODORS} odors with 2 to {_MOST_INPUTS} inputs each, but "
            f"there are {n_odors} with {n_inputs}."
        )
    return table


def _told(items: Iterator[Item], on_finding: Callable[[str], None] | None) -> Iterator[Item]:
    for item in items:
        if on_finding and (text := getattr(item, "text", "")):
            on_finding(text)
        yield item


def _listed(sources: Any) -> list[Any]:
    many = isinstance(sources, Sequence) and not isinstance(sources, str)
    if not (listed := list(sources) if many else [sources]):
        raise InputError("Give at least one source.")
    return listed


def _is_session(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        return Path(source).is_dir() or Path(source).suffix == ".zarr"
    return isinstance(source, Session)


def _opened(stack: ExitStack, source: PathLike | Session) -> Session:
    from rigctl.core.progress import quiet
    from rigctl.study.fresh import with_results

    session = source if isinstance(source, Session) else Session(source)
    return stack.enter_context(with_results(session, None, quiet))
