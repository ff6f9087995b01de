"""The one reader of delimited text with numbers, as people and spreadsheets save it."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from rigctl.analysis.arrays import Array
from rigctl.errors import InputError, suggest

MAX_BYTES = 4 << 30
_HEAD_LINES, _LONGEST_LINE = 300, 1 << 20
_MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "#N/A", "null", "NULL", "None"]
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error value
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_TEXT: dict[str, Any] = {"encoding": "utf-8-sig", "errors": "replace"}


@dataclass(frozen=True)
class Column:
    """A header such as "Time (ms)" or "time_ms" gives the name "Time" or "time", and a unit."""

    header: str
    values: Array
    problem: str | None = None

    @property
    def name(self) -> str:
        return self._parts()[0]

    @property
    def unit(self) -> str | None:
        return self._parts()[1]

    def numbers(self) -> Array:
        if self.problem:
            raise InputError(self.problem)
        return self.values

    def _parts(self) -> tuple[str, str | None]:
        bracketed = re.fullmatch(r"(.+?)[ _]*[(\[]\s*(.+?)\s*[)\]]", self.header)
        suffixed = re.fullmatch(
            r"(.+?)[ _/-]+(s|sec|seconds|ms|[uµμ]s|m?V|ppm|Hz)", self.header, re.I
        )
        found = bracketed or suffixed
        return (found[1], found[2]) if found else (self.header, None)


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[Column]
    has_header: bool

    def column(self, wanted: str) -> Column:
        """By its header or name, in any case, or else by its number from 1."""
        for spelling in ("header", "name"):
            found = [c for c in self.columns if _fold(getattr(c, spelling)) == _fold(wanted)]
            if len(found) > 1:
                raise InputError(
                    f'{self.path}: several columns are named "{wanted}". Give its number, from 1.'
                )
            if found:
                return found[0]
        if wanted.strip().isdecimal() and 1 <= int(wanted) <= len(self.columns):
            return self.columns[int(wanted) - 1]
        headers = [column.header for column in self.columns]
        raise InputError(f'{self.path}: there is no column "{wanted}". {suggest(wanted, headers)}')


def read_table(path: Path) -> Table:
    import pandas

    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit for text files, {MAX_BYTES >> 30} GB.")
    with path.open(**_TEXT) as file:
        head = list(islice(iter(lambda: file.readline(_LONGEST_LINE), ""), _HEAD_LINES))
    if any("\0" in line or len(line) == _LONGEST_LINE for line in head):
        raise InputError(f'{path} is not a UTF-8 text table. Save it as "CSV UTF-8".')
    separator, first, headers, decimal = _layout(path, head)
    try:
        frame = pandas.read_csv(
            path,
            sep=separator or r"\s+",
            header=None,
            names=range(max(len(headers or []), _width(head[first:], separator))),
            skiprows=first,
            decimal=decimal,
            skipinitialspace=separator != "\t",
            na_values=_MISSING,
            keep_default_na=False,
            low_memory=False,
            encoding=_TEXT["encoding"],
            encoding_errors=_TEXT["errors"],
        )
    except pandas.errors.ParserError as error:
        raise InputError(f"{path}: {str(error).split('C error: ')[-1].strip()}.") from None

    if frame[0].dtype.kind not in "fiub":
        frame = frame[~frame[0].astype("string").str.match(_COMMENT, na=False)]
    columns: list[Column] = []
    for k, (_, cells) in enumerate(frame.items()):
        header = headers[k] if headers and k < len(headers) else ""
        values, problem = _numbers(cells, decimal)
        if header or problem or not np.isnan(values).all():
            header = header or str(len(columns) + 1)
            if problem:
                place = f'{path}, {_locate(path, first, problem)}column "{header}"'
                problem = f'{place}: "{problem}" is not a number.'
            columns.append(Column(header, values, problem))
    filled = np.flatnonzero(np.any([~np.isnan(column.values) for column in columns], axis=0))
    n = filled[-1] + 1 if len(filled) else 0
    return Table(path, [Column(c.header, c.values[:n], c.problem) for c in columns], bool(headers))


def _fold(text: str) -> str:
    return re.sub(r"[\s_-]+", "", text).casefold()


def _cells(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return [cell.strip('"') for cell in line.split()]
    cells = next(csv.reader([line.strip("\r\n")], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _width(lines: list[str], separator: str | None) -> int:
    return max(len(_cells(line, separator)) for line in lines if not _COMMENT.match(line))


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.replace("\N{MINUS SIGN}", "-")))


def _first_data_row(rows: list[list[str]]) -> int | None:
    """Judged by the first column of numbers, since a header may hold numbers in the others."""
    numbers = Counter(k for cells in rows[-9:] for k, cell in enumerate(cells) if _is_number(cell))
    if not numbers:
        return None
    key = min(k for k, n in numbers.items() if 2 * n > max(numbers.values()))
    keys = [cells[key] if key < len(cells) else "no cell" for cells in rows]
    data = [n for n, cell in enumerate(keys) if _is_number(cell)]
    # A title may hold a number too, so data starts where two rows of numbers meet.
    start = next(
        (n for n in data if n + 1 in data or "".join(keys[n + 1 : n + 2]) in _MISSING), data[0]
    )
    while start and _is_spoilt_data(rows[start - 1], keys[start - 1], rows[: start - 1]):
        start -= 1
    return start


def _is_spoilt_data(cells: list[str], key: str, above: list[list[str]]) -> bool:
    """Whether a row is data that has no number in its key cell, and so is not the header."""
    if key in _MISSING[1:]:
        return True
    has_header = bool(above) and len(above[-1]) == len(cells) and all(above[-1])
    return has_header and any(re.search(r"\d[.,]\d|^#|^-?inf$", cell) for cell in cells)


def _layout(path: Path, head: list[str]) -> tuple[str | None, int, list[str] | None, str]:
    """The separator, the first line of data, the headers, and the decimal mark."""
    lines = [(k, line) for k, line in enumerate(head) if line.strip(' \t\r\n,;"')]
    body = [(k, line) for k, line in lines if not _COMMENT.match(line)]
    tail = [line.strip(" \r\n") for _, line in body[-9:]]
    separator = next((s for s in ";\t|," if 2 * sum(s in line for line in tail) > len(tail)), None)
    rows = [(k, _cells(line, separator)) for k, line in body]
    if (start := _first_data_row([cells for _, cells in rows])) is None:
        raise InputError(f"{path}: there is no row of numbers in its first {_HEAD_LINES} lines.")
    first, width = rows[start][0], len(rows[start][1])
    above = [line.lstrip("# \t") for k, line in lines if k < first]
    # A header is the last line above that has a cell for each column, commented out or not.
    headers = _cells(above[-1], separator) if above else None
    if headers and separator is None and width == 1:
        headers = [above[-1].strip().strip('"')]
    one_number = all(re.fullmatch(r"[+-]?\d+(,\d+)?", line) for line in tail[1:] or tail)
    if headers and len(headers) == 1 and separator == "," and one_number:
        return ";", first, headers, ","  # a single column, with decimal commas
    used = max((n + 1 for n, cell in enumerate(rows[start][1]) if cell), default=0)
    if headers and (len(headers) < used or (separator is None and len(headers) != width)):
        headers = None
    if (
        headers
        and len(above) > 1
        and all(re.fullmatch(r"[(\[].*[)\]]|m?[sV]|a\.?u\.?|-|", c) for c in headers)
    ):
        names = _cells(above[-2], separator)  # the last line holds only the units
        if len(names) == len(headers):
            units = [unit.strip("()[]-") for unit in headers]
            headers = [
                f"{n} ({u})" if u and not n.endswith(f"_{u}") else n
                for n, u in zip(names, units, strict=True)
            ]

    commas = [c for _, cells in rows[start:] for c in cells if "," in c and _is_number(c)]
    if commas and separator != ";" and all(_GROUPED.fullmatch(cell) for cell in commas):
        raise InputError(
            f'{path}: "{commas[0]}" could hold a decimal comma or a thousands separator. '
            "Save the file with decimal points, and without digit grouping."
        )
    return separator, first, headers, "," if commas else "."


def _numbers(cells: Any, decimal: str) -> tuple[Array, str | None]:
    """The values, and the first cell that is no number."""
    import pandas

    if cells.dtype.kind in "fiub":
        values = cells.to_numpy(np.float64)
        return values, "inf" if np.isinf(values).any() else None
    text = cells.astype("string").str.strip().str.replace("\N{MINUS SIGN}", "-")
    text = text.mask(text.isin(_MISSING))
    clean = (
        text.mask(text.str.contains(".", regex=False, na=False)).str.replace(",", ".")
        if decimal == ","
        else text
    )
    values = pandas.to_numeric(clean, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    wrong = text[~np.isfinite(values) & text.notna()]
    return values, str(wrong.iloc[0]) if len(wrong) else None


def _locate(path: Path, first: int, cell: str) -> str:
    with path.open(**_TEXT) as file:
        number = next((k + 1 for k, line in enumerate(file) if k >= first and cell in line), None)
    return f"line {number}, " if number else ""
