"""A session's results as tidy tables."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from rigctl.storage.session import Session


def tables(session: Session) -> Iterator[tuple[str, pandas.DataFrame]]:
    yield "trials", session.trial_table()
    if session.units:
        spikes = [
            pandas.DataFrame({"unit": u, "time_s": session.spike_times(u)}) for u in session.units
        ]
        yield "spikes", pandas.concat(spikes)
    if "sniff" in session.results:
        yield "inhalations", pandas.DataFrame({"time_s": session.inhalation_times()})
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
