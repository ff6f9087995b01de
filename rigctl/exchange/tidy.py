"""Tidy tables, and CSV that a spreadsheet opens safely."""

from pathlib import Path
from typing import Any

import pandas


def write_csv(table: pandas.DataFrame, path: Path, *, append: bool = False) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.rename(columns=_as_text)
    for k, dtype in enumerate(safe.dtypes):
        if dtype.kind not in "fiub":
            safe.isetitem(k, safe.iloc[:, k].astype(object).map(_as_text).to_numpy())
    safe.to_csv(
        path, index=False, header=not append, mode="a" if append else "w", encoding="utf-8-sig"
    )


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
