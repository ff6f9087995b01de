"""Spike tables with a row for each spike, and its unit or its trial beside its time."""

from dataclasses import replace

import numpy as np

from rigctl.errors import InputError

from .columns import MAX_COLUMNS, Column, ColumnTable, Matrix, fold
from .data_frames import read_frame
from .options import time_unit
from .sampling import TIME_NAMES
from .variables import natural

_UNIT_NAMES, _TRIAL_NAMES = ("unit", "cluster", "neuron", "cell"), ("trial", "sweep")


def by_unit_and_trial(
    table: ColumnTable, named: list[Column], sheet: str | None
) -> list[ColumnTable]:
    """A table for each trial, with a column for each unit. Empty if `table` is not of this form."""
    import pandas

    unit, trial = (
        next((c for c in table.columns if fold(c.header).removesuffix("id") in names), None)
        for names in (_UNIT_NAMES, _TRIAL_NAMES)
    )
    times = named or [column for column in table.columns if TIME_NAMES.fullmatch(column.name)]
    if len(times) != 1 or times[0] in (unit, trial) or not (unit or trial):
        return []
    rows = pandas.DataFrame({"time": times[0].numbers(), "trial": trial.numbers() if trial else 1})
    rows = rows.dropna(subset="time").assign(unit="spikes")
    if unit:
        cells = read_frame(table.path, sheet=sheet).rename(columns=fold)
        labels = cells.dropna(subset=fold(times[0].header))[fold(unit.header)]
        rows["unit"] = [str(label).removesuffix(".0") for label in labels]
    reach = rows.groupby("trial")["time"].agg(["min", "max"]).to_numpy()
    if (reach[1:, 0] >= reach[:-1, 1]).all():
        rows["trial"] = 1  # one clock runs on through the trials
    names = sorted(set(rows["unit"]), key=natural)
    first, last = min(rows["trial"].min(), 1), rows["trial"].max()
    if (rows["trial"] % 1 != 0).any() or not (last - first + 1) * len(names) <= 50 * MAX_COLUMNS:
        raise InputError(f"{table.path}: each spike needs the number of its trial, from 0 or 1.")
    found = {key: group.to_numpy() for key, group in rows.groupby(["trial", "unit"])["time"]}
    suffix = f" ({spelt})" if (spelt := times[0].unit or time_unit(times[0].name)) else ""
    return [
        replace(
            table,
            columns=[Column(n + suffix, Matrix.of(found.get((k, n), np.empty(0)))) for n in names],
        )
        for k in range(int(first), int(last) + 1)
    ]
