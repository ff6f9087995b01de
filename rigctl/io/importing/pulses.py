"""The pulses on a stored two-level line, such as a valve's or a camera's."""

from collections.abc import Iterator

import numpy as np

from rigctl.analysis.edges import edges
from rigctl.core.arrays import Array, robust_sd
from rigctl.io.readers.columns import BLOCK_CELLS
from rigctl.storage.array import StoredArray

_LEVEL_SAMPLES = 1 << 21


def find_pulses(line: StoredArray, bounce_s: float) -> Array:
    """(start, stop) in seconds. The two levels are found, so ringing does not matter.

    A pulse that was on from the first sample starts there.
    """
    stream = line.stream
    assert stream.rate_hz
    reach = int(bounce_s * stream.rate_hz)
    stride = 1 + len(line) // _LEVEL_SAMPLES
    steady = np.concatenate(
        [
            np.append(values[::stride], [values.min(), values.max()])
            for _, values in _smoothed(line, max(reach, bounce_s > 0))
        ]
    )
    upper = steady > (steady.min() + steady.max()) / 2
    if not upper.any():
        return np.empty((0, 2))
    low, high = np.median(steady[~upper]), np.median(steady[upper])
    if high - low <= 10 * robust_sd(steady[~upper]):
        return np.empty((0, 2))
    found: list[int] = []
    for start, values in _smoothed(line, reach):
        ups, downs = edges(values, (2 * low + high) / 3, (low + 2 * high) / 3, len(found) % 2 == 1)
        found += (start + np.sort(np.concatenate([ups, downs]))).tolist()
    if len(found) % 2:
        found.append(len(line))
    times: Array = stream.start_s + np.reshape(found, (-1, 2)) / stream.rate_hz
    return times


def _smoothed(line: StoredArray, reach: int) -> Iterator[tuple[int, Array]]:
    """A running median, which keeps an edge in its place but drops overshoot and bounce."""
    from scipy.ndimage import median_filter

    for start in range(0, len(line), BLOCK_CELLS):
        first = max(start - reach, 0)
        values = line.read(first, start + BLOCK_CELLS + reach, 0)
        if len(known := np.flatnonzero(~np.isnan(values))):
            values = np.interp(np.arange(len(values)), known, values[known])
            values = median_filter(values, 2 * reach + 1, mode="nearest")
            yield start, values[start - first :][:BLOCK_CELLS]
