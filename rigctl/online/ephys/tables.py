"""The LNP models as tidy tables."""

from typing import Any

import pandas

from rigctl.io.writers.tidy import joined, scalars
from rigctl.storage.session import Session


def tables_of(session: Session) -> dict[str, pandas.DataFrame]:
    models = session.results.get("lnp", {})
    return {
        "lnp": scalars(models, "unit").drop(columns="arrays", errors="ignore"),
        "kernels": joined(_kernels(session, unit, m["arrays"]) for unit, m in models.items()),
    }


def _kernels(session: Session, unit: str, prefix: str) -> pandas.DataFrame:
    lags_s, sta, one, two = (
        session.derived.array(f"{prefix}_{name}")
        for name in ("lags_s", "sta", "kernels_1d", "kernels_2d")
    )
    columns: dict[str, Any] = {"unit": unit, "lag_s": lags_s, "sta": sta}
    for names, kernels in ((["kernel"], one), (["stc_1", "stc_2"], two)):
        if kernels is not None:
            columns |= dict(zip(names, kernels, strict=False))
    return pandas.DataFrame(columns)
