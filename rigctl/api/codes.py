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

from rigctl.analysis.arrays import finite, whole
from rigctl.analysis.fly_hash.habituation import ALPHA, BETA, TARGET_SHARE
from rigctl.analysis.navigation_code import Environment, Movie
from rigctl.analysis.navigation_code.comparison import Method
from rigctl.analysis.navigation_code.movies import JITTER_PX, Region
from rigctl.config.files import PathLike, change_analysis
from rigctl.errors import InputError
from rigctl.storage.session import Session

if TYPE_CHECKING:
    from rigctl.exchange.odor_responses import OdorResponses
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
    """A table, an array of samples, or a movie. A pattern such as "run*.tif" joins several runs.

    A table has a column for each location, or else the columns `location` and `value`.
    """
    from rigctl.exchange import arrays, plumes, variables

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
    """Write the figures of Victor et al. for plumes, or what one session says about location.

    Files are read by `read_plume`, which takes `reading`. Gives the report.
    """
    from rigctl.report import navigation, plume_trials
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
    """Write what the fly's hash makes of a table, an (odor, input) array, or imaging sessions.

    `choose` also picks that many distinct odors. Gives the report.
    """
    from rigctl.report import hash_tables
    from rigctl.report.amplitudes import by_odor
    from rigctl.report.chapters import novelty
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
            yield from novelty.items(sessions[0])

    with ExitStack() as stack:
        sessions = [_opened(stack, source) for source in _listed(sources) if _is_session(source)]
        table = _responses(_listed(sources), sessions, skip, transpose)
        simulated, found = any(s.simulated for s in sessions), _told(items(), on_finding)
        return write_folder(out, "The fly's hash", found, simulated=simulated, formats=formats)


def _responses(
    given: list[Any], sessions: list[Session], skip: Sequence[str], transpose: bool
) -> OdorResponses:
    from rigctl.exchange.odor_responses import OdorResponses, read_responses
    from rigctl.report.amplitudes import by_odor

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
    from rigctl.exchange.progress import quiet
    from rigctl.study.fresh import with_results

    session = source if isinstance(source, Session) else Session(source)
    return stack.enter_context(with_results(session, None, quiet))
