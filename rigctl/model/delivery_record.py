"""What a trial asked for, beside what the PID saw."""

from dataclasses import dataclass
from typing import Any, Literal

from rigctl.core.arrays import Array


@dataclass(frozen=True)
class DeliveryRecord:
    """The waveforms have a value for each millisecond of the trial."""

    trial: int
    condition: str
    requested: Array
    delivered: Array
    """Less the PID's zero, and corrected for its lamp."""
    unit: Literal["ppm", "V"]
    """Volts, unless the odor is calibrated. The request is then in the volts that it stands for."""
    odor_ticks: tuple[int, int]
    error: float | None
    """The RMS difference over `odor_ticks`, as a share of the request's peak."""
    tuning: Literal["waveform", "level", "none"]
    key: str
    """Equal for trials that ask for the same."""
    lamp: float | None
    """The PID's sensitivity over that at calibration or, without one, at the session's start."""
    strength: dict[str, float]
    """By tuned vial: its headspace over that at the segment's start."""
    drawn_scc: dict[str, float]
    """By vial: the gas that this trial sent through it."""
    anchor: dict[str, Any]
    """What a resumed run needs in order to deliver the same levels."""
