"""The order and primacy codes of Samoilova et al., from glomerular amplitudes and latencies."""

from .clusters import watershed
from .data import Animal, Odor, Options, amplitudes
from .distances import kendall_distances
from .embedding import Embedding, embed
from .study import Study
from .vectors import order_weights, primacy_weights, q_vectors

__all__ = [
    "Animal",
    "Embedding",
    "Odor",
    "Options",
    "Study",
    "amplitudes",
    "embed",
    "kendall_distances",
    "order_weights",
    "primacy_weights",
    "q_vectors",
    "watershed",
]
