"""The simulator's ground truth. Tests, benchmarks and reports read it; analysis never does."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from rigctl.storage import nodes
from rigctl.storage.stream import save_array

Floats = NDArray[np.float64]
Catalogue = dict[str, tuple[str, tuple[int, ...]]]


class TruthLog:
    """Spools to files, so that memory stays flat however long the rig runs."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[str, BinaryIO] = {}
        self._catalogue: Catalogue = {}

    def series(self, name: str, values: Floats) -> None:
        """One value per tick."""
        self._append(name, "series", values.astype(np.float32))

    def events(self, name: str, rows: Floats) -> None:
        """Times in seconds, or rows that start with one."""
        self._append(name, "events", rows)

    def constant(self, name: str, values: Floats) -> None:
        self._append(name, "constant", values)

    def flush(self) -> Catalogue:
        for file in self._files.values():
            file.flush()
        return self._catalogue

    def close(self) -> None:
        for file in self._files.values():
            file.close()

    def _append(self, name: str, kind: str, rows: NDArray[np.floating]) -> None:
        if name not in self._files:
            self._files[name] = (self._folder / f"{name}.truth").open("wb")
            self._catalogue[name] = kind, rows.shape[1:]
        self._files[name].write(rows.tobytes())


def store(folder: Path, catalogue: Catalogue, first_tick: int, n_ticks: int, out: Path) -> None:
    """Copy one recording's stretch into a zarr group, on the recording's clock."""
    nodes.write_group(out.parent)
    nodes.write_group(out)
    for name, (kind, row_shape) in catalogue.items():
        path = folder / f"{name}.truth"
        if kind == "series":
            save_array(out / name, np.fromfile(path, np.float32, n_ticks, offset=4 * first_tick))
            continue
        values = np.fromfile(path)
        size = int(np.prod(row_shape))
        rows = values[: len(values) // size * size].reshape(-1, *row_shape)
        if kind == "events":
            times = rows[:, 0] if row_shape else rows
            times -= first_tick / 1000
            rows = rows[(times >= 0) & (times < n_ticks / 1000)]
        save_array(out / name, rows)
