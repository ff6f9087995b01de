"""Receptors and odors as vectors. The logarithm of an affinity is their product."""

import numpy as np

from ..dynamics import Floats, stream
from ..settings.mouse import MouseSettings

_ACID_SHARE = 0.4
_CLUSTER_OFFSET, _CLUSTER_SD = 1.6, 0.8
_ACID_LEAN, _OTHER_LEAN = 2.0, -0.4


def receptors(n: int, settings: MouseSettings) -> tuple[Floats, Floats]:
    """(receptor, dimension), and each one's cluster. A mouse with fewer has the first `n`."""
    size = settings.receptor_dimensions
    points = stream(settings.receptor_seed, "receptors").standard_normal((n, size))
    if settings.receptor_cloud == "hull":
        points *= np.sqrt(size) / np.linalg.norm(points, axis=1, keepdims=True)
    if settings.receptor_clusters == 1:
        return points, np.zeros(n)
    clusters = (stream(settings.receptor_seed, "clusters").random(n) > _ACID_SHARE).astype(float)
    points *= _CLUSTER_SD
    points[:, 0] += _CLUSTER_OFFSET * (1 - 2 * clusters)
    return points, clusters


def odor_directions(odors: list[str], settings: MouseSettings) -> Floats:
    """Unit vectors as (odor, dimension). An acid is an odor with "acid" in its name."""
    directions = np.empty((len(odors), settings.receptor_dimensions))
    for direction, odor in zip(directions, odors, strict=True):
        direction[:] = stream(settings.receptor_seed, "odor", odor).standard_normal(len(direction))
        if settings.receptor_clusters == 2:
            direction[0] += _ACID_LEAN if "acid" in odor.casefold() else _OTHER_LEAN
        direction /= np.linalg.norm(direction)
    return directions
