"""The simulated neuron's true rate, to set beside a prediction."""

import numpy as np

from rigctl.core.arrays import Array
from rigctl.model.base import ticks
from rigctl.model.units import noise_of, units_of
from rigctl.report.truth import stored
from rigctl.storage.session import Session


def heldout_rate(session: Session, unit: str) -> Array | None:
    """The true rate in the bins of the held-out prediction, averaged over its repeats."""
    model = session.results["lnp"][unit]
    noise = model.get("noise", "")
    lags = session.derived.array(f"{model['arrays']}_lags_s")
    b_units = {units_of(name)[1] for name in session.channels}
    cells = [name for name in session.units if name not in b_units]
    repeats: dict[str, list[Array]] = {}
    for segment in session.segments:
        rate = (
            stored(session, segment.index, f"rate_hz_{cells.index(unit)}")
            if unit in cells
            else None
        )
        kept = {trial.index for trial in segment.log.trials if trial.status == "completed"}
        for span in segment.log.spans:
            if span.use == "test" and span.trial in kept and noise_of(span.condition) == noise:
                if rate is None:
                    return None
                repeats.setdefault(span.key, []).append(
                    rate.read(ticks(span.time_s), ticks(span.stop_s))
                )
    if lags is None or not repeats or not np.isclose(lags[1], 0.001, rtol=1e-3):
        return None
    return np.concatenate([np.mean(rates, axis=0)[len(lags) - 1 :] for rates in repeats.values()])
