"""What one run leaves known of the lamp and the vials, for the next run or for its own resuming."""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from rigctl.model.delivery_record import DeliveryRecord

_KEPT_S = 24 * 3600


class RunHistory(BaseModel):
    """A trial stores it as its `anchor`. Volts are for a sensitivity of 1, at the PID's `gain`."""

    when_s: float = 0.0
    """In seconds since 1970."""
    calibration: str | None = None
    """Names the calibration that all this is measured against."""
    gain: float | None = None
    lamp: float = 1.0
    reference_v: float | None = None
    reference_flow: float = 1.0
    """The reference puff's flow over its setpoint, when it read `reference_v`."""
    contents: dict[str, list[Any]] = {}
    """By vial: its odor, nominal headspace and idle share."""
    volts: dict[str, float] = {}
    """By vial: what its undiluted nominal headspace reads."""
    first_trials: dict[str, tuple[str, float]] = {}
    """By vial whose `volts` an untuned trial gave: that trial's kind, and its least yield."""
    fresh: dict[str, float] = {}
    """By vial: its greatest strength."""
    strength: dict[str, float] = {}
    """By vial: its headspace over the nominal one."""
    drawn_scc: dict[str, float] = {}
    """By vial: the gas drawn through it since it was at its full strength."""

    @classmethod
    def after(cls, delivery: DeliveryRecord) -> "RunHistory":
        own = {
            "strength": delivery.strength,
            "lamp": delivery.lamp or 1.0,
        }  # format 1's anchor may lack
        return cls.model_validate(own | delivery.anchor)

    def updated(self, later: "RunHistory") -> "RunHistory":
        """Merge in a later history, and keep what only this one knows of other vials."""
        tables: Mapping[str, dict[str, Any]] = {
            name: getattr(self, name) | getattr(later, name)
            for name in ("contents", "volts", "first_trials", "fresh", "strength", "drawn_scc")
        }
        return later.model_copy(update=tables)


class RigHistory:
    """Keeps a calibrated rig's latest `RunHistory` for a day: in a file, or else only in memory."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._latest: RunHistory | None = None
        self.drawn_by_hand_scc: dict[str, float] = {}
        """By vial: the gas that manual control has sent through it since the last trial."""

    def read(self) -> RunHistory | None:
        latest = self._latest
        if self._path:
            # Without it, a run takes the vials to be as calibrated, and stops if they are not.
            with suppress(OSError, ValidationError):
                latest = RunHistory.model_validate_json(self._path.read_bytes())
        return latest if latest and time.time() - latest.when_s < _KEPT_S else None

    def write(self, history: RunHistory) -> None:
        self._latest = history
        if self._path:
            with suppress(OSError):
                self._path.write_text(history.model_dump_json(), encoding="utf-8")
                self._path.chmod(0o666)  # the rig's next user writes it too
