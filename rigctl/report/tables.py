"""A session's results as tidy tables."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from rigctl.analysis.arrays import Array
from rigctl.storage.derived import INHALATIONS
from rigctl.storage.segment import Segment
from rigctl.storage.session import Session


def tables(session: Session) -> Iterator[tuple[str, pandas.DataFrame]]:
    yield "trials", session.trial_table()
    spikes, breaths = [], []
    for segment in session.segments:
        for unit, array in session.spike_arrays(segment).items():
            spikes.append(_events(segment, array.whole).assign(unit=unit))
        if (inhalations := session.derived.streams(segment.index).get(INHALATIONS)) is not None:
            breaths.append(_events(segment, inhalations.whole))
    for name, parts in (("spikes", spikes), ("inhalations", breaths)):
        if parts:
            yield name, pandas.concat(parts)
    if models := session.results.get("lnp"):
        yield (
            "kernels",
            pandas.concat([_kernels(session, u, m["arrays"]) for u, m in models.items()]),
        )
    if conditions := session.results.get("glomeruli"):
        yield "latencies", pandas.concat([_latencies(name, c) for name, c in conditions.items()])
    if (latencies := session.derived.array("trial_latency_s")) is not None:
        trials = [trial["trial"] for trial in session.results["imaging"]["trials"]]
        trial, roi = np.meshgrid(trials, np.arange(latencies.shape[1]), indexing="ij")
        columns = {"trial": trial.ravel(), "roi": roi.ravel(), "latency_s": latencies.ravel()}
        yield "trial-latencies", pandas.DataFrame(columns)


def write_csv(table: pandas.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    safe = table.copy()
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(as_text)
    safe.to_csv(path, index=False, encoding="utf-8-sig")


def _events(segment: Segment, times_s: Array) -> pandas.DataFrame:
    """On the segment's clock, like the table of trials."""
    trial = np.full(len(times_s), np.nan)
    for record in segment.log.trials:
        trial[slice(*np.searchsorted(times_s, [record.start_s, record.stop_s]))] = record.index
    columns = {"segment": segment.index, "trial": trial, "time_s": times_s}
    return pandas.DataFrame(columns).astype({"trial": "Int64"})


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


def _latencies(condition: str, found: dict[str, Any]) -> pandas.DataFrame:
    rois = np.arange(len(found["latency_s"]))
    columns = {
        name: np.array(found[name], dtype=float) for name in ("latency_s", "rank", "peak_dff")
    }
    primary = np.isin(rois, found["primacy_set"])
    return pandas.DataFrame({"condition": condition, "roi": rois, **columns, "primary": primary})
