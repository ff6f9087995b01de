"""Taking columns from a user's data frame, with errors that name the cell."""

from pathlib import Path
from typing import Any

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError, suggest
from rigctl.io.readers.columns import fold


def column_named(path: Path, frame: Any, wanted: str) -> Any:
    found = [k for k, header in enumerate(frame.columns) if fold(header) == fold(wanted)]
    if not found:
        raise InputError(f'{path}: there is no column "{wanted}". {suggest(wanted, frame.columns)}')
    if len(found) > 1:
        raise InputError(f'{path}: several columns are named "{wanted}". Rename all but one.')
    return frame.iloc[:, found[0]]


def numbers(path: Path, column: Any) -> Array:
    if column.dtype.kind != "f":
        for row, cell in column.items():
            if isinstance(cell, str):
                place = f'{path}, data row {row + 1}, column "{column.name}"'
                raise InputError(f'{place}: "{cell}" is not a number.')
    return np.asarray(column, dtype=float)
