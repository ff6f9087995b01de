"""The base class of a file format's reader, and the registry that finds one by a file's suffix."""

from pathlib import Path
from typing import ClassVar

from rigctl.core import registry
from rigctl.core.progress import Progress, quiet
from rigctl.errors import InputError

from .columns import ColumnTable
from .movie_file import MovieFile
from .options import Hints
from .table import read_table


class FileReader:
    """Reads one file for `rigctl import`. Register it in the entry-point group "rigctl.reader".

    This class itself reads delimited text and spreadsheets, and takes any suffix that no other
    reader claims. A subclass overrides `sweeps` for signals and times, or `movies` for frames.

    Attributes
    ----------
    path : Path
        The file.
    """

    suffixes: ClassVar[tuple[str, ...]] = ()
    """In lower case, each with its dot."""

    def __init__(self, path: Path, progress: Progress) -> None:
        self.path, self.progress = path, progress

    def sweeps(self, sheet: str | None) -> list[ColumnTable]:
        """Every column of the file, in a table for each sweep. Users then pick columns by name."""
        return [read_table(self.path, sheet, self.progress)]

    def named_sweeps(
        self, names: list[str], role: str, hints: Hints
    ) -> tuple[list[ColumnTable], bool] | None:
        """Instead of `sweeps`, for a format whose parts are found by the names that users give.

        Gives the tables, and whether every column in them was asked for.
        """
        return None

    def movies(self, names: list[str], hints: Hints) -> list[MovieFile]:
        """The file's movies, or those that `names` pick."""
        raise InputError(f"{self.path}: a movie must be a TIFF, NumPy, MATLAB, HDF5 or NWB file.")


def open_reader(path: Path, progress: Progress = quiet) -> FileReader:
    """A lab's reader goes before rigctl's own for the same suffix."""
    for name in [*registry.names_from_labs("reader"), *registry.names("reader")]:
        kind: type[FileReader] = registry.load("reader", name)
        if path.suffix.lower() in kind.suffixes:
            return kind(path, progress)
    return FileReader(path, progress)
