"""A rig whose clock is running: it takes the supervisor's commands, and begins and ends recordings.

`states.py` lists its states. `Loop` moves the samples.
"""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import assert_never

from rigctl.core.logs import log
from rigctl.delivery.compile.program import Program
from rigctl.delivery.plan import LEAD_IN_S
from rigctl.engine import messages
from rigctl.errors import RunError
from rigctl.model.base import ticks
from rigctl.model.events import FinishReason

from .event_builder import EventBuilder
from .loop import Loop
from .states import State, StateMachine
from .trial_requests import TrialRequests

_TICKS_RECORDED_AFTER_STOP = 100
_SHORTEST_WARM_UP_TICKS, _LONGEST_WARM_UP_TICKS = 100, 2000


@dataclass
class _Ending:
    reason: FinishReason
    message: str
    tick: int


class Streaming:
    def __init__(self, loop: Loop, send: Callable[[messages.FromAcquisition], None]) -> None:
        self.loop, self._send = loop, send
        self._sequencer, self._layout = loop.sequencer, loop.hardware.layout
        self._machine = StateMachine()
        self._trial_requests = TrialRequests(loop.sequencer)
        self._request: messages.RecordingRequest | None = None
        self._ending: _Ending | None = None
        """Set in FINISHING and STOPPING."""
        self._notes_before_start: list[str] = []
        self._wake_ticks: dict[int, int] = {}
        """By the token of each `WakeAfter` that is waiting."""
        self._warm_up_began: int | None = None

    @property
    def has_recording(self) -> bool:
        return self._request is not None

    @property
    def why_recording_ends(self) -> str:
        return self._ending.message if self._ending and self._request else ""

    @property
    def time_stands_still(self) -> bool:
        """In stepped time, one seed gives one recording only if the clock waits for commands."""
        clock = self.loop.clock
        if not clock.stepped or self._machine.is_ending:
            return False
        if self._trial_requests.awaits_answer:
            return True
        if self._warm_up_began is not None or self._wake_ticks or self._recording_needs_time():
            return False
        return not self._request or math.isinf(clock.speed)

    def start(self) -> None:
        self.loop.start_clock()
        self._restore_flows()

    def handle(self, message: messages.ToStreaming) -> object:
        """Gives the reply, for the messages that have one."""
        match message:
            case messages.RecordingRequest():
                self._prepare(message)
            case messages.Stop(reason, text):
                self.stop(reason, text)
            case messages.Finish(reason, text):
                self._finish(reason, text)
            case messages.RestoreFlows():
                self._restore_flows()
            case messages.PlayProgram(program):
                self._take_program(program)
            case messages.AskAgainAfterTrial():
                self._trial_requests.awaits_answer = False
                self._trial_requests.ask_after_a_trial_ends()
            case messages.AskAgainLater(n_ticks):
                self._trial_requests.awaits_answer = False
                self._trial_requests.ask_after(n_ticks)
            case messages.SetPaused(is_paused):
                self._set_paused(is_paused)
            case messages.CutTrial():
                return self._cut_trial(message)
            case messages.SetOutputs(by_column):
                self._set_outputs(by_column)
            case messages.TakeDrawnGas():
                return self.loop.take_gas_drawn_by_hand()
            case messages.WakeAfter(n_ticks, token):
                self._wake_ticks[token] = self._sequencer.played + n_ticks
            case messages.RecordNote(text):
                self._record_note(text)
            case messages.RecordAlarm(alarm):
                self._sequencer.alarms.append(alarm)
            case messages.RecordDecision(condition, reason):
                if self.loop.events:
                    self.loop.events.decision(condition, reason, self._sequencer.played)
            case _:
                assert_never(message)
        return None

    def stop(self, reason: FinishReason, message: str) -> None:
        if self.loop.outputs_cut:
            return
        if not self._ending or reason == FinishReason.FAULT:
            self._ending = _Ending(reason, message, 0)
        self._ending.tick = self._sequencer.played + _TICKS_RECORDED_AFTER_STOP
        if self._machine.state != State.STOPPING:
            self._machine.enter(State.STOPPING)
        self.loop.cut_outputs()
        log.info("Cut the outputs (%s). %s", reason, message)

    def step(self, *, is_orphaned: bool) -> None:
        """Do whatever is due, and move at most one block of samples."""
        loop = self.loop
        if self.time_stands_still or (not is_orphaned and loop.wait_for_room()):
            return
        waiting = None if loop.events else self._request
        if waiting and (self._machine.is_ending or self._is_ready_for(waiting)):
            self._begin_recording(waiting)
        if loop.awaiting_trigger:
            self._await_trigger()
        elif self._is_running_protocol() and self._trial_requests.is_due():
            self._trial_requests.awaits_answer = True
            self._send(messages.ProgramWanted())
        else:
            loop.step(at_most=self._ticks_to_next_deadline())
            self._pass_on_alarms()
            self._follow_warm_up()
            self._wake_those_due()
            self._end_if_due(is_orphaned)

    def abandon_recording(self, message: str) -> None:
        """The process is ending, and the rig has been made safe."""
        with contextlib.suppress(Exception):
            self._sequencer.drop_queue()
            self.loop.record_what_ended(force=True)
        self._end_recording(FinishReason.FAULT, message)

    def _prepare(self, request: messages.RecordingRequest) -> None:
        self._request, self._notes_before_start = request, []
        self._sequencer.paused = False
        self._sequencer.manual[self._layout.camera] = 0
        if self._machine.state == State.STOPPING:
            return  # the stop holds for this recording too, which ends as it begins
        self._machine.enter(State.PREPARING)
        if request.has_protocol or self.loop.is_as_stopped:
            self.loop.go_idle()

    def _finish(self, reason: FinishReason, message: str) -> None:
        if self._machine.may_enter(State.FINISHING):
            self._machine.enter(State.FINISHING)
            self._sequencer.manual[self._layout.camera] = 0
            self._ending = _Ending(reason, message, self._sequencer.played)

    def _restore_flows(self) -> None:
        if self._machine.state == State.STOPPING:
            raise RunError("The rig is stopping. Try again in a moment.")
        if self.loop.is_as_stopped:
            self.loop.go_idle()
            self._warm_up_began = self._sequencer.queued
        elif self._warm_up_began is None:
            self._send(messages.FlowsReady())

    def _take_program(self, program: Program) -> None:
        self._trial_requests.awaits_answer = False
        if self._machine.state != State.RECORDING:
            return
        if self._sequencer.redoing:
            self._send(messages.ProgramReturned(program.planned))
        else:
            self._sequencer.upcoming = program
            self._trial_requests.ask_when_due()

    def _set_paused(self, is_paused: bool) -> None:
        if self._request and is_paused != self._sequencer.paused:
            self._sequencer.paused = is_paused
            self._record_note("Paused." if is_paused else "Continued.")

    def _cut_trial(self, message: messages.CutTrial) -> messages.CutOutcome:
        sequencer, returned = self._sequencer, None
        trial = sequencer.current
        if trial and trial.status == "completed":
            sequencer.cut(trial, message.status)
        if message.status == "redone":
            returned = sequencer.upcoming.planned if sequencer.upcoming else None
            sequencer.upcoming = None
            self._trial_requests.ask_when_due()
        return messages.CutOutcome(was_under_way=trial is not None, returned=returned)

    def _set_outputs(self, by_column: dict[int, float]) -> None:
        if self._request and self._request.has_protocol:
            raise RunError("A protocol is running. Stop it before taking manual control.")
        if self.loop.awaiting_trigger or self._machine.state == State.STOPPING:
            raise RunError(
                "The rig is stopping, or waiting for its start trigger. Try again later."
            )
        row = self._sequencer.manual.copy()
        row[list(by_column)] = list(by_column.values())
        self._sequencer.set_manual(row, self.loop.measured())
        log.info("Set by hand, by column: %s", by_column)

    def _record_note(self, text: str) -> None:
        if self.loop.events:
            self.loop.events.note(text, self._sequencer.played, by_user=True)
        else:
            self._notes_before_start.append(text)

    def _is_running_protocol(self) -> bool:
        if self._machine.state != State.RECORDING:
            return False
        return bool(self._request and self._request.has_protocol)

    def _recording_needs_time(self) -> bool:
        """Whether the recording goes on by itself, unlike one that lasts until the user ends it."""
        if not self._request:
            return False
        if not self.loop.events:
            return True
        if self._request.has_protocol:
            return not self._sequencer.paused or bool(self._sequencer.trials)
        return self._request.n_ticks is not None

    def _timed_end(self) -> int | None:
        if self.loop.events and self._request and self._request.n_ticks:
            return self.loop.events.origin + self._request.n_ticks
        return None

    def _ticks_to_next_deadline(self) -> int:
        now = self._sequencer.played
        deadlines = [*self._wake_ticks.values(), self._timed_end()]
        if self._ending:
            deadlines.append(self._ending.tick)
        return min((tick - now for tick in deadlines if tick and tick > now), default=ticks(1))

    def _is_ready_for(self, request: messages.RecordingRequest) -> bool:
        is_at_idle = bool((self._sequencer.queue == self._layout.idle).all())
        return (
            self.loop.is_between_trials
            and self.loop.in_sync
            and (is_at_idle or not request.has_protocol)
        )

    def _begin_recording(self, request: messages.RecordingRequest) -> None:
        loop, rig, now = self.loop, self.loop.hardware.rig, self._sequencer.played
        if self._machine.state == State.PREPARING:
            if request.await_trigger and rig.daq.start_trigger:
                self._machine.enter(State.AWAITING_TRIGGER)
                with loop.rings.beating():
                    loop.start_clock(triggered=True)
            else:
                self._machine.enter(State.RECORDING)
            if request.camera:
                self._sequencer.manual[self._layout.camera] = 1
        loop.events = EventBuilder(rig, loop.rings, request, now, self._send)
        self._sequencer.hold_until = now + ticks(LEAD_IN_S)
        self._trial_requests.ask_when_due()
        for text in self._notes_before_start:
            loop.events.note(text, now, by_user=True)
        if not loop.awaiting_trigger:
            loop.hardware.wire.recording_began(now - loop.clock_started)
        self._send(messages.RecordingBegan())
        if loop.awaiting_trigger:
            self._send(messages.NowPlaying("waiting for the start trigger"))

    def _await_trigger(self) -> None:
        loop = self.loop
        if self._machine.is_ending:  # give up on the trigger: only a running clock ends it
            with loop.rings.beating():
                loop.start_clock()
        else:
            loop.look_for_trigger()
            if loop.awaiting_trigger:
                return
            self._machine.enter(State.RECORDING)
        loop.hardware.wire.recording_began(0)
        self._send(messages.NowPlaying(None))

    def _pass_on_alarms(self) -> None:
        while self._sequencer.alarms:
            alarm = self._sequencer.alarms.pop(0)
            self._send(messages.AlarmRaised(alarm))
            if self.loop.events:
                self.loop.events.note(alarm, self._sequencer.played, by_user=False)

    def _follow_warm_up(self) -> None:
        if self._warm_up_began is None:
            return
        elapsed = self._sequencer.played - self._warm_up_began
        if elapsed < _SHORTEST_WARM_UP_TICKS or not self.loop.in_sync:
            return
        if elapsed >= _LONGEST_WARM_UP_TICKS or self.loop.flows_are_up():
            self._warm_up_began = None
            self._send(messages.FlowsReady())

    def _wake_those_due(self) -> None:
        for token, tick in list(self._wake_ticks.items()):
            if tick <= self._sequencer.played:
                del self._wake_ticks[token]
                self._send(messages.Awake(token))

    def _end_if_due(self, is_orphaned: bool) -> None:
        loop, now = self.loop, self._sequencer.played
        if loop.events and loop.events.stop_reason:
            self.stop(FinishReason.FAULT, loop.events.stop_reason)
        if now >= (self._timed_end() or math.inf):
            self._finish(FinishReason.COMPLETED, "")
        ending = self._ending
        if not ending or now < ending.tick:
            return
        if not (loop.is_between_trials and loop.has_spikes_until(ending.tick)):
            return
        was_stopped = self._machine.state == State.STOPPING
        if was_stopped and not loop.confirmed_safe:
            return
        self._ending = None
        loop.take_spikes(last=True)
        if loop.outputs_cut and not is_orphaned:
            with loop.rings.beating():
                loop.start_clock()
        self._end_recording(ending.reason, ending.message)
        self._machine.enter(State.IDLE)
        if was_stopped:
            self._send(messages.SafeConfirmed())

    def _end_recording(self, reason: FinishReason, message: str) -> None:
        events, self.loop.events = self.loop.events, None
        if events:
            self.loop.timing.write_to_log()
            events.end(reason, message, self._sequencer.played)
        self._request = None
        self._trial_requests.awaits_answer = False
