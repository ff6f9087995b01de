"""The order-code analyses, of sessions or of tables of amplitudes."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rigctl.config.files import Overrides, PathLike, change_analysis
from rigctl.errors import InputError
from rigctl.model.settings import AnalysisSettings
from rigctl.storage.session import Session

from .sessions import open_session

if TYPE_CHECKING:
    from rigctl.analysis.order_code import Study
    from rigctl.report.items import Item


def order_code_studies(
    sessions: Sequence[PathLike | Session], *, overrides: Overrides | None = None
) -> list[Study]:
    """The order-code analyses of sessions' stored results.

    Parameters
    ----------
    sessions : sequence of path or Session
    overrides : dict, optional
        Settings to change, by keys that start with "order_code.".

    Returns
    -------
    list of Study
        One for each set of animals that share their odors.
    """
    from rigctl.report.items import Digest
    from rigctl.report.order_code import pooling
    from rigctl.study.copies import find_copies

    if other := next((k for k in overrides or {} if "order_code." not in k), None):
        raise InputError(f"{other} would change the stored results. Use `analyze` or `replay`.")
    digests = []
    opened = [open_session(session) for session in sessions]
    copies, _ = find_copies([session.path for session in opened])
    for session in opened:
        if session.path in copies:
            continue
        if (found := pooling.digest(session)) is None:
            raise InputError(f"{session.path} has no complete imaging results.")
        digests.append(Digest(session.path.name, session.subject, found))
    if not digests:
        raise InputError("Give at least one session.")
    datasets, notes = pooling.datasets(digests, change_analysis(session.settings, overrides))
    if not datasets:
        raise InputError("\n".join(notes))
    return [data.study for data in datasets]


def embed_tables(
    sources: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    skip: Sequence[str] = (),
    odors_in_rows: bool = False,
    overrides: Overrides | None = None,
    formats: Sequence[str] = ("png",),
) -> Path:
    """Report the receptor space of tables of glomerular amplitudes.

    Parameters
    ----------
    sources : path, or several
        A (glomerulus, odor) table or array for each animal.
    out : path
        The report's folder. It must be new or empty.
    skip : sequence of str
        Columns to leave out.
    odors_in_rows : bool
        Whether the tables are (odor, glomerulus) instead.
    overrides : dict, optional
        Analysis settings to change, such as {"lnp.kernel_s": 0.2}.
    formats : sequence of str
        Of the figures: "png", "svg" and "pdf". PNG is always written.

    Returns
    -------
    Path
        The report's HTML page.
    """
    from rigctl.analysis.order_code import Animal, Odor, Study
    from rigctl.io.inputs.amplitudes import read_amplitudes
    from rigctl.report.folder import write_folder
    from rigctl.report.items import Missing
    from rigctl.report.order_code import build, pooling

    settings = change_analysis(AnalysisSettings(), overrides)
    listed = [sources] if isinstance(sources, str | os.PathLike) else sources
    tables, left_out = read_amplitudes(
        list(map(str, listed)), skip=skip, odors_in_rows=odors_in_rows
    )
    animals = [Animal.untimed(table.name, table.values) for table in tables]
    study = Study(animals, [Odor(name) for name in tables[0].odors], pooling.options(settings))

    def items() -> Iterator[Item]:
        yield from build.items([pooling.Dataset(study, [table.where for table in tables])])
        if left_out:
            yield Missing(f"Odors that are not in every table just once: {', '.join(left_out)}.")

    title = f"Receptor space of {', '.join(table.name for table in tables)}"
    return write_folder(out, title, items(), formats=formats)
