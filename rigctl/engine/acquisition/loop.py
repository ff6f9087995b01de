"""The acquisition loop: queue outputs, read inputs, publish both, and act on what is due."""

import math
import time
from collections import defaultdict

import numpy as np

from rigctl.analysis.gate import ExhalationGate
from rigctl.core.arrays import Array, block_means
from rigctl.delivery.interlocks import Measured
from rigctl.devices.board import LOGIC_LEVELS_V
from rigctl.devices.hardware import Hardware, blame
from rigctl.devices.wire import Clock
from rigctl.engine.rings import Rings
from rigctl.errors import DeviceError
from rigctl.model.alarms import Alarm, AlarmCode
from rigctl.model.base import TICK_HZ, ticks
from rigctl.model.streams import ANALOG, CONTROL, EXPOSURES, FRAMES, Channel

from .background import Background, SerialDevices
from .bursts import BurstCounter
from .event_builder import EventBuilder
from .foreign_spikes import ForeignSpikes
from .sequencer import Sequencer
from .timing import LoopTiming

_REAL_TIME_BLOCK_TICKS = 10
_WRITE_TICKS = 20
_FLOW_AVERAGE_TICKS = 50
_NO_POLARITY = (
    "The breaths did not show which way is inhalation, so the final valve stayed shut. Check the "
    "sensor, and set {}.polarity in the rig file."
)


