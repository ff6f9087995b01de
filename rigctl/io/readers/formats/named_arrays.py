"""NumPy, MATLAB and HDF5 files, whose variables are picked by name."""

from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError
from rigctl.io.readers import sweeps, variables
from rigctl.io.readers.arrays import find_one
from rigctl.io.readers.base import FileReader
from rigctl.io.readers.columns import ColumnTable
from rigctl.io.readers.movie_file import MovieFile, frames_per_block
from rigctl.io.readers.options import Hints
from rigctl.io.readers.variable_tree import Variable

_BLOCKS_PER_PASS = 16


class NamedArraysReader(FileReader):
    suffixes = variables.SUFFIXES

    def named_sweeps(
        self, names: list[str], role: str, hints: Hints
    ) -> tuple[list[ColumnTable], bool]:
        return sweeps.tables_of(self._variables, names, role, hints), bool(names)

    def movies(self, names: list[str], hints: Hints) -> list[MovieFile]:
        return list(_from_arrays(self.path, names, hints))

    @cached_property
    def _variables(self) -> variables.Variables:
        return variables.Variables(self.path)


def _from_arrays(path: Path, names: list[str], hints: Hints) -> Iterator[MovieFile]:
    held = variables.Variables(path)
    for found in find_one(held, ",".join(names)):
        variable, shape = found.variable, found.variable.shape
        if len(shape) != 3:
            variable[(0,) * len(shape)]  # a pickle is refused in words of its own
            raise InputError(f'{path}: "{found.name}" has {len(shape)} axes, and a movie has 3.')
        # MATLAB's habit is (row, column, frame), and everyone else's is (frame, row, column).
        usual = 2 if path.suffix.lower() == ".mat" else 0
        doubt = shape[1] == shape[usual] != shape[2 - usual]
        axis = sweeps.time_axis(path, found, hints, None) if doubt or hints.time_axis else usual
        shape = (shape[axis], *shape[:axis], *shape[axis + 1 :])
        step = frames_per_block(shape, variable.dtype)
        if axis != usual:  # each read then passes over the whole file
            step *= _BLOCKS_PER_PASS
        blocks = partial(_slices, variable, axis, step)
        yield MovieFile(path, shape, variable.dtype, blocks, sweeps.stated_rate(held, found))


def _slices(variable: Variable, axis: int, step: int) -> Iterator[Array]:
    for start in range(0, variable.shape[axis], step):
        yield np.moveaxis(variable[(*[slice(None)] * axis, slice(start, start + step))], axis, 0)
