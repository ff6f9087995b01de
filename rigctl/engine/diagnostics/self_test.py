"""Checks a connected rig against its own sensors, by the same manual control that users have."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rigctl.analysis.edges import edges
from rigctl.core.arrays import Array, block_means, robust_sd
from rigctl.delivery.compile.plumbing import idle_share
from rigctl.delivery.compile.visibility import Visibility
from rigctl.devices.board import LOGIC_LEVELS_V
from rigctl.engine.quality import TrialQc
from rigctl.engine.supervisor.engine import Engine
from rigctl.errors import InterlockError
from rigctl.model.alarms import AlarmCode
from rigctl.model.base import TICK_HZ
from rigctl.model.commissioning import Finding
from rigctl.storage.session import Session

_SETTLE_S = 3.0
_TOGGLES = 10
_LATEST_VALVE_MS = 20


_BEHIND_A_GATE = Finding("final_valve", True, "not tested: your gate opens it only on a breath")


def run(engine: Engine, out: Path, *, actively: bool) -> Iterator[Finding]:
    """Unless `actively`, this only listens to the idle rig."""
    earlier = len(engine.alarms)
    recording = engine.start_recording(out, await_trigger=False)
    yield from _at_rest(engine)
    if actively:
        yield from (_step(engine, name) for name in engine.rig.flow)
        if engine.rig.final_valve:
            _toggle_final_valve(engine)
        yield from (_vial(engine, name) for name in engine.rig.vials)
        if engine.rig.camera:
            engine.set_camera(True)
            engine.wait(1)
    recording.finish()
    session = recording.wait()
    if actively and engine.rig.final_valve:
        yield _BEHIND_A_GATE if _is_gated(engine) else _final_valve(session)
    for burst in session.segments[0].log.bursts:
        if burst.problem:
            remedy = "Check its trigger mode, its exposure time, and the exposure wire."
            yield Finding("camera", False, f"{burst.problem}. {remedy}")
        else:
            yield Finding("camera", True, f"it followed {burst.n_exposures} triggers")
    for alarm in engine.alarms[earlier:]:
        if alarm.code != AlarmCode.CAMERA:  # the bursts have told of those
            yield Finding("alarm", False, alarm)


def _ticks(engine: Engine, name: str, seconds: float) -> Array:
    return block_means(engine.latest(name, seconds), round(engine.rate_hz(name) / TICK_HZ))


def _at_rest(engine: Engine) -> Iterator[Finding]:
    engine.wait(2)
    signals = {name: _ticks(engine, name, 1) for name in engine.channels}
    problems = TrialQc(engine.rig, list(engine.channels.values())).problems(signals)
    # Without an animal, there is no breath to see.
    problems = [problem for problem in problems if problem.code != AlarmCode.NO_BREATHING]
    for problem in problems:
        yield Finding(
            "at rest", False, f"{problem}. Check its power, its wiring and the gas supply."
        )
    if not problems:
        yield Finding("at rest", True, "the flows are at idle, and no sensor is flat or clipped")
    if engine.rig.spikes:
        yield Finding("spikes", True, "its sync pulses come back")


def _step(engine: Engine, name: str) -> Finding:
    if name not in engine.channels:
        return Finding(f"flow.{name}", True, "not checked, because it has no readback")
    flow = engine.rig.flow[name]
    low, high = flow.limits_sccm
    if flow.role == "dilutor-vacuum":
        engine.set_flow(
            engine.rig.with_role("dilutor-air")[0], target := _dilutor_test_flow(engine)
        )
    elif flow.role == "dilutor-air":
        target = _dilutor_test_flow(engine)
    else:
        target = flow.idle_sccm + (high - low) * (
            0.2 if flow.idle_sccm < (low + high) / 2 else -0.2
        )
    engine.set_flow(name, target)
    engine.wait(_SETTLE_S)
    asked, got = (_ticks(engine, signal, _SETTLE_S + 0.5) for signal in (f"{name}.command", name))
    for other in (name, *engine.rig.with_role("dilutor-air")):
        engine.set_flow(other, engine.rig.flow[other].idle_sccm)
    engine.wait(_SETTLE_S / 2)

    level, size = float(got[-500:].mean()), abs(target - flow.idle_sccm)
    text = f"asked for {target:.4g} sccm, and read {level:.4g}"
    if not abs(level - target) <= 0.02 * target + flow.full_scale_sccm / 100:
        return Finding(f"flow.{name}", False, f"{text}. Check its range, wiring and gas pressure.")
    rise_ms = np.argmax(np.abs(got - level) < 0.1 * size) - np.argmax(asked == asked[-1])
    return Finding(f"flow.{name}", True, f"{text}, nine tenths of the way after {rise_ms} ms")


def _dilutor_test_flow(engine: Engine) -> float:
    rig = engine.rig
    limits = [rig.flow[name].limits_sccm[1] for name in rig.dilutor or ()]
    return min(*limits, rig.total_sccm) / 4


def _is_gated(engine: Engine) -> bool:
    return bool(engine.rig.final_valve and engine.rig.final_valve.hardware_gate)


def _toggle_final_valve(engine: Engine) -> None:
    for k in range(2 * _TOGGLES):
        engine.set_final_valve(k % 2 == 0)
        engine.wait(0.1)


def _final_valve(session: Session) -> Finding:
    command, loopback = "final_valve.command", "final_valve"
    high = session.channels[loopback].details["active_high"]
    asked = edges(session.signal(command), 0.5, 0.5, False)[0] / session.rate_hz(command)
    rises, falls = edges(session.signal(loopback), *LOGIC_LEVELS_V, not high)
    seen = (rises if high else falls) / session.rate_hz(loopback)
    if len(seen) != len(asked):
        text = f"{len(asked)} openings gave {len(seen)} at its loopback. Check that wire."
        return Finding(loopback, False, text)
    lags_ms = 1000 * (seen - asked)
    text = f"its line lags by {np.median(lags_ms):.1f} ms, and by {lags_ms.max():.1f} ms at worst"
    slow = bool(lags_ms.max() > _LATEST_VALVE_MS)
    return Finding(loopback, not slow, text + (". Close other programs." if slow else ""))


def _vial(engine: Engine, name: str) -> Finding:
    rig, place = engine.rig, f"vials.{name}"
    pid, lead_s = rig.sensor("stimulus"), rig.daq.output_lead_s
    engine.wait(rig.vial_gap_s + lead_s + 0.5)
    before = _ticks(engine, pid, 0.4) if pid else np.zeros(2)
    try:
        engine.open_vial(name)
    except InterlockError as error:
        return Finding(place, False, str(error))
    if rig.final_valve:
        engine.set_final_valve(True)
    engine.wait(1 + lead_s)
    rise = float(_ticks(engine, pid, 0.2).mean() - before.mean()) if pid else 0.0
    if rig.final_valve:
        engine.set_final_valve(False)
    engine.close_vials()

    if pid and not _is_gated(engine):
        if rise > max(2 * robust_sd(np.diff(before)), 3 * abs(engine.channels[pid].scaling[1])):
            return Finding(place, True, f"{pid} rose by {rise:.3g} {engine.channels[pid].unit}")
        if Visibility(rig).sees(name, idle_share(rig, name)):
            remedy = "Check the valve, the vial and the PID's lamp, or set detectable = false."
            return Finding(place, False, f"{pid} saw no odor. {remedy}")
    return Finding(place, True, "switched; only your ear can confirm this one")
