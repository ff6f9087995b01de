"""The arrays, structs and cells of a NumPy, MATLAB or HDF5 file, before any is read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError

MAX_DEPTH, MAX_VARIABLES = 32, 100_000


@dataclass(frozen=True)
class Variable:
    """An array that is read only where it is indexed, without its axes of length 1."""

    stored_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[tuple[Any, ...]], Any]
    """Takes a slice or a number for each of the stored axes."""
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, values: Array) -> "Variable":
        return cls(values.shape, values.dtype, values.__getitem__)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(n for n in self.stored_shape if n != 1)

    @property
    def numeric(self) -> bool:
        return self.dtype.kind in "fiub"

    def __getitem__(self, key: tuple[Any, ...]) -> Array:
        rest = iter(key)
        index = tuple(0 if n == 1 else next(rest, slice(None)) for n in self.stored_shape)
        return np.asarray(self.read(index))

    def pick(self, axis: int, k: int) -> "Variable":
        shape = self.shape[:axis] + self.shape[axis + 1 :]
        return Variable(
            shape, self.dtype, lambda key: self[(*key[:axis], k, *key[axis:])], self.attributes
        )


# A struct or group, whose members are made when asked for; a cell or struct array; or an array.
Node = dict[str, Callable[[], "Node"]] | list["Node"] | Variable


def too_deep(path: Path) -> InputError:
    return InputError(f"{path} nests its variables over {MAX_DEPTH} deep, or in a loop.")


def with_fields(variable: Variable) -> Node:
    return fields_of(variable) if variable.dtype.names else variable


def fields_of(rows: Variable) -> dict[str, Callable[[], Node]]:
    def one(name: str) -> Node:
        return Variable(rows.stored_shape, rows.dtype[name], lambda key: rows.read(key)[name])

    return {name: partial(one, name) for name in rows.dtype.names or ()}


def cell(parts: list[Node]) -> Node:
    """A cell array of names is one array of text."""
    texts = [p for p in parts if isinstance(p, Variable) and p.dtype.kind == "U"]
    if parts and len(texts) == len(parts):
        return Variable.of(np.array(["".join(text[()].ravel().tolist()) for text in texts]))
    return parts
