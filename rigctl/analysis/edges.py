"""Edges of two-level signals, such as valve and exposure lines."""

import numpy as np

from rigctl.core.arrays import Array


def edges(values: Array, low: float, high: float, was_high: bool) -> tuple[Array, Array]:
    """The samples at which `values` rises above `high`, and falls back below `low`."""
    decided = np.flatnonzero((values > high) | (values < low))
    states = values[decided] > high
    changed = states != np.concatenate([[was_high], states[:-1]])
    return decided[changed & states], decided[changed & ~states]
