"""The optimal, Hill and equalised codes side by side, corrected for the number of samples."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError

from .codes import Code, Ensemble, Samples, series_of

if TYPE_CHECKING:
    import pandas

N_WORDS = (2, 3, 4, 6, 8, 16, 32, 64)
PENALTIES = (-4.0, -1.0, -0.3, -0.1, -0.03, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 0.8)
HILL_FACTORS = (0.125, 0.25, 0.5, 2.0, 4.0, 8.0)
LEAST_SAMPLES = 8
Method = Literal["recommended", "published"]
KEYS = ["code", "penalty", "hill_factor", "n_words"]

# What to weigh estimates from all, half and a quarter of the time by, to reach 1 / T = 0:
# along the least-squares line, or the parabola through all three (Strong et al. 1998).
_TO_INFINITY = {"recommended": (1, 1 / 2, -1 / 2), "published": (8 / 3, -2, 1 / 3)}


def compare(
    samples: Samples,
    *,
    n_words: Sequence[int] = N_WORDS,
    sweeps: bool = False,
    method: Method = "recommended",
) -> pandas.DataFrame:
    """Set the optimal, Hill and equalised codes side by side.

    Parameters
    ----------
    samples : array of (location, time)
        Concentrations, or a list with each location's.
    n_words : sequence of int
        The numbers of words to try.
    sweeps : bool
        Whether to add other penalties and Hill constants.
    method : {"recommended", "published"}
        How information is extrapolated to endless samples.

    Returns
    -------
    pandas.DataFrame
        A row for each code and number of words. `raw_bits` is the information in these samples, and
        `information_bits` its extrapolation. For `heldout_bits`, cuts from each half of the time
        are judged on the other.
    """
    import pandas

    if method not in _TO_INFINITY:
        raise InputError(f'method must be "recommended" or "published", not "{method}".')
    rows = series_of(samples)
    if len(rows) < 2 or min(map(len, rows)) < LEAST_SAMPLES:
        raise InputError(
            f"Comparing codes needs 2 locations or more, each with {LEAST_SAMPLES} samples or "
            f"more. There are {len(rows)}, and the shortest has {min(map(len, rows))}."
        )
    # Unbroken blocks, so that correlation in time inflates each as it does the whole.
    blocks = [
        [Ensemble(part) for part in zip(*(np.array_split(row, n) for row in rows), strict=True)]
        for n in (1, 2, 4)
    ]
    found = [[_codes(block, n_words, sweeps) for block in some] for some in blocks]
    bits = np.array([np.mean([_bits(codes) for codes in some], axis=0) for some in found])

    halves, quarters = blocks[1:]
    heldout = np.zeros(bits.shape[1])
    for trained, k in zip(reversed(found[1]), (0, 1), strict=True):
        for weight, block in ((2, halves[k]), *((-0.5, q) for q in quarters[2 * k : 2 * k + 2])):
            heldout += [weight * block.code(c.cuts).information_bits / 2 for c in trained.values()]

    of_all = found[0][0]
    # Under a penalty, a short block may choose far more words, so there is no trend to follow.
    penalised = [penalty != 0 for _, penalty, *_ in of_all]
    return pandas.DataFrame(list(of_all), columns=KEYS).assign(
        information_bits=np.where(penalised, np.nan, np.array(_TO_INFINITY[method]) @ bits),
        raw_bits=bits[0],
        heldout_bits=heldout,
        entropy_bits=[code.entropy_bits for code in of_all.values()],
    )


_Codes = dict[tuple[str, float, float, int], Code]


def _codes(block: Ensemble, n_words: Sequence[int], sweeps: bool) -> _Codes:
    codes: _Codes = {}
    for penalty in (0.0, *PENALTIES * sweeps):
        for n, code in zip(n_words, block.optimal(n_words, penalty), strict=True):
            codes["penalised" if penalty else "optimal", penalty, 1.0, n] = code
    for factor in (1.0, *HILL_FACTORS * sweeps):
        name = "hill" if factor == 1 else "shifted hill"
        codes |= {(name, 0.0, factor, n): block.hill(n, factor) for n in n_words}
    return codes | {("equalised", 0.0, 1.0, n): block.equalised(n) for n in n_words}


def _bits(codes: _Codes) -> Array:
    return np.array([code.information_bits for code in codes.values()])
