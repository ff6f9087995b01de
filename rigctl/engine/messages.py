"""Every message between the supervisor and its workers.

The unions at the end say who may receive what. Each receiver matches its union exhaustively, so
mypy rejects a message that it cannot take. "Replies" marks those that are sent with `request`.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rigctl.model.events import FinishReason

if TYPE_CHECKING:  # the writer needs none of these, and must start quickly
    from rigctl.delivery.compile.program import Measurement, Program
    from rigctl.devices.wire import WireSpec
    from rigctl.model.alarms import Alarm
    from rigctl.model.delivery_record import DeliveryRecord
    from rigctl.model.events import End, Puff, TrialRecord
    from rigctl.model.results import Results

    from .rings import Address

PROGRAM_ENDED = "The program that ran the rig ended."
STOPPED_BY_USER = "Stopped by the user."


# To a source of data: acquisition or, in a replay, playback.


@dataclass(frozen=True)
class AttachRings:
    """Also to the writer and the analyst. Replies once the shared memory is mapped."""

    address: Address


@dataclass(frozen=True)
class RecordingRequest:
    """Record one segment."""

    segment: int
    first_trial: int = 0
    has_protocol: bool = False
    """Whether the supervisor will supply trials. Otherwise the user has manual control."""
    n_ticks: int | None = None
    camera: bool = False
    await_trigger: bool = True
    """If the rig has a start trigger."""


@dataclass(frozen=True)
class Stop:
    """Make the rig safe now, and end any recording."""

    reason: FinishReason
    message: str


# To acquisition alone.


@dataclass(frozen=True)
class Connect:
    """Replies with the list of the rig's streams."""

    rig: dict[str, Any]
    wire: WireSpec
    speed: float


@dataclass(frozen=True)
class Describe:
    """Replies with what each device says of itself."""


@dataclass(frozen=True)
class StartStreaming:
    """Start the board's clock, and bring the flows to idle. `FlowsReady` follows."""


@dataclass(frozen=True)
class RestoreFlows:
    """Bring the odor lines back after a stop. `FlowsReady` follows."""


@dataclass(frozen=True)
class PlayProgram:
    """The answer to `ProgramWanted`: the next trial or puff."""

    program: Program


@dataclass(frozen=True)
class AskAgainAfterTrial:
    """The answer to `ProgramWanted` if what comes next depends on a trial that is under way."""


@dataclass(frozen=True)
class AskAgainLater:
    """The answer to `ProgramWanted` if the analysis needs a little more data."""

    n_ticks: int


@dataclass(frozen=True)
class Finish:
    """End the recording, and leave the outputs as they are."""

    reason: FinishReason = FinishReason.COMPLETED
    message: str = ""


@dataclass(frozen=True)
class SetPaused:
    is_paused: bool


@dataclass(frozen=True)
class CutTrial:
    """End the trial under way. Replies with a `CutOutcome`."""

    status: Literal["skipped", "redone"]


@dataclass(frozen=True)
class CutOutcome:
    was_under_way: bool
    returned: int | None
    """The planned trial that was to be next, if a redo has to go before it."""


@dataclass(frozen=True)
class SetOutputs:
    """Manual control. Replies once the interlocks have admitted it."""

    by_column: dict[int, float]


@dataclass(frozen=True)
class TakeDrawnGas:
    """Replies with the scc, by vial, that manual control has drawn since this last asked."""


@dataclass(frozen=True)
class WakeAfter:
    """`Awake` follows, with the same token, after this long on the rig's clock."""

    n_ticks: int
    token: int


@dataclass(frozen=True)
class RecordNote:
    text: str


@dataclass(frozen=True)
class RecordAlarm:
    """Store it as a note at the present time. It comes back as `AlarmRaised`."""

    alarm: Alarm


@dataclass(frozen=True)
class RecordDecision:
    """The protocol's stopping rule has ended a condition."""

    condition: str
    reason: str


# To playback alone.


@dataclass(frozen=True)
class OpenReplay:
    """Replies with the list of the session's streams."""

    session: Path
    speed: float
    block_s: float


@dataclass(frozen=True)
class SetSpeed:
    speed: float


# To the writer and the analyst.


@dataclass(frozen=True)
class InjectFaults:
    """Let a simulated rig's faults strike this process."""

    wire: tuple[str, Any]


@dataclass(frozen=True)
class FollowSegment:
    """A recording has begun."""

    session: Path
    segment: int
    only_essential: bool = False
    """For the analyst: leave out a lab's own analyses."""


@dataclass(frozen=True)
class StoreDelivery:
    delivery: DeliveryRecord


@dataclass(frozen=True)
class LeaveSession:
    """Nothing more will come for the writer. Replies with the session's present path."""


@dataclass(frozen=True)
class CatchUp:
    """`CaughtUp` follows."""

    n_trials: int


