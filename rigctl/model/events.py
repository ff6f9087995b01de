"""What happened in a recording. Times are seconds from the start of the event's segment."""

from collections.abc import Mapping
from enum import StrEnum
from functools import cache
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, TypeAdapter

from rigctl.core.arrays import Array

from .base import Settings, storable

TrialStatus = Literal["completed", "bad", "skipped", "redone", "aborted", "excluded"]


class FinishReason(StrEnum):
    COMPLETED = "completed"
    INCOMPLETE = "incomplete"  # it came to its end, but some planned trials stayed bad
    ABORTED = "aborted"  # the user stopped it
    FAULT = "fault"  # rigctl stopped it
    INTERRUPTED = "interrupted"  # a process was killed, or the power failed


class BaseEvent(Settings):
    segment: int
    time_s: float
    """When the event became known."""


class TrialRecord(BaseEvent):
    """A trial as it ran."""

    type: Literal["trial"] = "trial"
    index: int
    planned: int
    """Its place in the protocol's order."""
    condition: str
    blank: bool = False
    params: dict[str, Any] = Field(default_factory=dict)
    start_s: float
    stop_s: float
    phases: tuple[tuple[str, float], ...] = ()
    """Each phase that began, with its start."""
    odor_on_s: float | None = None
    odor_off_s: float | None = None
    status: TrialStatus = "completed"
    problems: tuple[str, ...] = ()


class Opening(BaseEvent):
    """A trial's odor is on its way to the animal. The trial's record comes when it is over."""

    type: Literal["opening"] = "opening"
    trial: int
    condition: str
    blank: bool
    odor_on_s: float
    trigger_s: float
    """When rigctl acted: at the sniff, or on seeing a hardware gate open."""
    threshold_v: float | None = None
    """The level that the sniff signal crossed, if a level was the trigger."""


class Span(BaseEvent):
    """A stretch, from `time_s`, to fit the LNP model on or to score it on."""

    type: Literal["span"] = "span"
    stop_s: float
    use: Literal["fit", "test"]
    key: str
    """Test spans with one key repeat one stimulus."""
    trial: int | None = None
    condition: str = ""


class Burst(BaseEvent):
    """An unbroken run of camera frames. Its frames have times only if the two counts agree."""

    type: Literal["burst"] = "burst"
    start_s: float
    stop_s: float
    first_frame: int
    n_frames: int
    first_exposure: int
    n_exposures: int
    n_triggers: int | None = None
    """Nominal: a counter starts and stops a little off the clock."""
    external: bool = False
    """Other software kept the frames."""

    @property
    def valid(self) -> bool:
        return self.n_exposures > 0 and (self.external or self.n_frames == self.n_exposures)

    @property
    def problem(self) -> str | None:
        if not self.valid:
            return f"{self.n_frames} frames came for {self.n_exposures} exposure pulses"
        if self.n_triggers and abs(self.n_exposures - self.n_triggers) > 3 + 0.2 * self.n_triggers:
            return f"the camera exposed {self.n_exposures} times for {self.n_triggers} triggers"
        return None


class Gap(BaseEvent):
    """Data that is missing, from `time_s`."""

    type: Literal["gap"] = "gap"
    stop_s: float
    stream: str
    reason: str


class Note(BaseEvent):
    type: Literal["note"] = "note"
    text: Annotated[str, BeforeValidator(storable)]
    author: Literal["user", "rigctl"] = "user"


class Decision(BaseEvent):
    """The protocol's rule ended a condition, on the results through `trial`."""

    type: Literal["decision"] = "decision"
    trial: int
    condition: str
    reason: Annotated[str, BeforeValidator(storable)]


class Puff(BaseEvent):
    """Odor outside any trial: the PID's reference, or the probe that tuning starts from."""

    type: Literal["puff"] = "puff"
    purpose: Literal["reference", "probe"]
    vial: str
    start_s: float
    stop_s: float
    problems: tuple[str, ...] = ()


class Correction(BaseEvent):
    """From `time_s` on, the calibrated PID reads (stored value - `zero`) * `factor`."""

    type: Literal["correction"] = "correction"
    zero: float
    factor: float


class End(BaseEvent):
    type: Literal["end"] = "end"
    reason: FinishReason
    message: Annotated[str, BeforeValidator(storable)] = ""


Event = TrialRecord | Opening | Span | Burst | Gap | Note | Decision | Puff | Correction | End


def encode(event: Event) -> Array:
    return np.frombuffer(event.model_dump_json().encode() + b"\n", dtype=np.uint8)


@cache
def _adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Annotated[Event, Field(discriminator="type")])


class Log:
    """A segment's events, read from its bytes in pieces of any size."""

    def __init__(self, excluded: Mapping[int, str] | None = None) -> None:
        """`excluded` holds the user's reason for each trial that they have left out since."""
        self._excluded = excluded or {}
        self.events: list[Event] = []
        self.trials: list[TrialRecord] = []
        self.openings: list[Opening] = []
        self.spans: list[Span] = []
        self.bursts: list[Burst] = []
        self.gaps: list[Gap] = []
        self.notes: list[Note] = []
        self.decisions: list[Decision] = []
        self.puffs: list[Puff] = []
        self.corrections: list[Correction] = []
        self.ends: list[End] = []
        self.n_bytes = 0
        self._partial = b""

    def feed(self, data: Array) -> None:
        self.n_bytes += len(data)
        *lines, self._partial = (self._partial + data.tobytes()).split(b"\n")
        for line in lines:
            event = _adapter().validate_json(line)
            if isinstance(event, TrialRecord) and event.index in self._excluded:
                problems = tuple(dict.fromkeys([*event.problems, self._excluded[event.index]]))
                event = event.model_copy(update={"status": "excluded", "problems": problems})
            self.events.append(event)
            getattr(self, event.type + "s").append(event)
