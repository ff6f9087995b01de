"""The fly's hash as one more code for the decoders."""

from functools import cache

import numpy as np

from rigctl.analysis.fly_hash.hashing import FlyHash
from rigctl.core.arrays import Array

from .data import Animal, Encoder, Options

_N_INPUTS, _N_CELLS = 256, 1000
_POOLED = 0.05  # of the glomeruli; one alone would differ too much between animals


def code(animal: Animal, clusters: Array, options: Options) -> Encoder:
    """Glomeruli are not matched between animals, so the wiring is laid out in receptor space.

    Each input of the hash has a direction there, and sums the glomeruli that lie most nearly
    in it. A cell then sums like glomeruli in every animal.
    """
    n_glomeruli, *stimuli = animal.amplitude.shape
    amplitudes = np.nan_to_num(animal.amplitude).reshape(n_glomeruli, -1).T

    def encode(coordinates: Array) -> dict[str, Array]:
        fly, directions = _wiring(options.seed, coordinates.shape[1])
        centred = coordinates - coordinates.mean(axis=0)
        bearings = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)
        nearest = np.argsort(-directions @ bearings.T)[:, : max(1, round(_POOLED * n_glomeruli))]
        pools = np.zeros((_N_INPUTS, n_glomeruli))
        np.put_along_axis(pools, nearest, 1, axis=1)
        tags = fly.tags(amplitudes @ pools.T)
        vectors = tags / np.sqrt(np.maximum(tags.sum(axis=1, keepdims=True), 1))
        return {"tags": vectors.astype(np.float32).reshape(*stimuli, -1)}

    return encode


@cache
def _wiring(seed: int, n_dims: int) -> tuple[FlyHash, Array]:
    directions = np.random.default_rng([seed, n_dims]).standard_normal((_N_INPUTS, n_dims))
    return FlyHash(_N_INPUTS, seed=seed, n_cells=_N_CELLS), directions
