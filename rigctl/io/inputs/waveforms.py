"""Waveforms to play, from a user's table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError
from rigctl.io.readers.concentrations import ppm_per_value
from rigctl.io.readers.options import SECONDS, time_unit
from rigctl.io.readers.sampling import TIME_NAMES
from rigctl.io.readers.sources import has_numbers
from rigctl.io.readers.table import read_table
from rigctl.model.base import TICK_HZ, ticks
from rigctl.model.protocol import MAX_DURATION_S

_LONGEST_S = 3600


def read_waveforms(file: str, names: Sequence[str], rate_hz: float | None) -> dict[str, Array]:
    """In ppm, for each millisecond. Straight lines join the rows, so a few corners will do."""
    table = read_table(Path(file))
    clock = next((c for c in table.columns if TIME_NAMES.fullmatch(c.name)), None)
    if (clock is None) == (rate_hz is None):
        raise InputError(f'{file}: give either a column such as "time_s", or the key rate_hz.')
    if clock and not (unit := time_unit(clock.unit or clock.name)):
        raise InputError(f'{file}: name its time column "time_s" or "time_ms", to tell the unit.')
    others = (c for c in table.columns if c is not clock and has_numbers(c))
    columns = [table.column(name) for name in names] or list(others)
    corners, total_s = {}, 0.0
    for column in columns:
        column.check()
        factor = ppm_per_value(file, column.header, column.unit)
        values = column.numbers()
        times = clock.numbers() * SECONDS[unit or "s"] if clock else None
        known = np.flatnonzero(~np.isnan(values))
        times = known / (rate_hz or 1) if times is None else times[known]
        if len(known) < 2 or not (np.diff(times) >= 0).all():
            raise InputError(
                f'{file}: "{column.header}" needs two or more rows, each with a later time.'
            )
        if not 0.01 <= (length_s := times[-1] - times[0]) <= _LONGEST_S:
            raise InputError(f"{file} lasts {length_s:g} s, not 0.01 to {_LONGEST_S} s.")
        if (total_s := total_s + length_s) > MAX_DURATION_S:
            raise InputError(f"{file}: together, its waveforms run past the limit of 24 hours.")
        corners[column.name] = ticks(length_s), times, factor * values[known]
    if not corners or len(corners) < len(columns):
        raise InputError(f"{file} needs a column for each waveform, with a name of its own.")
    return {
        name: np.interp(times[0] + np.arange(n) / TICK_HZ, times, ppm)
        for name, (n, times, ppm) in corners.items()
    }
