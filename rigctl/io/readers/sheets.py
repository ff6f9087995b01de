"""Turns a spreadsheet into delimited text, so that one reader serves both."""

import csv
import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, TextIO

from rigctl.errors import InputError, suggest

from .columns import fold
from .opening import library, reading, require_size, unpacked_bytes

SUFFIXES = (".xlsx", ".xlsm", ".xls")


def write_sheet(path: Path, sheet: str | None, out: TextIO) -> None:
    """Row n of the sheet is line n of the text."""
    writer = csv.writer(out, delimiter=";", lineterminator="\n")
    rows = _xls if path.suffix.lower() == ".xls" else _xlsx
    with reading(path, "a spreadsheet"), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about styles and extensions that are skipped
        for row in rows(path, sheet):
            cells = [_text(cell) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            writer.writerow(cells + [""] * (2 - len(cells)))


def _text(cell: Any) -> str:
    if isinstance(cell, bool) or (isinstance(cell, float) and cell.is_integer()):
        return str(int(cell))
    return "" if cell is None else " ".join(str(cell).split())


def _choose(path: Path, wanted: str | None, filled: list[str]) -> str:
    if not filled:
        raise InputError(f"{path} is empty.")
    if wanted is None and len(filled) > 1:
        raise InputError(f"{path}: which sheet? Name one of: {', '.join(filled[:30])}.")
    found = [name for name in filled if wanted is None or fold(name) == fold(wanted)]
    if not found:
        raise InputError(f'{path} has no sheet "{wanted}". {suggest(str(wanted), filled)}')
    return found[0]


def _xlsx(path: Path, wanted: str | None) -> Iterator[Iterable[Any]]:
    openpyxl = library("openpyxl", "files")
    require_size(path, unpacked_bytes(path))
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # other programs than Excel often state them wrongly
        filled = [sheet.title for sheet in book.worksheets if any(map(any, sheet.values))]
        yield from book[_choose(path, wanted, filled)].values


def _xls(path: Path, wanted: str | None) -> Iterator[Iterable[Any]]:
    xlrd = library("xlrd", "files")
    with xlrd.open_workbook(path, logfile=io.StringIO()) as book:
        filled = [sheet.name for sheet in book.sheets() if sheet.nrows]
        for row in book.sheet_by_name(_choose(path, wanted, filled)).get_rows():
            yield [
                xlrd.error_text_from_code[c.value] if c.ctype == xlrd.XL_CELL_ERROR else c.value
                for c in row
            ]
