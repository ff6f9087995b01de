"""The rule that ends a noise once more of it would not improve the model."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from rigctl.model.units import noise_of, units_of

from .waveform import WaveformProtocol


class Converging(WaveformProtocol):
    """A noise has converged once the latest fresh trials have hardly moved its held-out error."""

    stop_converged: bool = Field(False, description="End a noise once its model has converged.")
    converge_tolerance: float = Field(
        0.02, gt=0, le=1, description="Of the squared error, over the response's own variance."
    )
    converge_trials: int = Field(3, ge=1, le=10, description="Fresh trials that it must hold for.")
    converge_repeats: int = Field(6, ge=2, description="Frozen trials that it must be scored on.")

    @property
    def adaptive(self) -> bool:
        return self.stop_converged

    def enough(self, condition: str, results: Mapping[str, Any]) -> str | None:
        if not condition.endswith(("fresh", "frozen")):
            return None
        noise = noise_of(condition)
        units = results.get("lnp", {})
        b_units = {units_of(unit)[1] for unit in units}
        reasons = []
        for unit, main in units.items():
            model = main if main["noise"] == noise else main.get("conditions", {}).get(noise)
            if model is None and unit in b_units:
                continue  # this noise does not drive it
            if not (reason := self._settled(model or {})):
                return None
            reasons.append(f"{unit}: {reason}")
        return "; ".join(reasons) or None

    def _settled(self, model: Mapping[str, Any]) -> str | None:
        if model.get("heldout_repeats", 0) < self.converge_repeats or model["noise_floor"] is None:
            return None
        errors = model["convergence"]["rmse"][-self.converge_trials - 1 :]
        signal = model["heldout_sd"] ** 2 - model["noise_floor"] ** 2
        change = max(errors, default=0) ** 2 - min(errors, default=0) ** 2
        if len(errors) <= self.converge_trials or change >= self.converge_tolerance * signal:
            return None
        return (
            f"over {self.converge_trials} fresh trials, the squared held-out error moved by "
            f"{change / signal:.1%} of the response's variance "
            f"(limit {self.converge_tolerance:.1%}); RMSE {errors[-1]:.3g}, "
            f"noise floor {model['noise_floor']:.3g}, from {model['fit_s']:.0f} s"
        )
