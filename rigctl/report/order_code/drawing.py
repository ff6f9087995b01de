"""What the order-code figures share."""

from typing import Any

import numpy as np

from rigctl.core.arrays import Array
from rigctl.report.style import BLUE, GREEN, ORANGE, RED

CLUSTER_COLOURS = (RED, BLUE)
JOIN_COLOURS = {"direct": "black", "stacked": ORANGE, "averaged": GREEN}
Found = dict[str, Any]
"""Each part of the report adds its figures for results.json to one of these."""


def principal_plane(vectors: Array, basis: Array | None = None) -> Array:
    """On the first two principal axes of `basis`, or of the vectors themselves."""
    flat = (vectors if basis is None else basis).reshape(-1, vectors.shape[-1])
    centred = flat - flat.mean(axis=0)
    plane: Array = vectors @ np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
    return plane


def as_plane(axis: Any, title: str, name: str = "Dimension") -> None:
    axis.set(title=title, xlabel=f"{name} 1", ylabel=f"{name} 2")
    axis.set_aspect("equal", adjustable="datalim")


def mean_of(values: Any) -> float:
    """Without NaN; NaN if nothing is left."""
    known = np.asarray(values, dtype=float)
    known = known[np.isfinite(known)]
    return float(known.mean()) if known.size else np.nan
