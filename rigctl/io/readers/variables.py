"""Named arrays in NumPy, MATLAB and HDF5 files. Nothing is unpickled."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, partial
from itertools import islice
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from rigctl.errors import InputError, suggest

from .opening import reading, require_size, unpacked_bytes
from .variable_tree import (
    MAX_DEPTH,
    MAX_VARIABLES,
    Node,
    Variable,
    cell,
    fields_of,
    too_deep,
    with_fields,
)

SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".hdf", ".he5")


@dataclass(frozen=True)
class FoundVariable:
    name: str
    variable: Variable
    beside: dict[str, Callable[[], Node]]
    """The members of the struct or group that holds it."""


class Variables:
    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path, _kind(path)):
            self.root = _open(path)

    def find(self, name: str) -> list[FoundVariable]:
        """`a.b` or `a/b` is a member, `a(2)` counts from 1, and `*` or a cell gives several."""
        found: list[tuple[str, Node, Any]] = [("", self.root, {})]
        steps = [name] if name in self.root else re.findall(r"[({]\s*\d+\s*[)}]|[^./({]+", name)
        with reading(self.path, _kind(self.path)):
            for step in steps:
                found = [new for old in found for new in self._step(*old, step.strip())]
            arrays = [one for old in found for one in self._arrays(*old, members=False)]
        if not arrays:
            raise InputError(f'{self.path}: "{name}" is not an array. {self.choices()}')
        return arrays

    def names(self) -> list[str]:
        """Of the arrays that hold several numbers; a cell array is named once."""
        with reading(self.path, _kind(self.path)):
            every = list(islice(self._arrays("", self.root, {}, members=True), MAX_VARIABLES + 1))
        if len(every) > MAX_VARIABLES:
            raise InputError(f"{self.path} holds over {MAX_VARIABLES} variables. Name one.")
        usable = (f.name for f in every if f.variable.numeric and prod(f.variable.shape) > 1)
        return list(dict.fromkeys(re.sub(r"\(\d+\)", "", name) for name in usable))

    def choices(self) -> str:
        names = self.names()
        more = ", ..." if len(names) > 30 else ""
        return (
            f"Write FILE:VARIABLE, with one of: {', '.join(names[:30])}{more}."
            if names
            else "It holds no array of numbers."
        )

    def _step(self, at: str, node: Node, beside: Any, step: str) -> Iterator[tuple[str, Node, Any]]:
        if step[:1] in "({":
            k, count = int(step[1:-1]), len(node) if isinstance(node, list) else 1
            if isinstance(node, Variable) and len(node.shape) > 1:
                count = min(node.shape)
            if not 1 <= k <= count:
                raise InputError(f'{self.path}: "{at}" has parts 1 to {count}, and no {k}.')
            if isinstance(node, list):
                node = node[k - 1]
            elif isinstance(node, Variable) and count > 1:
                node = node.pick(node.shape.index(count), k - 1)
            yield f"{at}({k})", node, beside
        elif isinstance(node, list):
            for k, part in enumerate(node, 1):
                yield from self._step(f"{at}({k})", part, beside, step)
        else:
            members = node if isinstance(node, dict) else {}
            keys = (
                [step]
                if step in members
                else [key for key in members if fnmatchcase(key.casefold(), step.casefold())]
            )
            if not keys:
                place = f' in "{at}"' if at else ""
                raise InputError(
                    f'{self.path} has no variable "{step}"{place}. {suggest(step, members)}'
                )
            for key in sorted(keys, key=natural):
                yield f"{at}.{key}".lstrip("."), members[key](), members

    def _arrays(
        self, at: str, node: Node, beside: Any, *, members: bool, depth: int = 0
    ) -> Iterator[FoundVariable]:
        if depth > MAX_DEPTH:
            raise too_deep(self.path)
        deeper = partial(self._arrays, members=members, depth=depth + 1)
        if isinstance(node, Variable):
            yield FoundVariable(at, node, beside)
        elif isinstance(node, list):
            for k, part in enumerate(node, 1):
                yield from deeper(f"{at}({k})", part, beside)
        elif members:
            for key, member in node.items():
                yield from deeper(f"{at}.{key}".lstrip("."), member(), node)


def natural(name: str) -> str:
    """A sort key that puts trial2 before trial10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name.casefold())


def _kind(path: Path) -> str:
    return {".npy": "NumPy", ".npz": "NumPy", ".mat": "MATLAB"}.get(path.suffix.lower(), "HDF5")


def _open(path: Path) -> dict[str, Callable[[], Node]]:
    if (suffix := path.suffix.lower()) == ".npy":
        return _npy(path)
    if suffix == ".npz":
        require_size(path, unpacked_bytes(path))
        with np.load(path, allow_pickle=False) as archive:
            return {name: cache(partial(_npz, path, name)) for name in archive}
    if suffix == ".mat":
        from scipy.io import matlab

        if matlab.matfile_version(str(path))[0] < 2:
            listed = [v for v in matlab.whosmat(str(path)) if not v[0].startswith("__")]
            return {name: cache(partial(_mat, path, name, shape)) for name, shape, _ in listed}
    from .hdf5 import open_hdf5

    return open_hdf5(path)


def _npy(path: Path) -> dict[str, Callable[[], Node]]:
    def mapped() -> Any:  # anew for each read, so that the pages read do not add up
        return np.lib.format.open_memmap(path, mode="r")

    try:
        shape, dtype = mapped().shape, mapped().dtype
    except ValueError as error:
        if "Python objects" not in str(error):
            raise
        raise _pickled(path) from None
    if dtype.names:
        return fields_of(Variable(shape, dtype, lambda key: np.array(mapped()[key])))
    return {path.stem: lambda: Variable(shape, dtype, lambda key: np.array(mapped()[key]))}


def _npz(path: Path, name: str) -> Node:
    with np.load(path, allow_pickle=False) as archive:
        try:
            return with_fields(Variable.of(archive[name]))
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise

    def refuse(key: Any) -> Any:
        raise _pickled(path)

    return Variable((), np.dtype(object), refuse)


def _pickled(path: Path) -> InputError:
    return InputError(
        f"{path} holds pickled Python objects, which can run code as they load, so rigctl leaves "
        "them alone. Save plain arrays of numbers instead."
    )


def _mat(path: Path, name: str, shape: tuple[int, ...]) -> Node:
    from scipy.io import loadmat

    require_size(f"{path}: {name}", 8 * prod(shape))
    return _from_mat(path, loadmat(str(path), variable_names=[name])[name], 0)


def _from_mat(path: Path, value: Any, depth: int) -> Node:
    if depth > MAX_DEPTH:
        raise too_deep(path)
    if hasattr(value, "toarray"):
        require_size(path, 8 * prod(value.shape))
        value = value.toarray()
    value = np.asarray(value)
    deeper = partial(_from_mat, path, depth=depth + 1)
    if names := value.dtype.names:
        structs: list[Node] = [
            {name: partial(deeper, one[name]) for name in names} for one in value.ravel("F")
        ]
        return structs[0] if len(structs) == 1 else structs
    if value.dtype == object and value.ndim:
        return cell([deeper(part) for part in value.ravel("F")])
    return Variable.of(value)
