"""Reads every byte of a session, and lists what is damaged."""

from collections.abc import Iterator
from pathlib import Path

from rigctl.errors import StorageError

from . import nodes
from .array import StoredArray
from .create import count_segments
from .session import read_about

_BATCH_BYTES = 32 << 20


def verify(session: Path) -> list[str]:
    read_about(session)
    problems = list(_check(session, ["segments"]))
    if nodes.exists(session / "segments"):
        expected = (session / "segments" / str(k) for k in range(count_segments(session)))
        problems += [f"{path} is missing." for path in expected if not nodes.exists(path)]
    return problems


def _check(path: Path, required: list[str]) -> Iterator[str]:
    try:
        node = nodes.read_node(path)
        if not nodes.is_intact(path):
            yield f"{path / nodes.METADATA} has changed since rigctl wrote it."
            return
    except StorageError as error:
        yield str(error)
        return
    if node["node_type"] == "array":
        yield from _check_chunks(StoredArray(path))
        return
    attributes = node["attributes"]
    names = {child.name for child in path.iterdir() if nodes.exists(child)}
    for name in sorted(names.union(required, attributes.get("streams", ()))):
        yield from _check(path / name, attributes.get("arrays", []) if name == "results" else [])


def _check_chunks(array: StoredArray) -> Iterator[str]:
    size = array.chunk_rows
    batch = size * max(1, _BATCH_BYTES // (size * array.stream.row_bytes))
    for start in range(0, len(array), batch):
        if _damage(array, start, start + batch):
            chunks = range(start, min(start + batch, len(array)), size)
            yield from filter(None, (_damage(array, first, first + size) for first in chunks))


def _damage(array: StoredArray, start: int, stop: int) -> str | None:
    try:
        array.read(start, stop)
    except StorageError as error:
        return str(error)
    return None
