"""Finds the sessions in a study's folder, and gives each a short name."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rigctl.errors import InputError
from rigctl.io.readers.variables import natural
from rigctl.storage import nodes
from rigctl.storage.derived import live_path

from .copies import find_copies


@dataclass(frozen=True)
class FoundSessions:
    paths: list[Path]
    copies: dict[Path, Path]
    """Each copy or replay that does not count, with the session that counts in its place."""
    problems: list[str]


def sessions_in(paths: Sequence[Path]) -> FoundSessions:
    """A folder that is no session, whole or damaged, stands for the recordings under it.

    A session that is named itself is always among the paths, even if it is a copy of another.
    """
    every: dict[Path, Path] = {}
    named = set()
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: there is no such session.")
        if path.is_dir() and not is_session(path) and path.suffix != ".zarr":
            every |= {one.resolve(): one for one in _sessions_under(path)}
        else:
            every[path.resolve()] = path
            named.add(path.resolve())
    copies, problems = find_copies(list(every.values()))
    kept = [path for resolved, path in every.items() if resolved in named or path not in copies]
    return FoundSessions(kept, copies, problems)


def find_sessions(folder: Path) -> FoundSessions:
    """At any depth, damaged ones included, and each recording once."""
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder.")
    return sessions_in([folder])


def _sessions_under(folder: Path) -> list[Path]:
    found = []
    for parent, inner, _ in os.walk(folder):
        if is_session(path := Path(parent)):
            found.append(path)
            inner.clear()
        inner[:] = [name for name in inner if not name.endswith(".partial") and name[0] != "."]
    if not found:
        raise InputError(f"{folder} holds no rigctl session. `rigctl import` makes one.")
    return sorted(found, key=lambda path: natural(str(path)))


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
