"""Errors whose message is written for the experimenter: the place, the cause and the way out."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from typing import Any


class RigctlError(Exception):
    """Base of every failure that rigctl can explain."""


class InputError(RigctlError, ValueError):
    """A file, setting or argument cannot be used."""


class DeviceError(RigctlError):
    """A device is missing, or misbehaved."""


class InterlockError(RigctlError):
    """An output would be unsafe."""


class StorageError(RigctlError):
    """A session cannot be written or read."""


class RunError(RigctlError):
    """A run ended in a fault. What was recorded until then is kept."""


class UnsafeError(RunError):
    """A device could not be made safe, so odor may still flow. The message names it."""


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or else lists them."""
    names = list(choices)
    folded = {name.casefold(): name for name in names}
    if near := get_close_matches(wrong.casefold(), folded, n=1):
        return f'Did you mean "{folded[near[0]]}"?'
    if not names:
        return "There are none."
    return "Choose from: " + ", ".join(names[:30]) + (", ..." if len(names) > 30 else ".")


def explain(error: BaseException) -> str:
    """One message for any exception; those that we did not word keep their type."""
    if isinstance(error, RigctlError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return f"{type(error).__name__}: {error}"


def combined(*messages: str | None) -> str:
    """Several messages as one, so that none hides another. None is said twice."""
    kept: list[str] = []
    for message in filter(None, messages):
        if not any(message in other for other in kept):
            kept = [*(other for other in kept if not message.startswith(other)), message]
    return "\n".join(kept)


def extra(module: str, name: str) -> Any:
    """Import an optional package, or say how to install it."""
    try:
        return import_module(module)
    except ImportError:
        raise DeviceError(
            f"it needs the {name} extra. In rigctl's folder, run "
            f'`python -m pip install -e ".[{name}]"`.'
        ) from None
