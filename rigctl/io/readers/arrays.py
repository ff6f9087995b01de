"""A user's array, from FILE or FILE:VARIABLE."""

import os
import re
from math import prod
from pathlib import Path

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError

from .opening import library, reading, require_size
from .variables import FoundVariable, Variables

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8")


def split_source(text: str) -> tuple[Path, str]:
    """The file, and what follows its colon. A drive letter's colon is part of the file."""
    name, colon, rest = text.rpartition(":")
    is_drive = re.fullmatch(r"(\\\\\?\\)?[A-Za-z]", name) and re.match(r"[\\/]", rest)
    if not colon or is_drive or Path(text).exists():
        name, rest = text, ""
    return Path(name).expanduser(), rest.strip()


def find_one(variables: Variables, name: str) -> list[FoundVariable]:
    """With no name, the file must hold only one array."""
    names = [name] if name else variables.names() or list(variables.root)
    if len(names) != 1:
        raise InputError(f"{variables.path}: which variable? {variables.choices()}")
    return variables.find(names[0])


def read_array(source: str | os.PathLike[str]) -> Array:
    """From NumPy, MATLAB, HDF5 or TIFF, whole, and without its axes of length 1.

    MATLAB's axes keep MATLAB's order. Cells of one shape are stacked, and cells of names give an
    array of str.
    """
    path, name = split_source(str(source))
    if path.suffix.lower() in TIFF_SUFFIXES:
        with reading(path, "TIFF"), library("tifffile", "files").TiffFile(path) as tiff:
            require_size(path, tiff.series[0].nbytes)
            return np.asarray(tiff.asarray()).squeeze()
    parts = [found.variable for found in find_one(Variables(path), name)]
    if len({part.shape for part in parts}) > 1:
        raise InputError(f'{path}: the parts of "{name}" differ in size. Pick one, as {name}(1).')
    require_size(path, sum(prod(part.shape) * part.dtype.itemsize for part in parts))
    return parts[0][()] if len(parts) == 1 else np.stack([part[()] for part in parts])
