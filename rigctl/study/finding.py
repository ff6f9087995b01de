"""Finds the sessions in a study's folder, and gives each a short name."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rigctl.errors import InputError, RigctlError
from rigctl.exchange.variables import natural
from rigctl.storage import nodes
from rigctl.storage.derived import live_path
from rigctl.storage.session import read_about


def sessions_in(paths: Iterable[Path]) -> list[Path]:
    """Each once. A folder that is no session, whole or damaged, stands for those under it."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: there is no such session.")
        holds_many = path.is_dir() and not is_session(path) and path.suffix != ".zarr"
        found |= {one.resolve(): one for one in (find_sessions(path) if holds_many else [path])}
    return list(found.values())


def find_sessions(folder: Path) -> list[Path]:
    """At any depth, damaged ones included. Of a session and its replays, the latest stands."""
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder.")
    found = []
    for parent, inner, _ in os.walk(folder):
        if is_session(path := Path(parent)):
            found.append(path)
            inner.clear()
        inner[:] = [name for name in inner if not name.endswith(".partial") and name[0] != "."]
    if not found:
        raise InputError(f"{folder} holds no rigctl session. `rigctl import` makes one.")
    latest = {_original(path, found): path for path in sorted(found, key=_written)}
    return sorted(latest.values(), key=lambda path: natural(str(path)))


def is_session(path: Path) -> bool:
    """By any part that is left of it."""
    has_segments = nodes.exists(path) and (path / "segments").is_dir()
    return has_segments or nodes.exists(path / "segments") or nodes.exists(live_path(path))


def short_names(paths: Iterable[Path]) -> list[str]:
    """Each one's own name or, if two share it, as much of every path as tells them apart."""
    whole = [path.resolve().parts for path in paths]
    for n in range(1, max(map(len, whole)) + 1):
        if len(set(names := ["/".join(parts[-n:]) for parts in whole])) == len(whole):
            break
    return names


def _written(path: Path) -> float:
    return path.stat().st_mtime


def _original(path: Path, among: list[Path]) -> Path:
    """A replay names its source, which is looked for beside it first."""
    seen = {path}
    with suppress(RigctlError):
        while name := read_about(path).get("replay_of"):
            named = [other for other in among if other.name == name and other not in seen]
            if not named or (len(named) > 1 and path.with_name(name) not in named):
                return path.with_name(name)
            seen.add(path := named[0] if len(named) == 1 else path.with_name(name))
    return path
