"""Curves of information about location, for each way of coding concentration."""

from typing import Any

import numpy as np
import pandas

from rigctl.report.style import BLUE, GREEN, ORANGE

STYLES = {
    "optimal": {"color": BLUE, "marker": "o", "label": "Optimal"},
    "hill": {"color": ORANGE, "marker": "s", "label": "Hill"},
    "equalised": {"color": GREEN, "marker": "^", "label": "Equalised"},
}
BITS = "Location information (bits)"
CORRECTION = (
    "Information is extrapolated to endless samples from all, half and a quarter of the time."
)


def by_words(axis: Any, rows: pandas.DataFrame, **style: Any) -> None:
    axis.plot(np.log2(rows.n_words), rows.information_bits, **{"ms": 4} | style)


def by_entropy(axis: Any, rows: pandas.DataFrame, **style: Any) -> None:
    light = {"ms": 4, "mfc": "white", "ls": ":", "lw": 0.8}
    axis.plot(rows.entropy_bits, rows.information_bits, **style | light | {"label": None})


def three_codes(axis: Any, table: pandas.DataFrame, *, compressed: bool = True) -> None:
    for code, style in STYLES.items():
        by_words(axis, table[table.code == code], **style)
        if compressed and code != "equalised":
            by_entropy(axis, table[table.code == code], **style)
    axis.update_datalim([(0, 0)])


def summary(table: pandas.DataFrame) -> dict[str, Any]:
    """The three codes, for results.json."""
    columns = ["n_words", "information_bits", "raw_bits", "heldout_bits", "entropy_bits"]
    return {code: table[table.code == code][columns].to_dict("list") for code in STYLES}


def sentence(table: pandas.DataFrame, n_words: int = 4) -> str:
    bits = table[table.n_words == n_words].set_index("code").information_bits
    return (
        f"with {n_words} words, the optimal code carries {bits['optimal']:z.3f} bits about "
        f"location, the Hill code {bits['hill']:z.3f} "
        f"and the equalised code {bits['equalised']:z.3f}"
    )
