"""A file for HDF5 to write to, which hides a failed write from it.

HDF5 cannot close a file after a write has failed, and crashes the program when it tries.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class Output(io.FileIO):
    """A file that drops all writes after its first failed one."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        size = len(left)
        while left and not self.failure:
            try:
                left = left[super().write(left) :]
            except OSError as error:
                self.failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0

    def check(self) -> None:
        if self.failure:
            raise self.failure


@contextmanager
def hdf5_output(path: Path) -> Iterator[Output]:
    """Raises a failed write at the end, in place of any error that followed from it."""
    with Output(path, "x+") as output:
        try:
            yield output
        finally:
            output.check()
