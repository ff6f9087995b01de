"""Finds, from the first lines of delimited text, how it was saved and where its table starts."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from rigctl.errors import InputError

from .columns import split_header
from .concentrations import names_a_unit, words

HEAD_LINES = 300
MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "#N/A", "null", "NULL", "None"]
COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error value
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_UNIT = r"[(\[].*[)\]]|[muµμ]?[sV]|Hz|(?i:pp[mbt]v?|sccm)|%|[mnuµμ]M|a\.?u\.?|-|"
_Lines = list[tuple[int, str]]


@dataclass(frozen=True)
class TextLayout:
    separator: str | None
    """None for runs of spaces."""
    first: int
    """The first line of data, from 0."""
    headers: list[list[str]]
    decimal: str
    width: int


def find_layout(path: Path, head: list[str], header_rows: int | None) -> TextLayout:
    """With `header_rows`, cells may be text. Without, they are numbers, under a header or not."""
    lines = [(k, line) for k, line in enumerate(head) if line.strip(' \t\r\n,;"')]
    body = [(k, line) for k, line in lines if not COMMENT.match(line)]
    tail = [re.sub(r'"[^"]*"', "x", line).strip(" \r\n") for _, line in body[-9:]]
    separator = next((s for s in ";\t|," if 2 * sum(s in line for line in tail) > len(tail)), None)
    if separator == "," and _has_only_decimal_commas(lines, tail):
        separator = ";"
    if (
        separator is None
        and header_rows is not None
        and (not _is_aligned(tail) or (header_rows and _has_one_header(body)))
    ):
        separator = ";"  # one column of text, which may hold spaces
    rows = [_cells(line, separator) for _, line in body]
    start = _first_row_of_numbers(rows) if header_rows is None else _first_row(rows, header_rows)
    if start is None:
        what = "numbers" if header_rows is None else "data"
        raise InputError(f"{path}: there is no row of {what} in its first {HEAD_LINES} lines.")
    first = body[start][0]
    if header_rows is None:
        above = [
            line.lstrip("# \t") if COMMENT.match(line) else line for k, line in lines if k < first
        ]
        headers = _headers(above, rows[start], separator)
    else:
        headers = rows[start - header_rows : start]
        if header_rows == 1 and start + 1 < len(rows) and _only_units(rows[start]):
            first = body[start + 1][0]
            concentrations = [cell if names_a_unit(cell) else "" for cell in rows[start]]
            headers = [_with_units(headers[0], concentrations)]
    commas = [cell for cells in rows[start:] for cell in cells if "," in cell and is_number(cell)]
    if commas and separator != ";" and all(_GROUPED.fullmatch(cell) for cell in commas):
        raise InputError(
            f'{path}: "{commas[0]}" could hold a decimal comma or a thousands separator. '
            "Save the file with decimal points, and without digit grouping."
        )
    width = max(map(len, [*headers, *rows[start:]]))
    # The first lines may hold only whole numbers. Semicolons then go with decimal commas.
    points = any("." in cell and is_number(cell) for cells in rows[start:] for cell in cells)
    decimal = "," if commas or (separator == ";" and not points) else "."
    return TextLayout(separator, first, headers, decimal, width)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.replace("\N{MINUS SIGN}", "-")))


def _cells(line: str, separator: str | None) -> list[str]:
    text = line.strip("\r\n") if separator else " ".join(line.split())
    cells = next(csv.reader([text], delimiter=separator or " ", skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _has_only_decimal_commas(lines: _Lines, tail: list[str]) -> bool:
    """Whether this is one column: a header with no comma, over numbers such as 1,5."""
    plain = re.compile(r"[+-]?\d+(,\d+)?([eE][+-]?\d+)?")
    text = [line for _, line in lines if not plain.fullmatch(line.strip())]
    return bool(text) and "," not in text[-1] and all(map(plain.fullmatch, tail[1:] or tail))


def _is_aligned(tail: list[str]) -> bool:
    rows = [line.split() for line in tail[1:]]
    return len(set(map(len, rows))) == 1 and all(any(map(is_number, cells)) for cells in rows)


def _has_one_header(body: _Lines) -> bool:
    """One word, straight above names such as "odor 1"."""
    header, first = (line.split() for _, line in body[:2])
    return len(header) == 1 and any(map(is_number, first))


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    numbers = Counter(k for cells in rows[-9:] for k, cell in enumerate(cells) if is_number(cell))
    return sorted(k for k, n in numbers.items() if 2 * n > max(numbers.values()))


def _first_row(rows: list[list[str]], header_rows: int) -> int | None:
    """The first data row of a table with text in it, below any title."""
    counts = Counter(k for cells in rows[-9:] for k, cell in enumerate(cells) if cell and k)
    used = [k for k, n in counts.items() if 2 * n > max(counts.values())]

    def is_title(cells: list[str]) -> bool:
        unnamed = sum(k >= len(cells) or not cells[k] for k in used)
        # Of several header rows, the upper ones may hold merged cells.
        return unnamed > len(used) / 3 if header_rows == 1 else 0 < unnamed == len(used)

    start = header_rows + next((n for n, cells in enumerate(rows) if not is_title(cells)), 0)
    numeric = _numeric_columns(rows)
    # A row of words over several columns of numbers is no data, but the true header.
    while header_rows and start < len(rows) and len(numeric) > 1:
        cells = [rows[start][k] for k in numeric if k < len(rows[start])]
        names = set(cells) - set(MISSING)
        if any(map(is_number, cells)) or len(names) < 2 or _only_units(rows[start]):
            break
        start += 1
    return start if start < len(rows) else None


def _first_row_of_numbers(rows: list[list[str]]) -> int | None:
    """Judged by the first column of numbers, since a header may hold numbers in the others."""
    if not (numeric := _numeric_columns(rows)):
        return None
    keys = [cells[numeric[0]] if numeric[0] < len(cells) else "no cell" for cells in rows]
    data = [n for n, cell in enumerate(keys) if is_number(cell)]
    # A title may hold a number too, so data starts where two rows of numbers meet.
    start = next(
        (n for n in data if n + 1 in data or "".join(keys[n + 1 : n + 2]) in MISSING), data[0]
    )
    while start and _is_spoilt_data(rows[start - 1], keys[start - 1], rows[: start - 1]):
        start -= 1
    return start


def _is_spoilt_data(cells: list[str], key: str, above: list[list[str]]) -> bool:
    """Whether a row is data that has no number in its key cell, and so is not the header."""
    if key in MISSING[1:]:
        return True
    has_header = bool(above) and len(above[-1]) == len(cells) and all(above[-1])
    return has_header and any(re.search(r"\d[.,]\d|^#|^-?inf$", cell) for cell in cells)


def _headers(above: list[str], row: list[str], separator: str | None) -> list[list[str]]:
    """The last line above the data, commented out or not, if it has a cell for each column."""
    if not above:
        return []
    if separator is None and len(row) == 1:
        return [[above[-1].strip().strip('"')]]
    headers = _cells(above[-1], separator)
    if separator is None and len(headers) > len(row):  # "Time (s)" is one header
        headers = re.findall(r"\S+(?: [(\[]\S+[)\]])?", " ".join(headers))
    used = max((n + 1 for n, cell in enumerate(row) if cell), default=0)
    if len(headers) < used or (separator is None and len(headers) != len(row)):
        return []
    names = _cells(above[-2], separator) if len(above) > 1 else []
    if _only_units(headers) and len(names) == len(headers):
        headers = _with_units(names, headers)
    return [headers]


def _with_units(names: list[str], units_row: list[str]) -> list[str]:
    """A header that has a unit keeps it, but a concentration's is never dropped."""
    headers = list(names)
    for k, cell in enumerate(units_row[: len(names)]):
        unit, own_unit = cell.strip("()[]-"), split_header(names[k])[1]
        if names_a_unit(unit):
            is_needed = words(unit) != words(names[k])[-1:]
        else:
            is_needed = bool(unit) and not own_unit
        if is_needed:
            headers[k] = f"{names[k]} ({unit})"
    return headers


def _only_units(cells: list[str]) -> bool:
    return all(re.fullmatch(_UNIT, c) for c in cells)
