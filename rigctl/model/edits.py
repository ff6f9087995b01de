"""A user's corrections to a session. They are appended; the raw data never changes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from rigctl.core.arrays import Array

EXCLUDE, ROIS, MOVIE = "exclude", "rois", "movie"


@dataclass(frozen=True)
class Edit:
    kind: str
    details: dict[str, Any] = field(default_factory=dict)
    """Plain JSON."""
    values: Array | None = None
    when: str | None = None
    """Set as it is stored."""


def holds_rois(edit: Edit) -> bool:
    """Whether an edit sets the ROIs, as an attached movie may."""
    return edit.kind in (ROIS, MOVIE) and edit.values is not None


def excluded(edits: Iterable[Edit]) -> dict[int, str]:
    """The reason for each trial that is left out. A reason of None takes a trial back in."""
    reasons = {e.details["trial"]: e.details["reason"] for e in edits if e.kind == EXCLUDE}
    return {trial: reason for trial, reason in reasons.items() if reason is not None}
