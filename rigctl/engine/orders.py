"""What the supervisor tells a source to record."""

from dataclasses import dataclass

PROGRAM_ENDED = "The program that ran the rig ended."
STOPPED_BY_USER = "Stopped by the user."


@dataclass(frozen=True)
class Order:
    segment: int
    first_trial: int = 0
    protocol: bool = False
    """Whether the supervisor will supply trials. Otherwise the user has manual control."""
    n_ticks: int | None = None
    camera: bool = False
    await_trigger: bool = True
    """If the rig has a start trigger."""
