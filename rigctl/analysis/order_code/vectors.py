"""Q-vectors: the direction in receptor space from which an odor's wave of activation comes.

Latencies have glomeruli on their first axis, and stimuli on any others. NaN is no response.
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from rigctl.core.arrays import Array

from .. import glomeruli

Inverse = Literal["pseudoinverse", "projection"]


def ranks(latency_s: Array, rng: np.random.Generator | None = None) -> Array:
    """Non-responders share the last rank or, given `rng`, come last in a random order."""
    return np.apply_along_axis(glomeruli.ranks, 0, latency_s, rng)


def primacy(latency_s: Array, size: ArrayLike = 10) -> Array:
    """1 for the first responders. Several sizes add a second axis."""
    sizes = np.asarray(size)[..., None]
    return np.apply_along_axis(lambda row: glomeruli.primacy_weights(row, sizes).T, 0, latency_s)


def order_weights(latency_s: Array, rng: np.random.Generator | None = None) -> Array:
    """Weigh glomeruli by their rank in latency, with positive weights for the early ones.

    As printed, the paper's have the opposite sign.

    Parameters
    ----------
    latency_s : array of (glomerulus, ...)
        In seconds. NaN means no response.
    rng : numpy.random.Generator, optional
        Ranks the non-responders last in a random order, as Samoilova et al. do. By default they
        share one rank.
    """
    return _standardised(-ranks(latency_s, rng) * np.isfinite(latency_s).any(axis=0))


def primacy_weights(latency_s: Array, size: ArrayLike = 10) -> Array:
    """Weigh glomeruli by whether they are in the primacy set.

    Parameters
    ----------
    latency_s : array of (glomerulus, ...)
        In seconds. NaN means no response.
    size : int or array
        How many of the earliest make the set. With several sizes, it gives weights for each.
    """
    return _standardised(primacy(latency_s, size))


def q_vectors(coordinates: Array, weights: Array) -> Array:
    """The direction in receptor space from which each stimulus's wave of activity comes.

    Parameters
    ----------
    coordinates : array of (glomerulus, dimension)
        In the receptor space, as `embed` gives them.
    weights : array of (glomerulus, stimulus...)
        From `order_weights` or `primacy_weights`.

    Returns
    -------
    numpy.ndarray
        As (stimulus..., dimension). Glomeruli that all tie have no direction, and give zeros.
    """
    return np.tensordot(weights, coordinates, (0, 0))


def unit(vectors: Array) -> Array:
    """Vectors scaled to length 1, so that the number of glomeruli does not count. Zeros stay."""
    scaled: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)
    return scaled


def drive(coordinates: Array, q: Array, inverse: Inverse = "pseudoinverse") -> Array:
    """How early the wave of each of (stimulus, dimension) reaches each glomerulus; high is early.

    The pseudoinverse is the paper's Eq. 5. The projection of its Results is misled by a long cloud.
    """
    centred = coordinates - coordinates.mean(axis=0)
    found: Array = (np.linalg.pinv(centred).T if inverse == "pseudoinverse" else centred) @ q.T
    return found


def _standardised(scores: Array) -> Array:
    centred = scores - scores.mean(axis=0)
    length = np.linalg.norm(centred, axis=0)
    weights: Array = np.divide(centred, length, out=np.zeros_like(centred), where=length > 1e-9)
    return weights
