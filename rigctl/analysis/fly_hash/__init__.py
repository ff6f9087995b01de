"""The fly's hash: sparse tags for odors, and similarity, novelty and habituation built on them."""

from .habituation import Exposure, Habituation, fit_habituation, mixture_trials
from .hashing import FlyHash, normalised, overlaps
from .novelty import NoveltyFilter, bloom_tags, compare_filters, correlations, lsh_tags, sized_hash
from .similarity import compare_searches, most_distinct

__all__ = [
    "Exposure",
    "FlyHash",
    "Habituation",
    "NoveltyFilter",
    "bloom_tags",
    "compare_filters",
    "compare_searches",
    "correlations",
    "fit_habituation",
    "lsh_tags",
    "mixture_trials",
    "most_distinct",
    "normalised",
    "overlaps",
    "sized_hash",
]