@dataclass(frozen=True)
class SegmentSealed:
    """All of the segment is on disk, so the analysis may finish."""

    is_last: bool


# To the rescue process.


@dataclass(frozen=True)
class MakeSafe:
    """Replies once every output is safe."""

    rig: dict[str, Any]
    wire: WireSpec


@dataclass(frozen=True)
class SurveyRig:
    """Replies with a `Survey`."""

    rig: dict[str, Any]
    wire: WireSpec


@dataclass(frozen=True)
class Survey:
    ports: dict[str, str | None]
    """Each serial port, with its adapter's serial number."""
    boards: list[str]
    devices: dict[str, dict[str, Any]]
    """What each device says of itself."""
    problems: list[Alarm]


# From a source.


@dataclass(frozen=True)
class RecordingBegan:
    """The rings now hold the recording's first rows."""


@dataclass(frozen=True)
class TrialEnded:
    record: TrialRecord
    measured: Measurement | None = None


@dataclass(frozen=True)
class RecordingEnded:
    end: End


# From acquisition alone.


@dataclass(frozen=True)
class ProgramWanted:
    """The trials that acquisition holds will soon be over."""


@dataclass(frozen=True)
class ProgramReturned:
    """It came during a redo, which has to go first."""

    planned: int


@dataclass(frozen=True)
class PuffEnded:
    puff: Puff
    measured: Measurement


@dataclass(frozen=True)
class NowPlaying:
    condition: str | None


@dataclass(frozen=True)
class AlarmRaised:
    alarm: Alarm


@dataclass(frozen=True)
class FlowsReady:
    """The flows are at idle, so a vial may open."""


@dataclass(frozen=True)
class Awake:
    token: int


@dataclass(frozen=True)
class SafeConfirmed:
    """Every device has acknowledged the safe state that a `Stop` asked for."""


@dataclass(frozen=True)
class LeftUnsafe:
    warning: str


# From the writer and the analyst.


@dataclass(frozen=True)
class Heartbeat:
    """The process is not hung."""


@dataclass(frozen=True)
class SessionMoved:
    path: Path


@dataclass(frozen=True)
class DiskAlmostFull:
    """The run must stop while its end can still be stored."""


@dataclass(frozen=True)
class SegmentStored:
    """Every row of the segment is on disk."""


@dataclass(frozen=True)
class NewResults:
    results: Results


@dataclass(frozen=True)
class CaughtUp:
    n_trials: int
    results: Results | None
    """Through that many trials of the segment, or None if they need more data."""


@dataclass(frozen=True)
class SegmentAnalysed:
    """The results of the segment are complete."""


# From the supervisor's other threads, to the one that coordinates a run.


@dataclass(frozen=True)
class WorkerExited:
    role: Literal["source", "writer", "analyst"]
    reason: str
    failure: str | None
    """The error that ended it, if it could say."""
    was_killed: bool


@dataclass(frozen=True)
class StoppingRuleTimedOut:
    n_trials: int


@dataclass(frozen=True)
class GiveUpAnalysis:
    """The user will not wait for the analysis's backlog."""


ToSource = AttachRings | RecordingRequest | Stop
ToPlayback = ToSource | OpenReplay | SetSpeed
ToStreaming = (
    RecordingRequest
    | Stop
    | RestoreFlows
    | PlayProgram
    | AskAgainAfterTrial
    | AskAgainLater
    | Finish
    | SetPaused
    | CutTrial
    | SetOutputs
    | TakeDrawnGas
    | WakeAfter
    | RecordNote
    | RecordAlarm
    | RecordDecision
)
ToAcquisition = AttachRings | Connect | Describe | StartStreaming | ToStreaming
ToWriter = AttachRings | InjectFaults | FollowSegment | StoreDelivery | LeaveSession
ToAnalyst = AttachRings | InjectFaults | FollowSegment | CatchUp | SegmentSealed
ToRescue = MakeSafe | SurveyRig

FromSource = RecordingBegan | TrialEnded | RecordingEnded
AboutTheRig = FlowsReady | Awake | SafeConfirmed | LeftUnsafe | AlarmRaised
AboutTrials = ProgramWanted | ProgramReturned | PuffEnded
FromAcquisition = FromSource | AboutTheRig | AboutTrials | NowPlaying
FromWriter = SessionMoved | DiskAlmostFull | SegmentStored
FromAnalyst = NewResults | CaughtUp | SegmentAnalysed
FromWorkers = FromAcquisition | FromWriter | FromAnalyst | WorkerExited

ToDispatcher = AboutTrials | CaughtUp | StoppingRuleTimedOut | CutTrial
ToCoordinator = (
    FromSource
    | FromWriter
    | FromAnalyst
    | ToDispatcher
    | NowPlaying
    | WorkerExited
    | GiveUpAnalysis
)
