"""Sends a session out."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

from rigctl.errors import InputError, suggest
from rigctl.storage.create import drafted
from rigctl.storage.nodes import patiently
from rigctl.storage.session import Session
from rigctl.storage.stream import refuse_existing

from .progress import Progress

FORMATS = ("nwb", "csv", "mat")


def write(session: Session, out: Path, to: str, progress: Progress) -> None:
    """`out` appears whole, or not at all."""
    if (kind := to.strip().lower()) not in FORMATS:
        raise InputError(f'There is no format "{to}". {suggest(to, FORMATS)}')
    if session.path.resolve() in out.resolve().parents:
        raise InputError(f"{out} lies inside the session that it would export.")
    if not session.segments:
        raise InputError(f"{session.path} holds no data.")
    writer = import_module(f"{__package__}.to_{kind}")
    if kind == "csv":
        with new_folder(out) as draft:
            writer.write(session, draft, progress)
        return
    refuse_existing(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    draft = out.with_name(f"{out.name}.{os.getpid()}.partial")
    try:
        writer.write(session, draft, progress)
        refuse_existing(out)
        patiently(draft.rename, out)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """Like `drafted`, but the user may have made the folder already."""
    with suppress(OSError):
        out.rmdir()  # only if it is empty
    with drafted(out) as draft:
        draft.mkdir()
        yield draft
