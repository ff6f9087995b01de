"""The variables of an HDF5 file, and of MATLAB's version 7.3, which is one."""

import weakref
from collections.abc import Callable
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from rigctl.errors import InputError

from .opening import library, reading, require_size
from .variable_tree import MAX_DEPTH, MAX_VARIABLES, Node, Variable, cell, too_deep, with_fields


def open_hdf5(path: Path) -> dict[str, Callable[[], Node]]:
    reader = _Reader(path)
    return reader.members(reader.file, 0)


class _Reader:
    """The file stays open for as long as any of its variables is held."""

    def __init__(self, path: Path) -> None:
        self.h5py, self.path, self.followed = library("h5py", "files"), path, 0
        self.file = self.h5py.File(path, "r")
        weakref.finalize(self, self.file.close)

    def members(self, group: Any, depth: int) -> dict[str, Callable[[], Node]]:
        inside = (self.h5py.HardLink, self.h5py.SoftLink)  # not links to other files
        return {
            name: partial(self.member, group, name, depth + 1)
            for name in group
            if not name.startswith("#") and isinstance(group.get(name, getlink=True), inside)
        }

    def member(self, group: Any, name: Any, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise too_deep(self.path)
        item = group.get(name)
        if not isinstance(item, self.h5py.Group | self.h5py.Dataset):
            return {}
        kind = _text(item.attrs.get("MATLAB_class", ""))
        if isinstance(item, self.h5py.Group):
            if "MATLAB_sparse" in item.attrs:
                return self.sparse(item)
            # In a struct array, each field is a list of references that has no class of its own.
            fields = [] if kind != "struct" else list(item.values())
            if fields and all("MATLAB_class" not in f.attrs and self.refers(f) for f in fields):
                lists = {key: item[key][()].ravel() for key in item}
                return [
                    {key: partial(self.follow, refs[k], depth) for key, refs in lists.items()}
                    for k in range(fields[0].size)
                ]
            return self.members(item, depth)
        if item.shape is None or item.attrs.get("MATLAB_empty") or item.external:
            return Variable.of(np.empty(0))
        if self.refers(item):
            return cell([self.follow(ref, depth) for ref in item[()].ravel()])
        if kind == "char":
            return Variable.of(np.array(["".join(map(chr, row)) for row in item[()].T]))
        if "MATLAB_object_decode" in item.attrs:  # a table, string or other object
            return {}
        is_text = self.h5py.check_string_dtype(item.dtype)

        def read(key: tuple[Any, ...]) -> Any:
            with reading(self.path, "HDF5"):
                if is_text:
                    return np.asarray(item.asstr(errors="replace")[key], str)
                return np.asarray(item[key[::-1]]).T if kind else item[key]  # MATLAB reverses axes

        shape = item.shape[::-1] if kind else item.shape
        attributes = {key.casefold(): _text(item.attrs[key]) for key in item.attrs}
        return with_fields(
            Variable(shape, np.dtype(str) if is_text else item.dtype, read, attributes)
        )

    def refers(self, item: Any) -> bool:
        return hasattr(item, "dtype") and self.h5py.check_ref_dtype(item.dtype) is not None

    def follow(self, reference: Any, depth: int) -> Node:
        self.followed += 1
        if self.followed > MAX_VARIABLES:
            raise InputError(f"{self.path} holds over {MAX_VARIABLES} cells.")
        return self.member(self.file, reference, depth + 1) if reference else {}

    def sparse(self, group: Any) -> Node:
        from scipy.sparse import csc_array

        shape = int(group.attrs["MATLAB_sparse"]), len(group["jc"]) - 1
        require_size(self.path, 8 * prod(shape))
        parts: list[Any] = [
            group[name][()] if name in group else [] for name in ("data", "ir", "jc")
        ]
        matrix = csc_array((parts[0], parts[1], parts[2]), shape=shape)
        matrix.check_format()
        return Variable.of(matrix.toarray())


def _text(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value
