"""Ways to turn an animal's responses into one vector for each stimulus."""

from collections.abc import Callable

import numpy as np

from rigctl.core.arrays import Array

from . import hash_code
from .data import Animal, Encoder, Options
from .vectors import order_weights, primacy_weights, q_vectors, unit

Code = Callable[[Animal, Array, Options], Encoder]
"""Given an animal and its glomeruli's clusters, does the work that needs no coordinates."""

JOINS = ("direct", "stacked", "averaged")
PRIMACY_SIZES = range(1, 21)


def order(animal: Animal, clusters: Array, options: Options) -> Encoder:
    rng = options.rng(f"ranks of {animal.name}") if options.published else None
    return _joined(lambda latency_s: order_weights(latency_s, rng), animal, clusters, options)


def primacy(animal: Animal, clusters: Array, options: Options) -> Encoder:
    sizes = list(dict.fromkeys([options.primacy_size, *PRIMACY_SIZES]))
    joined = _joined(lambda latency_s: primacy_weights(latency_s, sizes), animal, clusters, options)

    def encode(coordinates: Array) -> dict[str, Array]:
        found = joined(coordinates)
        return {f"{join}, p = {p}": found[join][k] for join in JOINS for k, p in enumerate(sizes)}

    return encode


CODES: dict[str, Code] = {"order": order, "primacy": primacy, "hash": hash_code.code}


def _joined(
    weigh: Callable[[Array], Array], animal: Animal, clusters: Array, options: Options
) -> Encoder:
    whole = weigh(animal.latency_s)
    parts = [
        (members, weigh(animal.latency_s[members]) if members.any() else whole[:0])
        for members in (clusters == 0, clusters == 1)
    ]

    def encode(coordinates: Array) -> dict[str, Array]:
        first, second = (q_vectors(coordinates[members], weights) for members, weights in parts)
        stacked = np.concatenate([first, second], axis=-1)
        found = q_vectors(coordinates, whole), stacked, (first + second) / 2
        return {j: q if options.published else unit(q) for j, q in zip(JOINS, found, strict=True)}

    return encode
