"""Keeps finished work outside the sessions, which may be read-only."""

import os
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

import platformdirs

from rigctl.core.files import write_atomically

MAX_BYTES = 4 << 30


def folder() -> Path:
    return (
        Path(os.environ.get("RIGCTL_CACHE") or platformdirs.user_cache_path("rigctl")) / "reports"
    )


def fetch(key: str, to: Path) -> bool:
    """Whether there was an intact copy."""
    try:
        shutil.copyfile(kept := folder() / f"{key}.zip", to)
        with zipfile.ZipFile(to) as archive:
            intact = archive.testzip() is None
        kept.touch()
    except (OSError, EOFError, NotImplementedError, RuntimeError, zipfile.BadZipFile):
        return False
    return intact


def keep(key: str, work: Path) -> None:
    """What was used longest ago makes room. A full or locked cache costs only time."""
    with suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
        write_atomically(folder() / f"{key}.zip", work.read_bytes())
        total = 0
        for path in sorted(folder().glob("*.zip"), key=lambda path: -path.stat().st_mtime):
            if (total := total + path.stat().st_size) > MAX_BYTES:
                path.unlink()
