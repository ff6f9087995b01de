"""What the online analysis has found so far."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rigctl.core.arrays import Array

from .events import TrialRecord


@dataclass
class Results:
    """`summary` is plain JSON. `arrays` holds the curves and images behind it."""

    summary: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Observation:
    """One trial's response in each ROI. A latency of NaN means no response."""

    trial: TrialRecord
    latency_s: Array
    amplitude: Array


def plain(value: Any) -> Any:
    """Numbers and arrays for JSON, with null for NaN."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return value


def counted(n: int, noun: str) -> str:
    return f"1 {noun}" if n == 1 else f"{n or 'no'} {noun}s"
