"""A movie in a user's file, which is read a few frames at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rigctl.core.arrays import Array
from rigctl.model.streams import FRAMES, Stream

_BLOCK_BYTES = 8 << 20


@dataclass(frozen=True)
class MovieFile:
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
