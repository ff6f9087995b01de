"""What the online analysis has found so far."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rigctl.analysis.arrays import Array


@dataclass
class Results:
    """`summary` is plain JSON. `arrays` holds the curves and images behind it."""

    summary: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)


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
