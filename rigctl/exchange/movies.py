"""Movies from any format, read a few frames at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from rigctl.analysis.arrays import Array
from rigctl.errors import InputError
from rigctl.model.streams import FRAMES, Stream
from rigctl.storage import StreamWriter

from . import sweeps, variables
from .arrays import TIFF_SUFFIXES, find_one
from .opening import require_file
from .options import Hints
from .progress import Progress
from .sources import Source

MAX_FRAME_BYTES = 128 << 20
_BLOCK_BYTES, _ACROSS_BLOCK_BYTES = 8 << 20, 128 << 20


@dataclass(frozen=True)
class Movie:
    path: Path
    shape: tuple[int, ...]
    """(frame, row, column)"""
    dtype: np.dtype[np.generic]
    blocks: Callable[[], Iterator[Array]]
    rate_hz: float | None = None
    starts_s: Array | None = None
    """When each frame began, from the first, if the file says."""
    middles_s: Array | None = None
    """Each frame's time on the clock of the other sources, if the file says."""

    def __len__(self) -> int:
        return self.shape[0]

    def stream(self, rate_hz: float | None) -> Stream:
        return Stream(
            name=FRAMES,
            dtype=self.dtype.name,
            row_shape=self.shape[1:],
            dimensions=("frame", "row", "column"),
            frame_rate_hz=rate_hz or 1.0,  # only nominal: times come from the exposures
            unit="counts",
        )


def frames_per_block(shape: Sequence[int], dtype: np.dtype[np.generic]) -> int:
    return max(1, _BLOCK_BYTES // (shape[-2] * shape[-1] * dtype.itemsize))


def open_movies(source: Source, hints: Hints) -> list[Movie]:
    """One for each file. Files of one frame each are one movie."""
    movies: list[Movie] = []
    for path in source.files:
        require_file(path)
        if (suffix := path.suffix.lower()) in TIFF_SUFFIXES:
            from .tiff import open_tiff

            movies += open_tiff(path, source.names)
        elif suffix == ".nwb":
            from .nwb_series import movie_in

            movies += movie_in(path, source.names)
        elif suffix in variables.SUFFIXES:
            movies += _from_arrays(path, source.names, hints)
        else:
            raise InputError(f"{path}: a movie must be a TIFF, NumPy, MATLAB, HDF5 or NWB file.")
    if not movies:
        raise InputError(f"{source.files[0]} continues another file. Give the first of the set.")
    for movie in movies:
        size = " x ".join(map(str, movie.shape[1:]))
        if movie.dtype.kind not in "uif" or min(movie.shape) < 1:
            raise InputError(f"{movie.path} holds no frames of grey levels.")
        if movie.shape[1] * movie.shape[2] * movie.dtype.itemsize > MAX_FRAME_BYTES:
            raise InputError(f"{movie.path}: frames of {size} pass the limit of 128 MB each.")
        if (movie.shape[1:], movie.dtype.name) != (movies[0].shape[1:], movies[0].dtype.name):
            raise InputError(
                f"{movie.path} has {movie.dtype} frames of {size}, unlike {movies[0].path.name}."
            )
    return [joined(movies)] if max(map(len, movies)) == 1 else movies


def joined(movies: list[Movie]) -> Movie:
    if len(movies) == 1:
        return movies[0]
    return replace(
        movies[0],
        shape=(sum(map(len, movies)), *movies[0].shape[1:]),
        blocks=lambda: (block for movie in movies for block in movie.blocks()),
        starts_s=None,
        middles_s=None,
    )


class Reel:
    """Hands out the frames of several movies in order."""

    def __init__(self, movies: list[Movie], progress: Progress) -> None:
        whole = joined(movies)
        self._blocks, self._total, self._progress = whole.blocks(), len(whole), progress
        self._rest: Array = np.empty(0)
        self._done = 0

    def copy(self, n: int, path: Path) -> None:
        with StreamWriter.on(path) as writer:
            while (needed := n - writer.length) > 0:
                block = self._rest if len(self._rest) else next(self._blocks)
                writer.append(block[:needed])
                self._rest, self._done = block[needed:], self._done + len(block[:needed])
                self._progress("Copying frames", self._done / self._total)
        if self._done == self._total:
            next(self._blocks, None)  # which closes the last file


def _from_arrays(path: Path, names: list[str], hints: Hints) -> Iterator[Movie]:
    held = variables.Variables(path)
    for found in find_one(held, ",".join(names)):
        variable, shape = found.variable, found.variable.shape
        if len(shape) != 3:
            variable[(0,) * len(shape)]  # a pickle is refused in words of its own
            raise InputError(f'{path}: "{found.name}" has {len(shape)} axes, and a movie has 3.')
        # MATLAB's habit is (row, column, frame), and everyone else's is (frame, row, column).
        usual = 2 if path.suffix.lower() == ".mat" else 0
        doubt = shape[1] == shape[usual] != shape[2 - usual]
        axis = sweeps.time_axis(path, found, hints, None) if doubt or hints.time_axis else usual
        shape = (shape[axis], *shape[:axis], *shape[axis + 1 :])
        step = frames_per_block(shape, variable.dtype)
        if axis != usual:  # each read then passes over the whole file
            step *= _ACROSS_BLOCK_BYTES // _BLOCK_BYTES
        blocks = partial(_slices, variable, axis, step)
        yield Movie(path, shape, variable.dtype, blocks, sweeps.stated_rate(held, found))


def _slices(variable: variables.Variable, axis: int, step: int) -> Iterator[Array]:
    for start in range(0, variable.shape[axis], step):
        yield np.moveaxis(variable[(*[slice(None)] * axis, slice(start, start + step))], axis, 0)
