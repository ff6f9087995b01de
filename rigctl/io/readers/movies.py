"""Movies from any format, read a few frames at a time."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from rigctl.core.arrays import Array
from rigctl.core.progress import Progress
from rigctl.errors import InputError
from rigctl.storage import StreamWriter

from .base import open_reader
from .movie_file import MovieFile
from .opening import require_file
from .options import Hints
from .sources import Source

MAX_FRAME_BYTES = 128 << 20


def open_movies(source: Source, hints: Hints) -> list[MovieFile]:
    """One for each file. Files of one frame each are one movie."""
    movies: list[MovieFile] = []
    for path in source.files:
        require_file(path)
        movies += open_reader(path).movies(source.names, hints)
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


def joined(movies: list[MovieFile]) -> MovieFile:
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

    def __init__(self, movies: list[MovieFile], progress: Progress) -> None:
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
