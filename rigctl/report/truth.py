"""Reads a simulated session's ground truth."""

from rigctl.storage import nodes
from rigctl.storage.array import StoredArray
from rigctl.storage.session import Session


def stored(session: Session, segment: int, name: str) -> StoredArray | None:
    path = session.path / "truth" / str(segment) / name
    return StoredArray(path) if nodes.exists(path) else None
