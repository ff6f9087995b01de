"""What every reader checks first, and how it words a library's failure."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rigctl.errors import InputError, RigctlError, extra

MAX_WHOLE_BYTES = 2 << 30
"""Of anything that its format's library can only read whole."""


def library(module: str, extra_name: str) -> Any:
    try:
        return extra(module, extra_name)
    except RigctlError as error:
        raise InputError(f"{module} is not installed: {error}") from None


def require_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")


def require_size(what: object, n_bytes: float, limit: int = MAX_WHOLE_BYTES) -> None:
    if n_bytes > limit:
        raise InputError(
            f"{what} holds {n_bytes / 2**30:.1f} GB, and the limit for its format is "
            f"{limit >> 30} GB. Split it, or save it as HDF5 or .npy."
        )


def unpacked_bytes(path: Path) -> int:
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into an `InputError`."""
    require_file(path)
    try:
        yield
    except (RigctlError, PermissionError):
        raise
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise InputError(f"{path} cannot be read as {kind}: {cause}.") from error
