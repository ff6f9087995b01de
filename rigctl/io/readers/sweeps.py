"""From named arrays to tables: a vector is a signal, and a matrix or a cell holds sweeps."""

import re
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError

from .columns import MAX_COLUMNS, Column, ColumnTable, Matrix, fold, split_header
from .options import Hints
from .sampling import TIME_NAMES, is_clock, rises
from .variable_tree import Node, Variable
from .variables import FoundVariable, Variables

_RATE_NAMES = re.compile(r"fs|(sampl(e|ing)|frame)(rate|freq|frequency)(hz)?|ratehz|fps")
_FEW, _MANY_TIMES = 50, 20


def tables_of(
    variables: Variables, wanted: list[str], role: str, hints: Hints
) -> list[ColumnTable]:
    """A table for each sweep, with a column for each variable, and their times if there are any."""
    path = variables.path
    each = [
        [
            table
            for found in _find(variables, name, role)
            for table in _sweeps(variables, found, role, hints)
        ]
        for name in wanted or [""]
    ]
    if len({len(tables) for tables in each}) > 1:
        raise InputError(f"{path}: {' and '.join(wanted)} differ in their number of sweeps.")
    return [
        replace(tables[0], columns=[column for table in tables for column in table.columns])
        for tables in zip(*each, strict=True)
    ]


def stated_rate(variables: Variables, found: FoundVariable) -> float | None:
    """The sampling rate in an attribute, or in a number beside the array or at the file's top."""
    attributes = {key: np.asarray(value) for key, value in found.variable.attributes.items()}
    own = {key: partial(Variable.of, value) for key, value in attributes.items()}
    for members in (own, found.beside, variables.root):
        for name in (name for name in members if _RATE_NAMES.fullmatch(fold(name))):
            if (value := _numeric(members[name]())) and value.shape == () and value[()] > 0:
                return float(value[()])
    return None


def time_axis(path: Path, found: FoundVariable, hints: Hints, n_times: int | None) -> int:
    """The axis of time: as the user said, or the one as long as the times, or the far longer."""
    shape = found.variable.shape
    if hints.time_axis is not None:
        if hints.time_axis > len(shape):
            raise InputError(f'{path}: "{found.name}" has only {len(shape)} axes.')
        return hints.time_axis - 1
    if n_times is not None and shape.count(n_times) == 1:
        return shape.index(n_times)
    short, long = sorted(shape)[-2:]
    if len(shape) == 2 and short < long and (short < _FEW or long >= _MANY_TIMES * short):
        return shape.index(long)
    raise InputError(
        f'{path}: "{found.name}" is {" x ".join(map(str, shape))}. Say which axis is time, '
        "from 1, with --time-axis N."
    )


def _find(variables: Variables, name: str, role: str) -> list[FoundVariable]:
    if name and (not name.isdecimal() or name in variables.root):
        return variables.find(name)
    names = [n for n in variables.names() if role == "spikes" or not _is_time(n.split(".")[-1])]
    if len(names) != 1 and len(names := names or list(variables.root)) != 1:
        raise InputError(f"{variables.path}: which variable? {variables.choices()}")
    if name:  # a column of the only array, by its number
        whole = variables.find(names[0])[0]
        k, shape = int(name), whole.variable.shape
        if len(shape) != 2 or not 1 <= k <= min(shape):
            raise InputError(f'{variables.path}: "{whole.name}" has no column {k}.')
        return [
            replace(
                whole,
                name=f"{whole.name}({k})",
                variable=whole.variable.pick(shape.index(min(shape)), k - 1),
            )
        ]
    return variables.find(names[0])


def _sweeps(
    variables: Variables, found: FoundVariable, role: str, hints: Hints
) -> list[ColumnTable]:
    path, variable = variables.path, found.variable
    shape = variable.shape
    if not variable.numeric:
        variable[()]  # a pickle is refused in words of its own
        raise InputError(f'{path}: "{found.name}" holds {variable.dtype}, not real numbers.')
    if len(shape) > 2:
        size = " x ".join(map(str, shape))
        raise InputError(f'{path}: "{found.name}" is {size}. Import a movie with --movie.')
    name = re.sub(r"\(\d+\)(?=\.)", "", found.name).split(".")[-1]
    unit = variable.attributes.get("unit") or variable.attributes.get("units")
    if role == "spikes" or not prod(shape) or not shape:
        rows = np.atleast_2d(variable[()]) if prod(shape) else np.empty((1, 0))
        rows = rows.T if rows.shape[1] and rows.shape[0] > rows.shape[1] else rows
        name = re.sub(r"\(\d+\)$", "", name)
        return [ColumnTable(path, [Column(_header(name, unit), Matrix.of(row))]) for row in rows]

    clock = _clock(variables, found, hints)
    axis = 0 if len(shape) == 1 else time_axis(path, found, hints, len(clock) if clock else None)
    width = prod(shape) // shape[axis]
    if width > MAX_COLUMNS:
        raise InputError(f'{path}: "{found.name}" has over {MAX_COLUMNS} sweeps or ROIs.')
    vectors = [variable.pick(1 - axis, k) for k in range(width)] if width > 1 else [variable]
    columns = [Column(_header(name, unit), _matrix(vector, 0)) for vector in vectors]
    if role in ("valve", "exposures") and width == 2 and all(map(rises, columns)):
        return [ColumnTable(path, columns)]  # when each pulse starts and stops
    if role == "traces" and width > 1:
        matrix = _matrix(variable, axis)
        columns = [Column(_header(f"{name}_{k + 1}", unit), matrix, k) for k in range(width)]
    if clock is None and width > 1 and rises(columns[0]):
        clock = None if hints.rate else replace(columns[0], header="1")
        del columns[0]
    table = ColumnTable(
        path, [], clock=clock, rate_hz=None if clock else stated_rate(variables, found)
    )
    groups = [columns] if role == "traces" else [[column] for column in columns]
    return [replace(table, columns=group) for group in groups]


def _clock(variables: Variables, found: FoundVariable, hints: Hints) -> Column | None:
    """A vector of times that is as long as the array."""
    for members in (found.beside, variables.root):
        for name, member in members.items():
            named = fold(name) == fold(hints.time_column) if hints.time_column else _is_time(name)
            times = _numeric(member()) if named and name != found.name.split(".")[-1] else None
            if times and len(times.shape) == 1 and times.shape[0] in found.variable.shape:
                unit = times.attributes.get("unit") or times.attributes.get("units")
                clock = Column(_header(name, unit), _matrix(times, 0))
                if hints.time_column or is_clock(clock):
                    return clock
    if hints.time_column:
        times = variables.find(hints.time_column)[0].variable
        if not times.numeric or len(times.shape) != 1 or times.shape[0] not in found.variable.shape:
            raise InputError(
                f'{variables.path}: "{hints.time_column}" is not as long as "{found.name}".'
            )
        return Column(hints.time_column, _matrix(times, 0))
    return None


def _is_time(name: str) -> bool:
    return bool(TIME_NAMES.fullmatch(split_header(name)[0]))


def _numeric(node: Node) -> Variable | None:
    return node if isinstance(node, Variable) and node.numeric else None


def _header(name: str, unit: object) -> str:
    return f"{name} ({unit})" if isinstance(unit, str) and unit else name


def _matrix(variable: Variable, axis: int) -> Matrix:
    def read(start: int, stop: int) -> Array:
        return (
            variable[slice(None), slice(start, stop)].T if axis else variable[slice(start, stop),]
        )

    return Matrix(variable.shape[axis], prod(variable.shape) // variable.shape[axis], read)
