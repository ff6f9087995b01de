"""Finds drivers, protocols, analyses and readers through entry points, ours and a lab's alike."""

from contextlib import suppress
from functools import cache
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from typing import Any

from rigctl.errors import InputError, explain, suggest


@cache
def _installed() -> EntryPoints:
    # One scan of the environment serves every group.
    everything: Any = entry_points()
    groups = [group for group in everything.groups if group.startswith("rigctl.")]
    if "rigctl.online" not in groups:  # an editable install keeps the entry points that it had
        raise InputError(
            "rigctl has been updated since it was installed. In its folder, run "
            "`python -m pip install -e .` again."
        )
    return EntryPoints(point for group in groups for point in everything.select(group=group))


def names(kind: str) -> list[str]:
    return sorted(_installed().select(group=f"rigctl.{kind}").names)


def names_from_labs(kind: str) -> list[str]:
    """Those that are not rigctl's own."""
    points = _installed().select(group=f"rigctl.{kind}")
    return sorted(point.name for point in points if not _is_our_own(point))


def load(kind: str, name: str) -> Any:
    if name not in names(kind):
        raise InputError(f'no {kind} plug-in is named "{name}". {suggest(name, names(kind))}')
    point = _installed().select(group=f"rigctl.{kind}")[name]
    return point.load() if _is_our_own(point) else load_from_lab(kind, name)


def load_from_lab(kind: str, name: str) -> Any:
    """Raises an error that names the plug-in, if it does not load or is not as it must be."""
    points = _installed().select(group=f"rigctl.{kind}", name=name)
    point = next(point for point in points if not _is_our_own(point))
    try:
        loaded = point.load()
        if kind == "online":
            if not hasattr(loaded, "check_class"):
                raise InputError("It must subclass rigctl.online.TrialAnalysis or OnlineAnalysis")
            loaded.check_class(name)
    except Exception as error:
        raise InputError(
            f'The {kind} plug-in "{name}" ({point.value}) does not load. '
            f"{explain(error).rstrip('.')}. Mend it, or uninstall its package."
        ) from error
    return loaded


@cache
def online_analyses() -> dict[str, Any]:
    """Their classes, by name, in the order in which they run.

    A lab's that does not load is left out, so that sessions still open. A run refuses it.
    """
    points = _installed().select(group="rigctl.online")
    classes = {point.name: point.load() for point in points if _is_our_own(point)}
    for name in names_from_labs("online"):
        with suppress(InputError):
            classes[name] = load_from_lab("online", name)
    return dict(sorted(classes.items(), key=lambda item: item[1].order))


def _is_our_own(point: EntryPoint) -> bool:
    return point.module.startswith("rigctl.")


def name_of(kind: str, cls: type) -> str:
    """The registered name of a class or, for a script's own class, its import path."""
    path = f"{cls.__module__}:{cls.__qualname__}"
    return next((p.name for p in _installed().select(group=f"rigctl.{kind}", value=path)), path)
