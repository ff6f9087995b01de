"""Lays out a new session, and each new segment of one."""

import os
import platform
import uuid
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from rigctl.core.arrays import Array
from rigctl.model.events import End
from rigctl.model.settings import AnalysisSettings
from rigctl.model.streams import EVENTS, Stream

from . import nodes
from .drafts import drafted
from .stream import BULK_CHUNK_BYTES, save_array

FORMAT = 1


def create_session(
    path: Path, about: Mapping[str, Any], settings: AnalysisSettings, rois: Array | None
) -> None:
    """`about` says what the session is of: its kind, rig, protocol, seed and so on.

    It gets a new `id`, unless it is a replay and `about` has that of its source.
    """
    attributes = {
        "id": uuid.uuid4().hex,
        **about,
        "rigctl_format": FORMAT,
        "analysis": settings.model_dump(mode="json"),
    }
    with drafted(path) as draft:
        nodes.write_group(draft, attributes)
        nodes.write_group(draft / "segments")
        if rois is not None:
            save_array(draft / "rois", rois, ("row", "column"))


def segment_path(session: Path, index: int) -> Path:
    return session / "segments" / str(index)


def count_segments(session: Path) -> int:
    """By the highest number, so that a lost segment is an error and not an early end."""
    names = os.listdir(folder) if (folder := session / "segments").is_dir() else []  # noqa: PTH208
    for index in sorted((int(name) for name in names if name.isdecimal()), reverse=True):
        if nodes.exists(path := segment_path(session, index)) or any(path.glob("*/c.*")):
            return index + 1
    return 0


def create_segment(
    session: Path, streams: Iterable[Stream], about: Mapping[str, Any], *, bulk: bool = False
) -> int:
    """Empty arrays for a new segment. With `bulk`, their chunks suit data that is not live."""
    index = count_segments(session)
    path = segment_path(session, index)
    path.mkdir(parents=True, exist_ok=True)
    names = []
    for stream in streams:
        large = bulk and stream.rate_hz
        nodes.create_array(
            path / stream.name, stream, BULK_CHUNK_BYTES // stream.row_bytes if large else None
        )
        names.append(stream.name)
    attributes = {
        "id": uuid.uuid4().hex,  # a replay's `about` has that of its source
        **about,
        "streams": names,
        "started": datetime.now().astimezone().isoformat(timespec="seconds"),
        "versions": _versions(),
    }
    # Last, because a segment counts only once this file is there.
    nodes.write_group(path, attributes)
    return index


@cache
def _versions() -> dict[str, str]:
    found = {name: version(name) for name in ("rigctl", "numpy", "scipy", "tensorstore")}
    return found | {"python": platform.python_version()}


def mark_end(session: Path, end: End) -> None:
    """Record how a segment ended when its event log can no longer be written."""
    path = segment_path(session, end.segment)
    about = nodes.read_node(path)["attributes"]
    nodes.write_group(path, about | {"end": end.model_dump(mode="json")})


def run_log_path(session: Path, segment: int) -> Path:
    """Inside an array's folder, which is the only place where zarr ignores a plain file."""
    return segment_path(session, segment) / EVENTS / "run.log"


def store_run_log(session: Path, segment: int, text: str) -> None:
    run_log_path(session, segment).write_text(text, encoding="utf-8")