class Loop:
    def __init__(self, hardware: Hardware, rings: Rings, clock: Clock) -> None:
        self.hardware, self.rings, self.clock = hardware, rings, clock
        rig = hardware.rig
        self.sequencer = Sequencer(rig, hardware.layout)
        self.events: EventBuilder | None = None
        self.outputs_cut = True
        self.is_as_stopped = True
        """Whether the outputs are still as a stop left them."""
        self.clock_started = 0
        self._drawn_by_hand_scc: defaultdict[str, float] = defaultdict(float)
        self._lead = ticks(rig.daq.output_lead_s)
        self.timing = LoopTiming(self._lead, is_real_time=not clock.stepped)
        self._block = _REAL_TIME_BLOCK_TICKS
        if clock.stepped:
            self._block = math.ceil(min(self._lead / 2, _REAL_TIME_BLOCK_TICKS * clock.speed))
        self._channels = rings[ANALOG].stream.channels
        self._recent = np.empty((0, len(self._channels)), np.float32)
        self.awaiting_trigger = False
        self._board, self._serial = hardware.board, SerialDevices(hardware)
        self._background = [
            Background(service, stepped=clock.stepped, period_s=0.003)
            for service in self._serial.services()
        ]
        self._spikes: ForeignSpikes | None = None
        self._gate, self._armed_for = None, -1
        if sniff := self._input("sniff"):
            self._gate = ExhalationGate(rate_hz=TICK_HZ, **sniff[1].details)
        self._bursts = None
        if rig.camera:
            self._bursts = BurstCounter(self._board.samples_per_tick, rig.camera.rate_hz)
        if FRAMES in rings:
            self._background.append(Background(self._fetch, stepped=clock.stepped, period_s=0.004))

    @property
    def is_between_trials(self) -> bool:
        """Whether no trial is under way, and every frame has been counted."""
        imaging = self.sequencer.queue[:, self.hardware.layout.camera].any()
        return not (imaging or self.sequencer.trials or (self._bursts and self._bursts.open))

    @property
    def confirmed_safe(self) -> bool:
        """Whether every serial device has acknowledged the safe state."""
        return self._serial.has_sent(self.hardware.layout.safe)

    def measured(self) -> Measured:
        flows = self._serial.measured()
        for column, channel in enumerate(self._channels):
            if channel.kind == "flow":
                recent = self._recent[:, column]
                flows[channel.name] = float(channel.in_unit(recent.mean())) if len(recent) else None
        return flows

    def flows_are_up(self) -> bool:
        """Whether every flow that can be measured has passed half of its idle level."""
        for name, sccm in self.measured().items():
            idle_sccm = self.hardware.rig.flow[name].idle_sccm
            if idle_sccm and not (sccm or 0) > idle_sccm / 2:
                return False
        return True

    def take_gas_drawn_by_hand(self) -> dict[str, float]:
        """By vial, the scc that manual control has drawn since this was last called."""
        drawn_scc = dict(self._drawn_by_hand_scc)
        self._drawn_by_hand_scc.clear()
        return drawn_scc

    @property
    def in_sync(self) -> bool:
        return self._spikes is None or self._spikes.locked

    def has_spikes_until(self, tick: int) -> bool:
        """Whether all spikes up to `tick` are in. After a stop, no more are waited for."""
        return self._spikes is None or self.outputs_cut or self._spikes.complete_until >= tick

    def start_clock(self, *, triggered: bool = False) -> None:
        """Restart the clock, with the outputs safe or, while waiting for a trigger, at idle."""
        self.sequencer.drop_queue()
        self.is_as_stopped, self.awaiting_trigger = True, triggered
        if triggered:
            self.go_idle()
        with blame("daq"):
            self._board.daq.stop()
            self.rings.mark_restart()
            self._board.start(self.sequencer.render(self._lead, {}), triggered=triggered)
        self.outputs_cut, self.clock_started = False, self.sequencer.played
        self.timing.clock_started()
        if self.hardware.spikes:
            self._spikes = ForeignSpikes(self.hardware.spikes, self.clock_started)

    def look_for_trigger(self) -> None:
        with blame("daq"):
            self.awaiting_trigger = not self._board.daq.available()
        for background in self._background:
            background.check()
        if self._spikes:
            self._spikes.take(self.sequencer.played, [])  # so that its socket does not fill
        if self.awaiting_trigger:
            time.sleep(0.002)

    def take_spikes(self, *, last: bool = False) -> None:
        if self._spikes:
            sent = [self.clock_started + tick for tick in self._board.sync.take_rises()]
            new = self._spikes.take(self.sequencer.played, sent, last=last)
            self.sequencer.alarms += [
                Alarm(AlarmCode.SPIKE_SOURCE, text, "spikes") for text in new.notices
            ]
            if self.events:
                self.events.spikes(new)

    def go_idle(self) -> None:
        self.sequencer.manual, self.is_as_stopped = self.hardware.layout.idle.copy(), False

    def cut_outputs(self) -> None:
        """Go safe now. Inputs carry on, so that the recording shows it."""
        self.outputs_cut = True
        self._serial.follow(self.hardware.layout.safe, self.sequencer.played)
        problems = self.hardware.shut_off_odor()
        self.sequencer.drop_queue()
        if problems:
            raise DeviceError("\n".join(problems))

    def step(self, at_most: int) -> None:
        """Top up the queued outputs, then read and publish one block of up to `at_most` ticks."""
        sequencer = self.sequencer
        self._queue_outputs()
        self._set_unclocked_outputs()
        n = sequencer.ticks_to_next_action(min(self._block, at_most))
        backlog = n if self.clock.stepped else min(len(sequencer.queue) - 1, at_most)
        with blame("daq"):
            counts = self._board.read(n, backlog)
        self.timing.block_read()
        means = block_means(counts.astype(np.float32), self._board.samples_per_tick)
        tick, rows = sequencer.played, sequencer.play(len(means))
        self._follow_sniff(means)
        self._set_unclocked_outputs()
        for background in self._background:
            background.check()
        self._publish(tick, counts, means, rows)
        self.clock.pace(len(means) / TICK_HZ)

    def wait_for_room(self) -> bool:
        """In stepped time, the disk sets the pace. True if this had to wait."""
        full = self.clock.stepped and any(r.room < r.capacity // 2 for r in self.rings.values())
        if full:
            time.sleep(0.005)
        return full

    def record_what_ended(self, *, force: bool = False) -> None:
        """Record the bursts and trials that have ended. A trial waits for its frames."""
        trials, now, bursts = self.sequencer.trials, self.sequencer.played, self._bursts
        if bursts and force:
            bursts.close()
        while bursts and bursts.closed:
            tally = bursts.closed.pop(0)
            if self.events:
                self.events.burst(tally, now)
        while trials and trials[0].stop is not None and trials[0].stop <= now:
            if bursts and bursts.open and bursts.open.start < trials[0].stop:
                break
            if not (force or self.has_spikes_until(trials[0].stop)):
                break
            trial = trials.popleft()
            if self.events:
                self.events.record_trial(trial, now)

    def stop_background(self) -> None:
        # The valves' threads stop last, so they shut their vials while we wait for the others.
        self._serial.follow(self.hardware.layout.safe, self.sequencer.played)
        for background in reversed(self._background):
            background.stop()

    def _input(self, kind: str) -> tuple[int, Channel] | None:
        return next(((k, c) for k, c in enumerate(self._channels) if c.kind == kind), None)

    def _queue_outputs(self) -> None:
        if (n := self._lead - len(self.sequencer.queue)) >= min(_WRITE_TICKS, self._lead // 5):
            rows = self.sequencer.render(n, self.measured())
            if not self.outputs_cut:
                with blame("daq"):
                    self._board.write(rows)

    def _set_unclocked_outputs(self) -> None:
        """Bring the unclocked outputs into line with the row that is about to play."""
        row = self.sequencer.queue[0]
        with blame("daq"):
            self._board.follow(row)
        self._serial.follow(row, self.sequencer.played)

    def _follow_sniff(self, means: Array) -> None:
        if not (self._gate and (sniff := self._input("sniff"))):
            return
        sequencer = self.sequencer
        if self._armed_hardware():
            valve = self._input("valve")
            assert valve
            column, loopback = valve
            high = loopback.in_unit(means[-1, column]) > LOGIC_LEVELS_V[1]
            if high == loopback.details["active_high"]:
                sequencer.open_gate()
        if self._gate.feed(means[:, sniff[0]]) and sequencer.gated:
            level = self._gate.threshold
            sequencer.open_gate(None if level is None else float(sniff[1].in_unit(np.array(level))))
        if not (sequencer.gated and sequencer.current) or self._armed_hardware():
            if self._gate.disarm() and not self._gate.polarity:
                place = f"sensors.{sniff[1].name}"
                text = _NO_POLARITY.format(place)
                sequencer.alarms.append(Alarm(AlarmCode.SNIFF_POLARITY, text, place))
        elif self._armed_for != sequencer.current.starts[-1]:
            self._armed_for = sequencer.current.starts[-1]
            self._gate.arm()

    def _armed_hardware(self) -> bool:
        """Whether the trial waits for the user's own gate, whose valve rigctl only watches."""
        valve, sequencer = self.hardware.rig.final_valve, self.sequencer
        if not (valve and valve.hardware_gate and sequencer.gated and sequencer.current):
            return False
        step = sequencer.current.step_at(sequencer.played)[0]
        return bool(step.rows[0, self.hardware.layout.final_valve])

    def _publish(self, tick: int, counts: Array, means: Array, rows: Array) -> None:
        polled = np.array(list(self._serial.measured().values()), dtype=np.float32)
        control = np.hstack([rows, polled[None].repeat(len(rows), axis=0)])
        self._recent = np.concatenate([self._recent, means])[-_FLOW_AVERAGE_TICKS:]
        if self._bursts and (exposure := self._input("exposure")):
            volts = exposure[1].in_unit(counts[:, exposure[0]])
            imaging = rows[:, self.hardware.layout.camera]
            frames = self.rings[FRAMES].head if FRAMES in self.rings else None
            middles = self._bursts.feed(tick, imaging, volts, frames)
            self.rings[EXPOSURES].write(self.events.seconds(middles) if self.events else middles)
        if not self.sequencer.trials:
            self._count_gas(rows)
        self.rings[CONTROL].write(control)
        self.rings[ANALOG].write(counts)
        if self.events:
            for trial in self.sequencer.trials:
                self.events.watch(trial, tick, means, control)
        self.take_spikes()
        self.record_what_ended()

    def _count_gas(self, rows: Array) -> None:
        layout = self.hardware.layout
        for vial, column in layout.vials.items():
            if rows[-1, column]:
                sccm = rows[-1, layout.flows[self.hardware.rig.line_of(vial)]]
                self._drawn_by_hand_scc[vial] += float(sccm) * len(rows) / (60 * TICK_HZ)

    def _fetch(self) -> None:
        assert self.hardware.camera
        with blame("camera"):
            frames = self.hardware.camera.frames()
        self.rings[FRAMES].write(frames)
