"""New files and folders are built under a draft's name, so that they appear whole or not at all."""

import errno
import os
import platform
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rigctl.core.files import patiently
from rigctl.errors import StorageError

from .stream import refuse_existing

# On a shared disk, a process id means something only together with its computer.
_COMPUTER = f"{zlib.crc32(platform.node().encode()):08x}"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def drafted(path: Path, *, tidy: bool = True) -> Iterator[Path]:
    """Gives the place at which to build `path`. With `tidy`, abandoned drafts beside it go."""
    refuse_existing(path)
    draft = path.with_name(f"{path.name}.{_COMPUTER}.{os.getpid()}.partial")
    try:
        with explaining_full_disk(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            if tidy:
                remove_abandoned(path)
            yield draft
            refuse_existing(path)
            patiently(draft.rename, path)
    finally:
        _remove(draft)


def unused_path(like: Path, ending: str) -> Path:
    """`like` with `ending` for its suffix. If that is taken, "-2", "-3" and so on go before it."""
    candidate, number = like.with_name(f"{like.stem}{ending}"), 1
    while candidate.exists():
        number += 1
        candidate = like.with_name(f"{like.stem}-{number}{ending}")
    return candidate


def remove_abandoned(path: Path) -> None:
    """Delete the drafts that killed programs left: those of `path`, and this computer's others."""
    for draft in path.parent.glob("*.partial"):
        parts = re.fullmatch(r"(?P<name>.+)\.(?P<pid>\d{1,9})\.partial", draft.name)
        if parts and (parts["name"] == path.name or parts["name"].endswith(f".{_COMPUTER}")):
            import psutil

            if not psutil.pid_exists(int(parts["pid"])):
                _remove(draft)


@contextmanager
def explaining_full_disk(path: Path) -> Iterator[None]:
    """For a step that writes `path`, and undoes what it wrote if it fails."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise StorageError(
            f"Cannot write {path}: {os.strerror(error.errno)}. Nothing was changed. Make room on "
            f"its disk, and on that of the temporary folder {tempfile.gettempdir()}, and try again."
        ) from error


def _remove(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft, ignore_errors=True)
    else:
        with suppress(OSError):
            draft.unlink()
