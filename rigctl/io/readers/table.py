"""The one reader of tables, as people and spreadsheets save them."""

import csv
import io
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from rigctl.core.arrays import Array
from rigctl.core.progress import Progress, quiet
from rigctl.errors import InputError

from . import sheets
from .columns import BLOCK_CELLS, MAX_COLUMNS, Column, ColumnTable, Matrix, block_rows
from .opening import require_file, require_size
from .text_layout import COMMENT, HEAD_LINES, MISSING, TextLayout, find_layout

MAX_BYTES = 16 << 30
NOT_UTF8 = 'is not UTF-8 text. Save it as "CSV UTF-8".'
_LONGEST_LINE = 1 << 20


@dataclass(frozen=True)
class TextFile:
    """An open table."""

    path: Path
    file: TextIO
    layout: TextLayout

    def chunks(self, progress: Progress = quiet, **options: Any) -> Iterator[Any]:
        """Data frames of its rows, without the comments among them."""
        import pandas

        size = self.file.buffer.seek(0, io.SEEK_END)
        self.file.seek(0)
        layout = self.layout
        for _ in range(layout.first):  # pandas would look for the end of a quote in a title
            self.file.readline()
        reader: Any = pandas.read_csv(
            self.file,
            sep=layout.separator or r"\s+",
            header=None,
            names=range(layout.width + 1),
            decimal=layout.decimal,
            skipinitialspace=layout.separator != "\t",
            keep_default_na=False,
            low_memory=False,
            chunksize=block_rows(layout.width + 1),
            **options,
        )
        try:
            for frame in reader:
                if frame[0].dtype.kind not in "fiub":
                    frame = frame[~frame[0].astype("string").str.match(COMMENT, na=False)]
                if (
                    not pandas.api.types.is_integer_dtype(frame.index)
                    or frame.pop(layout.width).notna().any()
                ):
                    raise InputError(f"{self.path}: a row has more cells than those above it.")
                yield frame
                progress(f"Reading {self.path.name}", self.file.buffer.tell() / size)
        except pandas.errors.ParserError as error:
            cause = str(error).split("C error: ")[-1].strip()
            raise InputError(
                f"{self.path}, counting from its first row of data: {cause}."
            ) from None

    def line_of(self, cell: str) -> str:
        self.file.seek(0)
        lines = enumerate(islice(self.file, self.layout.first, None), self.layout.first + 1)
        return next((f"line {number}, " for number, line in lines if cell in line), "")


@contextmanager
def open_text(path: Path, sheet: str | None, header_rows: int | None) -> Iterator[TextFile]:
    require_file(path)
    require_size(path, path.stat().st_size, MAX_BYTES)
    is_sheet = path.suffix.lower() in sheets.SUFFIXES
    if sheet is not None and not is_sheet:
        raise InputError(f'{path} is not a spreadsheet, so it has no sheet "{sheet}".')
    raw = tempfile.TemporaryFile() if is_sheet else path.open("rb")  # noqa: SIM115
    with io.TextIOWrapper(raw, encoding="utf-8-sig", errors="replace") as file:
        if is_sheet:
            sheets.write_sheet(path, sheet, file)
            file.seek(0)
        head = list(islice(iter(lambda: file.readline(_LONGEST_LINE), ""), HEAD_LINES))
        if any("\0" in line for line in head):
            raise InputError(f"{path} {NOT_UTF8}")
        if any(len(line) == _LONGEST_LINE for line in head):
            raise InputError(f"{path} has a line of over 1 MB. Save each signal as a column.")
        try:
            layout = find_layout(path, head, header_rows)
        except csv.Error as error:
            raise InputError(f"{path} is not a table: {error}.") from None
        if is_sheet:
            layout = replace(layout, decimal=".")
        if layout.width > MAX_COLUMNS:
            raise InputError(f"{path} has over {MAX_COLUMNS} columns. Save each signal as one.")
        yield TextFile(path, file, layout)


def read_table(path: Path, sheet: str | None = None, progress: Progress = quiet) -> ColumnTable:
    """A table's numbers. They are parsed once, into a temporary file if there are many."""
    with open_text(path, sheet, None) as text:
        width, n_rows = text.layout.width, 0
        spool = tempfile.SpooledTemporaryFile(8 * BLOCK_CELLS)  # noqa: SIM115

        def read(start: int, stop: int) -> Array:
            spool.seek(8 * width * start)
            return np.frombuffer(spool.read(8 * width * (stop - start)))

        weakref.finalize(matrix := Matrix(0, width, read), spool.close)
        wrong: dict[int, str] = {}
        used = np.zeros(width, bool)
        for frame in text.chunks(progress, na_values=MISSING):
            rows = np.empty((len(frame), width))
            for k, cells in frame.items():
                values, words = as_numbers(cells, text.layout.decimal)
                rows[:, k] = values
                if words.any():
                    wrong.setdefault(k, str(cells[words].iloc[0]).strip())
                if not (blank := np.isnan(values)).all():  # blank rows at the end do not count
                    end = n_rows + len(rows) - int(blank[::-1].argmin())
                    used[k], matrix.n_rows = True, max(matrix.n_rows, end)
            n_rows += len(rows)
            spool.write(rows.data if len(rows) else b"")
        headers = dict(enumerate(text.layout.headers[0])) if text.layout.headers else {}
        columns: list[Column] = []
        for k in (k for k in range(width) if headers.get(k) or k in wrong or used[k]):
            header, problem = headers.get(k) or str(len(columns) + 1), None
            if k in wrong:
                place = f'{path}, {text.line_of(wrong[k])}column "{header}"'
                problem = f'{place}: "{wrong[k]}" is not a number.'
            columns.append(Column(header, matrix, k, problem))
        return ColumnTable(path, columns, has_header=bool(headers))


def as_numbers(cells: Any, decimal: str) -> tuple[Array, Array]:
    """A column's values, and which of its cells hold something that is no number."""
    import pandas

    if cells.dtype.kind in "fiub":
        values = cells.to_numpy(np.float64)
        return values, np.isinf(values)
    text = cells.astype("string").str.strip().str.replace("\N{MINUS SIGN}", "-")
    clean = text = text.mask(text.isin(MISSING))
    if decimal == ",":  # then 1.234 may be a grouped number, but 0.5 and 1.25 cannot be
        clean = text.mask(text.str.fullmatch(r"[+-]?[1-9]\d{0,2}\.\d{3}", na=False))
        clean = clean.str.replace(",", ".")
    values = pandas.to_numeric(clean, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    return values, ~np.isfinite(values) & text.notna().to_numpy()
