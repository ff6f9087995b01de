"""How a protocol marks a trial for an analysis. Sessions store these marks, so they never change.

Protocols and analyses both go through this module, and neither spells a mark itself.
"""

from dataclasses import dataclass
from typing import Any, Self

from .events import TrialRecord

TRIANGLE_PHASE = "triangle"
STAIRCASE_CONDITION = "staircase"
PLUME_LOCATION_PARAM, SYNTHETIC_PLUME_PARAM = "location", "synthetic"


def is_for_manifold(trial: TrialRecord) -> bool:
    return any(name == TRIANGLE_PHASE for name, _ in trial.phases)


def is_in_plume(trial: TrialRecord) -> bool:
    return PLUME_LOCATION_PARAM in trial.params


@dataclass(frozen=True)
class HabituationMark:
    role: str
    """Which odor it gives: the "background", the "target", or their "mixture"."""
    stage: str
    """The part of the protocol. Responses in the stage "after" are predicted, and not fitted."""

    @classmethod
    def of(cls, trial: TrialRecord) -> Self | None:
        if trial.params.get("role") and "stage" in trial.params:
            return cls(trial.params["role"], trial.params["stage"])
        return None

    @property
    def is_held_out(self) -> bool:
        return self.stage == "after"

    def as_params(self) -> dict[str, Any]:
        return {"role": self.role, "stage": self.stage}
