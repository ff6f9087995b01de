"""Codes for concentration that tell where in a plume a sample was taken (Victor et al. 2019)."""

from .codes import Code, Ensemble, equalised_code, hill_code, optimal_code, optimal_codes
from .comparison import compare
from .environments import Environment
from .movies import Movie, by_position, grids, jittered

__all__ = [
    "Code",
    "Ensemble",
    "Environment",
    "Movie",
    "by_position",
    "compare",
    "equalised_code",
    "grids",
    "hill_code",
    "jittered",
    "optimal_code",
    "optimal_codes",
]
