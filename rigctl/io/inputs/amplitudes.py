"""Response amplitudes of glomeruli, from one table or array for each animal."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError
from rigctl.io.readers.arrays import split_source
from rigctl.io.readers.variables import SUFFIXES, Variables

from .odor_responses import read_responses


@dataclass(frozen=True)
class Amplitudes:
    name: str
    odors: list[str]
    values: Array
    """(glomerulus, odor)."""
    where: Array | None
    """Each glomerulus's (y, x)."""


def read_amplitudes(
    sources: Sequence[str], *, skip: Sequence[str] = (), odors_in_rows: bool = False
) -> tuple[list[Amplitudes], list[str]]:
    """On the odors that all sources have, and the names of those that had to be left out."""
    tables = [_one(source, skip, odors_in_rows) for source in _expanded(sources)]
    if not tables:
        raise InputError("Give at least one table of amplitudes.")
    if all(table.odors == tables[0].odors for table in tables):
        return tables, []
    if numbered := next((t for t in tables if all(map(str.isdecimal, t.odors))), None):
        raise InputError(
            f"{numbered.name} does not name its {len(numbered.odors)} odors, so they cannot be "
            "matched to the other tables' odors."
        )
    counts = [Counter(odor.casefold() for odor in table.odors) for table in tables]
    shared = [odor for odor in tables[0].odors if all(n[odor.casefold()] == 1 for n in counts)]
    matched = []
    for table in tables:
        column = {odor.casefold(): k for k, odor in enumerate(table.odors)}
        values = table.values[:, [column[odor.casefold()] for odor in shared]]
        matched.append(Amplitudes(table.name, shared, values, table.where))
    names = {odor.casefold(): odor for table in tables for odor in table.odors}
    return matched, [odor for key, odor in names.items() if any(n[key] != 1 for n in counts)]


def _expanded(sources: Sequence[str]) -> Iterator[str]:
    for source in sources:
        path, part = split_source(source)
        if part and path.suffix.lower() in SUFFIXES:
            yield from (f"{path}:{found.name}" for found in Variables(path).find(part))
        else:
            yield source


def _one(source: str, skip: Sequence[str], odors_in_rows: bool) -> Amplitudes:
    table = read_responses(source, skip=skip, transpose=not odors_in_rows)
    names = [odor.strip("'\" ") for odor in table.odors]  # MATLAB writes cells of text in quotes
    table = replace(table, odors=names)
    x, y, odors = table.axis("x"), table.axis("y"), table.only_odors()
    path, part = split_source(source)
    where = None if x is None or y is None else np.column_stack([y, x])
    return Amplitudes(part or path.stem, odors.odors, odors.values.T, where)
