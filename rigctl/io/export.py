"""Sends a session out."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

from rigctl.core.progress import Progress
from rigctl.errors import InputError, suggest
from rigctl.storage.drafts import drafted
from rigctl.storage.session import Session

# By module name, since the NWB library is optional and slow to load.
_WRITERS = {
    "nwb": "rigctl.io.nwb.to_nwb",
    "csv": "rigctl.io.writers.to_csv",
    "mat": "rigctl.io.writers.to_mat",
}
FORMATS = tuple(_WRITERS)


def write(session: Session, out: Path, to: str, progress: Progress) -> None:
    """`out` appears whole, or not at all."""
    if (kind := to.strip().lower()) not in FORMATS:
        raise InputError(f'There is no format "{to}". {suggest(to, FORMATS)}')
    if session.path.resolve() in out.resolve().parents:
        raise InputError(f"{out} lies inside the session that it would export.")
    if not session.segments:
        raise InputError(f"{session.path} holds no data.")
    writer = import_module(_WRITERS[kind])
    if kind == "csv":
        with new_folder(out) as draft:
            writer.write(session, draft, progress)
        return
    with drafted(out) as draft:
        writer.write(session, draft, progress)


@contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """Like `drafted`, but the user may have made the folder already."""
    with suppress(OSError):
        out.rmdir()  # only if it is empty
    with drafted(out) as draft:
        draft.mkdir()
        yield draft
