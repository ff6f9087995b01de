"""The acquisition process: it owns the devices, obeys the supervisor, and always leaves safe."""

import contextlib
import gc
import math
import signal
import sys
from dataclasses import dataclass
from typing import Any

from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.delivery.plan import LEAD_IN_S
from rigctl.delivery.program import Program
from rigctl.devices.hardware import Hardware, blame
from rigctl.devices.wire import Clock, WireSpec, open_wire
from rigctl.errors import DeviceError, RunError, combined, explain
from rigctl.model.base import ticks
from rigctl.model.events import FinishReason
from rigctl.model.streams import Stream

from . import termination
from .link import Supervisor, serve
from .loop import Loop
from .orders import PROGRAM_ENDED, Order
from .recorder import Recorder
from .rescue import check_by_hand
from .rings import Address, Rings
from .sequencer import Status
from .streams import rig_streams

_ASK_AHEAD_TICKS = 1000
_TERMINATED = "The system told rigctl to end, as it does at a logout or a shutdown."
_AFTERMATH_TICKS = 100  # recorded after a stop
_WARM_UP_TICKS = (100, 2000)


@dataclass
class _Ending:
    reason: FinishReason
    message: str
    at: int


class Acquisition:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._hardware: Hardware | None = None
        self._running: Loop | None = None
        self._order: Order | None = None
        self._ending: _Ending | None = None
        self._notes: list[str] = []  # those that came before the recording began
        self._asked = False
        self._ask_after = 0  # with no trial to give, the supervisor is asked again at a trial's end
        self._ask_at = 0
        self._wake_at: int | None = None
        self._warming_since: int | None = None
        self._terminated = False

    def terminate(self) -> None:
        """The system wants this process to end. It makes the rig safe first."""
        self._terminated = True
        self._supervisor.dismiss()

    def on_connect(self, rig: dict[str, Any], wire: WireSpec, speed: float) -> list[Stream]:
        self._clock = Clock(speed, stepped=speed != 1)
        self._hardware = hardware = Hardware(Rig.model_validate(rig), open_wire(wire))
        if problems := hardware.connect():
            raise DeviceError("\n".join(problems))
        # The board tells its true rate and scaling only once it has been set up.
        with blame("daq"):
            rate_hz, channels = hardware.board.start(hardware.layout.safe[None].repeat(500, axis=0))
            hardware.board.daq.stop()
        return rig_streams(hardware, rate_hz, channels)

    def on_describe(self) -> dict[str, Any]:
        assert self._hardware
        return self._hardware.describe()

    def on_attach(self, address: Address) -> None:
        self._rings = Rings.attach(address)

    def on_stream(self) -> None:
        assert self._hardware
        gc.freeze()
        self._running = Loop(self._hardware, self._rings, self._clock)
        self._running.start_clock()
        self.on_warm_up()

    def on_warm_up(self) -> None:
        """Bring the odor lines back after a stop, and say when they flow."""
        if self._ending and self._loop.outputs_cut:
            raise RunError("The rig is stopping. Try again in a moment.")
        if self._loop.parked:
            self._loop.go_idle()
            self._warming_since = self._loop.sequencer.queued
        elif self._warming_since is None:
            self._supervisor.tell("warm")

    def on_begin(self, order: Order) -> None:
        self._order, self._asked, self._notes = order, False, []
        self._loop.sequencer.paused = False
        self._loop.sequencer.manual[self._layout.camera] = 0
        if (order.protocol or self._loop.parked) and not self._loop.outputs_cut:
            self._loop.go_idle()

    def on_program(self, program: Program | None) -> None:
        self._asked = False
        if self._ending or not self._order:
            return
        if program and self._loop.sequencer.redoing:
            self._supervisor.tell("returned", program.planned)
            return
        self._loop.sequencer.upcoming = program
        self._ask_after = 0 if program else len(self._loop.sequencer.trials)

    def on_idle(self, n_ticks: int) -> None:
        """Instead of a trial: ask again after this long."""
        self._asked, self._ask_at = False, self._loop.sequencer.played + n_ticks

    def on_decision(self, condition: str, reason: str) -> None:
        if self._loop.recorder:
            self._loop.recorder.decision(condition, reason, self._loop.sequencer.played)

    def on_notice(self, text: str) -> None:
        self._loop.sequencer.notices.append(text)

    def on_finish(self, reason: FinishReason = FinishReason.COMPLETED, message: str = "") -> None:
        """End the recording without touching the outputs, once the camera has been stopped."""
        if self._order and not self._ending:
            self._loop.sequencer.manual[self._layout.camera] = 0
            self._ending = _Ending(reason, message, self._loop.sequencer.played)

    def on_stop(self, reason: FinishReason, message: str) -> None:
        loop = self._loop
        if not loop.outputs_cut:
            if not self._ending or reason == FinishReason.FAULT:
                self._ending = _Ending(reason, message, 0)
            self._ending.at = loop.sequencer.played + _AFTERMATH_TICKS
            loop.cut_outputs()

    def on_pause(self, paused: bool) -> None:
        if self._order and paused != self._loop.sequencer.paused:
            self._loop.sequencer.paused = paused
            self.on_note("Paused." if paused else "Continued.")

    def on_cut(self, status: Status) -> tuple[bool, int | None]:
        """Whether a trial was under way, and the next trial, if a redo has to go before it."""
        sequencer, upcoming = self._loop.sequencer, None
        if (trial := sequencer.current) and trial.status == "completed":
            sequencer.cut(trial, status)
        if status == "redone":
            upcoming, sequencer.upcoming, self._ask_after = sequencer.upcoming, None, 0
        return bool(trial), upcoming.planned if upcoming else None

    def on_note(self, text: str) -> None:
        if self._loop.recorder:
            self._loop.recorder.note(text, self._loop.sequencer.played, by_user=True)
        else:
            self._notes.append(text)

    def on_manual(self, changes: dict[int, float]) -> None:
        if self._order and self._order.protocol:
            raise RunError("A protocol is running. Stop it before taking manual control.")
        if self._loop.awaiting_trigger or (self._ending and self._loop.outputs_cut):
            raise RunError(
                "The rig is stopping, or waiting for its start trigger. Try again later."
            )
        row = self._loop.sequencer.manual.copy()
        row[list(changes)] = list(changes.values())
        self._loop.sequencer.set_manual(row, self._loop.measured())

    def on_take_drawn_gas(self) -> dict[str, float]:
        """By vial, the gas that manual control has drawn since this was last asked."""
        drawn_scc = dict(self._loop.drawn_by_hand_scc)
        self._loop.drawn_by_hand_scc.clear()
        return drawn_scc

    def on_wake_after(self, n_ticks: int) -> None:
        self._wake_at = self._loop.sequencer.played + n_ticks

    def run(self) -> None:
        try:
            while not self._supervisor.gone and not self._running:
                self._supervisor.obey(self, 1)
            while self._running and (self._order or not self._supervisor.gone):
                self._turn(self._running)
        except Exception as error:
            raise RunError(self._leave(explain(error))) from error
        if problems := self._leave(_TERMINATED if self._terminated else ""):
            raise RunError(problems)

    @property
    def _loop(self) -> Loop:
        assert self._running
        return self._running

    @property
    def _layout(self) -> Layout:
        assert self._hardware
        return self._hardware.layout

    def _turn(self, loop: Loop) -> None:
        self._rings.beat()
        self._supervisor.obey(self, 0.05 if self._time_stands_still() else 0)
        if self._supervisor.gone:
            self.on_stop(
                FinishReason.INTERRUPTED, _TERMINATED if self._terminated else PROGRAM_ENDED
            )
        if self._time_stands_still() or (not self._supervisor.gone and loop.wait_for_room()):
            return
        if self._order and not loop.recorder and (self._ending or self._ready(self._order)):
            self._begin(self._order)
        if loop.awaiting_trigger:
            self._await_trigger(loop)
            return
        if self._should_ask():
            self._asked = True
            self._supervisor.tell("want")
            return
        now = loop.sequencer.played
        dues = [self._wake_at, self._ending and self._ending.at, self._recording_end()]
        loop.step(min((due - now for due in dues if due and due > now), default=ticks(1)))
        self._follow_up(loop)

    def _time_stands_still(self) -> bool:
        """In stepped time, one seed gives one recording only if the clock waits for orders."""
        if not self._clock.stepped or self._ending:
            return False
        idle = self._warming_since is None and self._wake_at is None and not self._has_own_end()
        return self._asked or (idle and (not self._order or math.isinf(self._clock.speed)))

    def _has_own_end(self) -> bool:
        order = self._order
        if order and order.protocol and self._loop.recorder:
            return not self._loop.sequencer.paused or bool(self._loop.sequencer.trials)
        return bool(order and (order.n_ticks or not self._loop.recorder))

    def _recording_end(self) -> int | None:
        recorder, order = self._loop.recorder, self._order
        return recorder.origin + order.n_ticks if recorder and order and order.n_ticks else None

    def _ready(self, order: Order) -> bool:
        idle = bool((self._loop.sequencer.queue == self._layout.idle).all())
        return self._loop.quiet and self._loop.in_sync and (idle or not order.protocol)

    def _begin(self, order: Order) -> None:
        assert self._hardware
        loop, now = self._loop, self._loop.sequencer.played
        tell = self._supervisor.tell
        if order.await_trigger and self._hardware.rig.daq.start_trigger and not self._ending:
            with self._rings.beating():
                loop.start_clock(triggered=True)
        loop.recorder = Recorder(
            self._hardware.rig, self._rings, order.segment, order.first_trial, now, tell
        )
        if not loop.awaiting_trigger:
            self._hardware.wire.recording_began(now - loop.clock_started)
        loop.sequencer.hold_until = now + ticks(LEAD_IN_S)
        while self._notes:
            loop.recorder.note(self._notes.pop(0), now, by_user=True)
        self._ask_after = 0
        if order.camera and not self._ending:
            loop.sequencer.manual[self._layout.camera] = 1
        tell("began")
        if loop.awaiting_trigger:
            tell("doing", "waiting for the start trigger")

    def _await_trigger(self, loop: Loop) -> None:
        assert self._hardware
        if self._ending:
            with self._rings.beating():
                loop.start_clock()
        else:
            loop.look_for_trigger()
        if not loop.awaiting_trigger:
            self._hardware.wire.recording_began(0)
            self._supervisor.tell("doing", None)

    def _should_ask(self) -> bool:
        sequencer, order = self._loop.sequencer, self._order
        if not (order and order.protocol and self._loop.recorder) or self._asked or self._ending:
            return False
        if sequencer.upcoming or sequencer.paused or sequencer.redoing:
            return False
        if 0 < self._ask_after <= len(sequencer.trials) or sequencer.played < self._ask_at:
            return False
        stop = sequencer.trials[-1].stop if sequencer.trials else 0
        return stop is not None and stop - sequencer.queued < _ASK_AHEAD_TICKS

    def _follow_up(self, loop: Loop) -> None:
        now = loop.sequencer.played
        while loop.sequencer.notices:
            self._supervisor.tell("alarm", notice := loop.sequencer.notices.pop(0))
            if loop.recorder:
                loop.recorder.note(notice, now, by_user=False)
        if (since := self._warming_since) is not None and now >= since + _WARM_UP_TICKS[0]:
            assert self._hardware
            flows = self._hardware.rig.flow
            up = all(
                (sccm or 0) > flows[n].idle_sccm / 2 or not flows[n].idle_sccm
                for n, sccm in loop.measured().items()
            )
            if loop.in_sync and (up or now >= since + _WARM_UP_TICKS[1]):
                self._warming_since = None
                self._supervisor.tell("warm")
        if self._wake_at is not None and now >= self._wake_at:
            self._wake_at = None
            self._supervisor.tell("awake")
        if loop.recorder and loop.recorder.danger:
            self.on_stop(FinishReason.FAULT, loop.recorder.danger)
        if now >= (self._recording_end() or math.inf):
            self.on_finish()
        ending = self._ending
        if not (ending and now >= ending.at and loop.quiet and loop.has_spikes_until(ending.at)):
            return
        was_stopped = loop.outputs_cut
        if was_stopped and not loop.confirmed_safe:
            return
        self._ending = None
        loop.take_spikes(last=True)
        if was_stopped and not self._supervisor.gone:
            with self._rings.beating():
                loop.start_clock()
        self._end(ending.reason, ending.message)
        if was_stopped:
            self._supervisor.tell("safe")

    def _end(self, reason: FinishReason, message: str) -> None:
        if self._running and (recorder := self._running.recorder):
            self._running.recorder = None
            recorder.end(reason, message, self._running.sequencer.played)
        self._order, self._asked = None, False

    def _leave(self, fault: str) -> str:
        """Hardware before files, and each step guarded alone. Gives all that went wrong."""
        if not (hardware := self._hardware):
            return fault
        hardware.shut_off_odor()
        with self._rings.beating() if self._running else contextlib.nullcontext():
            if self._running:
                self._running.stop_background()
            with contextlib.suppress(Exception):
                hardware.board.daq.stop()
            problems = hardware.make_safe()
            hardware.close()
        # Why the rig was stopping, what failed then, and what is left unsafe: none hides another.
        messages = [self._ending.message] if self._ending and self._order else []
        messages.append(fault)
        if problems:
            messages.append(warning := check_by_hand("\n".join(problems)))
            self._supervisor.tell("unsafe", warning)
            if self._supervisor.gone:
                with contextlib.suppress(OSError):
                    print(warning, file=sys.stderr, flush=True)
        message = combined(*messages)
        if self._running:
            with contextlib.suppress(Exception):
                self._running.sequencer.drop_queue()
                self._running.conclude(force=True)
            self._end(FinishReason.FAULT, message)
        return message


def main(supervisor: Supervisor) -> None:
    acquisition = Acquisition(supervisor)
    termination.on_signals(lambda number: acquisition.terminate())
    signal.signal(signal.SIGINT, lambda number, frame: acquisition.terminate())
    termination.on_logout(acquisition.terminate, first=True)
    acquisition.run()


if __name__ == "__main__":
    sys.setswitchinterval(0.001)
    serve(main)
