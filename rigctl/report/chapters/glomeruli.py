"""Sniffs and glomerular responses."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas

from rigctl.report import glomeruli
from rigctl.report.items import Item, Table
from rigctl.report.tables import event_table
from rigctl.storage.derived import INHALATIONS
from rigctl.storage.session import Session

ORDER, TITLE = 30, "Glomeruli"


def items(session: Session) -> Iterator[Item]:
    yield from glomeruli.plots(session)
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
        trials = [trial["trial"] for trial in session.results["imaging"]["trials"]]
        trial, roi = np.meshgrid(trials, np.arange(latencies.shape[1]), indexing="ij")
        columns = {"trial": trial.ravel(), "roi": roi.ravel(), "latency_s": latencies.ravel()}
        yield Table("trial-latencies", pandas.DataFrame(columns))


def _latencies(condition: str, found: dict[str, Any]) -> pandas.DataFrame:
    rois = np.arange(len(found["latency_s"]))
    columns = {
        name: np.array(found[name], dtype=float) for name in ("latency_s", "rank", "peak_dff")
    }
    primary = np.isin(rois, found["primacy_set"])
    return pandas.DataFrame({"condition": condition, "roi": rois, **columns, "primary": primary})
