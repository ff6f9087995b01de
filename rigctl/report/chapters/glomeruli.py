"""Sniffs and glomerular responses."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas

from rigctl.analysis import rois
from rigctl.report import glomeruli, imaging
from rigctl.report.items import Item, Table
from rigctl.report.tables import event_table
from rigctl.storage.derived import INHALATIONS
from rigctl.storage.session import Session

ORDER, TITLE = 30, "Glomeruli"
_COLUMNS = (
    "latency_s",
    "latency_low_s",
    "latency_high_s",
    "rank",
    "peak_dff",
    "primacy_probability",
)


def items(session: Session) -> Iterator[Item]:
    yield from imaging.plots(session)
    yield from glomeruli.plots(session)
    if (labels := session.rois) is not None and labels.any():
        yield Table("rois", pandas.DataFrame(rois.described(labels)))
    if trials := session.results.get("imaging", {}).get("trials"):
        yield Table("imaging-trials", pandas.DataFrame(trials).drop(columns="primacy_set"))
    breaths = [
        event_table(segment, found.whole)
        for segment in session.segments
        if (found := session.derived.streams(segment.index).get(INHALATIONS)) is not None
    ]
    if breaths:
        yield Table("inhalations", pandas.concat(breaths))
    if conditions := session.results.get("glomeruli"):
        yield Table(
            "latencies", pandas.concat([_latencies(name, c) for name, c in conditions.items()])
        )
    if (latencies := session.derived.array("trial_latency_s")) is not None:
        numbers = [trial["trial"] for trial in trials]
        trial, roi = np.meshgrid(numbers, np.arange(latencies.shape[1]), indexing="ij")
        columns = {"trial": trial.ravel(), "roi": roi.ravel(), "latency_s": latencies.ravel()}
        yield Table("trial-latencies", pandas.DataFrame(columns))


def _latencies(condition: str, found: dict[str, Any]) -> pandas.DataFrame:
    numbers = np.arange(len(found["latency_s"]))
    columns = {name: np.array(found[name], dtype=float) for name in _COLUMNS if name in found}
    primary = np.isin(numbers, found["primacy_set"])
    return pandas.DataFrame({"condition": condition, "roi": numbers, **columns, "primary": primary})
