"""The messages between the window and its helper processes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Call:
    """Replies with what the function returns."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    reports_progress: bool


@dataclass(frozen=True)
class ProgressReport:
    what: str
    share: float
