"""Spikes and LNP models."""

from collections.abc import Iterator
from typing import Any

import pandas

from rigctl.report import lnp, rasters, sorting
from rigctl.report.items import Item, Table
from rigctl.report.tables import event_table
from rigctl.storage.session import Session

ORDER, TITLE = 20, "Neurons"


def items(session: Session) -> Iterator[Item]:
    yield from sorting.plots(session)
    yield from lnp.plots(session)
    yield from rasters.plots(session)
    spikes = [
        event_table(segment, array.whole).assign(unit=unit)
        for segment in session.segments
        for unit, array in session.spike_arrays(segment).items()
    ]
    if spikes:
        yield Table("spikes", pandas.concat(spikes))
    if models := session.results.get("lnp"):
        kernels = [_kernels(session, unit, model["arrays"]) for unit, model in models.items()]
        yield Table("kernels", pandas.concat(kernels))


def _kernels(session: Session, unit: str, prefix: str) -> pandas.DataFrame:
    found = {
        n: session.derived.array(f"{prefix}_{n}")
        for n in ("lags_s", "sta", "kernels_1d", "kernels_2d")
    }
    columns: dict[str, Any] = {"unit": unit, "lag_s": found["lags_s"], "sta": found["sta"]}
    for names, kernels in (
        (["kernel"], found["kernels_1d"]),
        (["stc_1", "stc_2"], found["kernels_2d"]),
    ):
        columns |= {} if kernels is None else dict(zip(names, kernels, strict=True))
    return pandas.DataFrame(columns)
