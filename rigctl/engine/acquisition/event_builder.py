"""Turns what acquisition saw during one recording into events."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rigctl.analysis.edges import edges
from rigctl.config.rig import Rig
from rigctl.core.arrays import Array, block_means
from rigctl.core.logs import log
from rigctl.delivery.compile.program import Measurement, Program
from rigctl.delivery.pid.odor_check import OdorVerdict, check_odor
from rigctl.delivery.pid.reading import BASELINE_TICKS
from rigctl.devices.board import LOGIC_LEVELS_V
from rigctl.engine import messages
from rigctl.engine.quality import TrialQc, flow_ratio
from rigctl.engine.rings import Rings
from rigctl.model.alarms import Alarm, AlarmCode
from rigctl.model.events import (
    Burst,
    Correction,
    Decision,
    End,
    FinishReason,
    Gap,
    Note,
    Opening,
    Puff,
    Span,
    TrialRecord,
)
from rigctl.model.streams import ANALOG, CONTROL, EXPOSURES, FRAMES, SYNC

from .bursts import Tally
from .foreign_spikes import Arrivals
from .sequencer import Running

_LOOPBACK_TICKS = 1000
_LOST = "messages from the spike source were lost"


@dataclass
class _Watched:
    index: int
    pid_before: Array
    blocks: list[Array] = field(default_factory=list)
    steps_begun: int = 0
    opened: bool = False
    problems: list[str] = field(default_factory=list)


class EventBuilder:
    def __init__(
        self,
        rig: Rig,
        rings: Rings,
        request: messages.RecordingRequest,
        tick: int,
        send: Callable[[messages.FromAcquisition], None],
    ) -> None:
        self._rings, self._segment, self._send = rings, request.segment, send
        self._next_index, self.origin = request.first_trial, tick
        self._tick_hz = rings[CONTROL].stream.rate_hz or 0.0
        self._analog = rings[ANALOG].stream.channels
        self._control = rings[CONTROL].stream.channels
        self._frame_rate_hz = rig.camera.rate_hz if rig.camera else 0
        self._loopback = next((c for c in self._analog if c.kind == "valve"), None)
        self._rig = rig
        self._pid = next((c for c in self._analog if c.kind == "stimulus"), None)
        self._qc = TrialQc(rig, list(self._analog))
        self._watched: dict[Running, _Watched] = {}
        self.stop_reason: str | None = None
        """Set by a verdict after which the run must not go on."""
        rings.begin()

    def seconds(self, tick: Any) -> Any:
        return (tick - self.origin) / self._tick_hz

    def watch(self, trial: Running, tick: int, means: Array, control: Array) -> None:
        """Take a block that starts at `tick`, with the inputs' mean counts in each tick."""
        end = tick + len(control) if trial.stop is None else min(tick + len(control), trial.stop)
        part = slice(max(trial.starts[0] - tick, 0), end - tick)
        if part.start >= part.stop:
            return
        if trial not in self._watched:
            self._watched[trial] = _Watched(self._next_index, self._pid_before(trial.starts[0]))
            self._send(messages.NowPlaying(trial.program.purpose or trial.program.condition))
            if not trial.program.purpose:  # a puff takes no trial number
                self._next_index += 1
            if correction := trial.program.correction:
                zero, factor = correction
                time_s = self.seconds(trial.starts[0])
                self._rings.emit(
                    Correction(segment=self._segment, time_s=time_s, zero=zero, factor=factor)
                )
        watched = self._watched[trial]
        watched.blocks.append(np.hstack([means[part], control[part]]))
        while (k := watched.steps_begun) < len(trial.starts) and trial.starts[k] < end:
            watched.steps_begun += 1
            if use := (step := trial.program.steps[k]).use:
                span = Span(
                    segment=self._segment,
                    time_s=self.seconds(trial.starts[k]),
                    stop_s=self.seconds(trial.starts[k] + step.n_ticks),
                    use=use,
                    key=step.digest(),
                    trial=watched.index,
                    condition=trial.program.condition,
                )
                self._rings.emit(span)
        if not (watched.opened or trial.program.purpose) and (
            self._loopback or self._frame_rate_hz
        ):
            self._announce(trial, watched, end)

    def _announce(self, trial: Running, watched: _Watched, now: int) -> None:
        """Tell the analysis as soon as the odor is on, so that it need not wait for the record."""
        program = trial.program
        if not program.odor_steps or (step := program.odor_steps[0]) >= watched.steps_begun:
            return
        on = trigger = trial.starts[step]
        if self._loopback:
            # A hardware gate has opened a little before the step begins.
            watched.opened = now - trigger > _LOOPBACK_TICKS  # give up: the loopback is flat
            column = self._analog.index(self._loopback)
            counts = np.concatenate([block[:, column] for block in watched.blocks])
            if not (on_off := self._switching(self._loopback.in_unit(counts))):
                return
            on = trial.starts[0] + on_off[0]
        watched.opened = True
        opening = Opening(
            segment=self._segment,
            time_s=self.seconds(now),
            trial=watched.index,
            condition=program.condition,
            blank=program.blank,
            odor_on_s=self.seconds(on),
            trigger_s=self.seconds(trigger),
            threshold_v=trial.threshold_v,
        )
        self._rings.emit(opening)

    def burst(self, tally: Tally, now: int) -> None:
        stop = now if tally.stop is None else tally.stop
        external = FRAMES not in self._rings
        burst = Burst(
            segment=self._segment,
            time_s=self.seconds(now),
            start_s=self.seconds(tally.start),
            stop_s=self.seconds(stop),
            first_frame=0 if external else tally.first_frame - self._rings[FRAMES].origin,
            n_frames=0 if external else tally.n_frames,
            external=external,
            n_triggers=round((stop - tally.start) * self._frame_rate_hz / self._tick_hz),
            first_exposure=tally.first_exposure - self._rings[EXPOSURES].origin,
            n_exposures=tally.n_exposures,
        )
        self._rings.emit(burst)
        if problem := burst.problem:
            hit = [w for t, w in self._watched.items() if t.covers(tally.start)]
            for watched in hit:
                watched.problems.append(problem)
            if not hit:
                alarm = Alarm(AlarmCode.CAMERA, f"Check the camera: {problem}.", "camera")
                self.note(alarm, now, by_user=False)
                self._send(messages.AlarmRaised(alarm))

    def spikes(self, new: Arrivals) -> None:
        for k, found in enumerate(new.spikes):
            self._rings[f"spikes_{k}"].write(self.seconds(found[found >= self.origin]))
        pulses = [
            (self.seconds(tick), sample) for tick, sample in new.pulses if tick >= self.origin
        ]
        self._rings[SYNC].write(np.array(pulses).reshape(-1, 2))
        if new.loss and new.loss[1] > self.origin:
            start, stop = max(new.loss[0], self.origin), new.loss[1]
            times = {"time_s": self.seconds(start), "stop_s": self.seconds(stop)}
            self._rings.emit(Gap(segment=self._segment, stream="spikes", reason=_LOST, **times))
            for trial, watched in self._watched.items():
                overlaps = trial.starts[0] < stop and start < (trial.stop or stop)
                if overlaps and _LOST not in watched.problems:
                    watched.problems.append(_LOST)

    def record_trial(self, trial: Running, now: int) -> None:
        """Judge a trial or puff that has ended, and send its event to the ring and supervisor."""
        if (watched := self._watched.pop(trial, None)) is None:
            return
        if not self._watched:
            self._send(messages.NowPlaying(None))
        assert trial.stop is not None
        program, first = trial.program, trial.starts[0]
        columns = np.concatenate(watched.blocks).T
        channels = self._analog + self._control
        signals = {c.name: c.in_unit(column) for c, column in zip(channels, columns, strict=True)}
        bounds = [start - first for start in (*trial.starts, trial.stop)]
        steps = [k for k in program.odor_steps if k < len(trial.starts)]
        odor = slice(bounds[steps[0]], bounds[steps[-1] + 1]) if steps else None
        on_off = self._odor_times(signals, odor) if odor else None

        problems = trial.problems + watched.problems
        verdict, flow = None, 1.0
        if trial.status == "completed":
            if odor and not on_off:
                problems.append("the final valve's loopback was flat")
            flow = flow_ratio(self._rig, signals, odor) if odor else 1.0
            flow_problems = list(self._qc.flows(signals, odor))
            problems += flow_problems
            # A puff only serves the PID, so it does not matter how the animal's sensors were.
            kinds = ["stimulus"] if program.purpose else ["stimulus", "sniff", "electrode"]
            problems += self._qc.sensors(signals, kinds)
            if verdict := self._check_odor(program, watched, signals, odor):
                if verdict.problem:
                    problems.append(verdict.problem)
                # Too little flow explains too little odor, and the trial is simply tried again.
                is_explained = flow_problems and verdict.disagrees and flow < 1
                if verdict.stop_advice and not (is_explained and (verdict.level or 0) < 1):
                    self.stop_reason = _why_it_stops(program, watched.index, verdict, flow)
        measured = (
            Measurement(signals[self._pid.name], bounds, verdict, flow) if self._pid else None
        )
        if program.purpose:
            if trial.status != "completed":
                problems.append(f"it was {trial.status}")
            puff = Puff(
                segment=self._segment,
                time_s=self.seconds(now),
                purpose=program.purpose,
                vial=program.condition,
                start_s=self.seconds(first),
                stop_s=self.seconds(trial.stop),
                problems=tuple(problems),
            )
            self._rings.emit(puff)
            assert measured
            log.info("The %s puff of %s ended. %s", puff.purpose, puff.vial, "; ".join(problems))
            self._send(messages.PuffEnded(puff, measured))
            return
        record = TrialRecord(
            segment=self._segment,
            time_s=self.seconds(now),
            index=watched.index,
            planned=program.planned,
            condition=program.condition,
            blank=program.blank,
            params=program.params,
            start_s=self.seconds(first),
            stop_s=self.seconds(trial.stop),
            phases=tuple(
                (s.name, self.seconds(t))
                for s, t in zip(program.steps, trial.starts, strict=False)
                if s.name
            ),
            odor_on_s=self.seconds(first + on_off[0]) if on_off else None,
            odor_off_s=self.seconds(first + on_off[1]) if on_off else None,
            status="bad" if problems and trial.status == "completed" else trial.status,
            problems=tuple(problems),
        )
        self._rings.emit(record)
        verdict_text = f"{record.status}. {'; '.join(problems)}"
        log.info("Trial %d (%s) %s", record.index, record.condition, verdict_text)
        self._send(messages.TrialEnded(record, measured))

    def decision(self, condition: str, reason: str, now: int) -> None:
        when = {"segment": self._segment, "time_s": self.seconds(now)}
        self._rings.emit(
            Decision(trial=self._next_index - 1, condition=condition, reason=reason, **when)
        )

    def note(self, text: str, now: int, *, by_user: bool) -> None:
        time_s = self.seconds(now)
        self._rings.emit(
            Note(
                segment=self._segment,
                time_s=time_s,
                text=text,
                author="user" if by_user else "rigctl",
            )
        )

    def end(self, reason: FinishReason, message: str, now: int) -> None:
        end = End(segment=self._segment, time_s=self.seconds(now), reason=reason, message=message)
        self._rings.emit(end)
        self._rings.seal()
        self._send(messages.RecordingEnded(end))

    def _pid_before(self, tick: int) -> Array:
        """The PID's trace before a trial, which may start with its odor and so lack a baseline."""
        if not self._pid:
            return np.empty(0)
        ring = self._rings[ANALOG]
        per_tick = round((ring.stream.rate_hz or 0) / self._tick_hz)
        stop = ring.origin + (tick - self.origin) * per_tick
        rows = ring.read(max(stop - BASELINE_TICKS * per_tick, 0), stop)
        assert rows is not None
        counts = rows[:, self._analog.index(self._pid)].astype(np.float32)
        return self._pid.in_unit(block_means(counts, per_tick))

    def _check_odor(
        self, program: Program, watched: _Watched, signals: dict[str, Array], odor: slice | None
    ) -> OdorVerdict | None:
        if not (self._pid and odor and program.expectation):
            return None
        name, count_v = self._pid.name, abs(self._pid.scaling[1])
        return check_odor(
            name, signals[name], watched.pid_before, odor, program.expectation, count_v
        )

    def _odor_times(self, signals: dict[str, Array], odor: slice) -> tuple[float, float] | None:
        """When the final valve's line really switched or, without one, the vial's."""
        if self._loopback is None:
            return odor.start, odor.stop
        return self._switching(signals[self._loopback.name])

    def _switching(self, volts: Array) -> tuple[int, int] | None:
        assert self._loopback
        active_high = self._loopback.details["active_high"]
        rises, falls = edges(volts, *LOGIC_LEVELS_V, was_high=not active_high)
        ons, offs = (rises, falls) if active_high else (falls, rises)
        if not len(ons):
            return None
        return ons[0], offs[-1] if len(offs) >= len(ons) else len(volts)


def _why_it_stops(program: Program, index: int, verdict: OdorVerdict, flow: float) -> str:
    place = (
        f"the {program.purpose} puff" if program.purpose else f"trial {index} ({program.condition})"
    )
    if not verdict.disagrees:
        return f"In {place}, {verdict.problem}. {verdict.stop_advice}"
    return (
        f"In {place}, {verdict.problem}. The odor flow was {flow:.0%} of its setpoint. The run has "
        f"stopped before the next odor. {verdict.stop_advice}"
    )
