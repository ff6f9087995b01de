"""The glomerular responses as tidy tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas

from rigctl.io.writers.tidy import joined, scalars
from rigctl.storage.session import Session


def tables_of(session: Session) -> dict[str, pandas.DataFrame]:
    conditions = session.results.get("glomeruli", {})
    return {
        "conditions": scalars(conditions, "condition"),
        "latencies": joined(_latencies(name, found) for name, found in conditions.items()),
        "trial-latencies": joined(_trial_latencies(session)),
    }


def _latencies(condition: str, found: dict[str, Any]) -> pandas.DataFrame:
    rois = np.arange(len(found["latency_s"]))
    columns = {
        name: np.array(values, float)
        for name, values in found.items()
        if isinstance(values, list) and len(values) == len(rois) and name != "primacy_set"
    }
    primary = np.isin(rois, found["primacy_set"])
    return pandas.DataFrame({"condition": condition, "roi": rois, **columns, "primary": primary})


def _trial_latencies(session: Session) -> Iterator[pandas.DataFrame]:
    latencies, amplitudes = map(session.derived.array, ("trial_latency_s", "trial_amplitude"))
    if latencies is not None:
        trials = [trial["trial"] for trial in session.results["imaging"]["trials"]]
        trial, roi = np.meshgrid(trials, np.arange(latencies.shape[1]), indexing="ij")
        columns = {"trial": trial, "roi": roi, "latency_s": latencies, "amplitude": amplitudes}
        yield pandas.DataFrame({k: v.ravel() for k, v in columns.items() if v is not None})
