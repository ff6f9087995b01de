"""Finds drivers, protocols and backends through entry points, ours and a lab's alike."""

from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import Any

from rigctl.errors import InputError, suggest


@cache
def _installed() -> EntryPoints:
    # One scan of the environment serves every group.
    everything: Any = entry_points()
    groups = [group for group in everything.groups if group.startswith("rigctl.")]
    return EntryPoints(point for group in groups for point in everything.select(group=group))


def names(kind: str) -> list[str]:
    return sorted(_installed().select(group=f"rigctl.{kind}").names)


def load(kind: str, name: str) -> Any:
    if name not in names(kind):
        raise InputError(f'no {kind} plug-in is named "{name}". {suggest(name, names(kind))}')
    return _installed().select(group=f"rigctl.{kind}")[name].load()


def name_of(kind: str, cls: type) -> str:
    """The registered name of a class or, for a script's own class, its import path."""
    path = f"{cls.__module__}:{cls.__qualname__}"
    return next((p.name for p in _installed().select(group=f"rigctl.{kind}", value=path)), path)
