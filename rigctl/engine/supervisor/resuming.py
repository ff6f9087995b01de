"""A session is resumed only if its conditions, its signals and its animal stay what they were."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from rigctl.config.files import dump_protocol
from rigctl.config.parts import at_unit_gain
from rigctl.config.rig import Rig
from rigctl.delivery import plan
from rigctl.errors import InputError
from rigctl.model.corrections import is_calibrated
from rigctl.model.edits import MOVIE
from rigctl.model.events import TrialRecord
from rigctl.model.protocol import Protocol
from rigctl.model.streams import CONTROL, Stream
from rigctl.model.subject import Subject
from rigctl.storage.segment import Segment
from rigctl.storage.session import Session

_ANIMAL = ("id", "cell", "species", "genotype", "sex", "vials")
# Where a device is plugged in, or what range it is read with, does not change what it measures.
_WIRING = {"channel", "terminal", "range_v", "port", "host", "data_port", "sync", "sync_input"}
_WIRING |= {"trigger", "trigger_pin", "exposure", "configuration", "buffer_mb", "zero_v"}


def check_streams(session: Session, streams: list[Stream]) -> None:
    """Segments are read end to end, so each must record the same things in the same way."""

    def facts(found: Iterable[Stream]) -> set[str]:
        listed = set()
        for s in found:
            rate_hz = s.rate_hz or s.frame_rate_hz
            listed.add(f"{s.name} {list(s.row_shape)}" + (f" at {rate_hz:g} Hz" if rate_hz else ""))
            listed |= {f"{s.name}[{k}] {c.name} in {c.unit}" for k, c in enumerate(s.channels)}
        return listed

    for segment in session.segments[:1]:
        was, now = facts(array.stream for array in segment.arrays.values()), facts(streams)
        if was != now:
            had, has = (", ".join(sorted(only)[:4]) or "nothing" for only in (was - now, now - was))
            raise InputError(
                f"{session.path} cannot be resumed on this rig: it holds {had}, where the rig "
                f"gives {has}."
            )


def seed_of(session: Session, protocol: Protocol, simulated: bool, seed: int | None) -> int:
    about, cannot = session.about, f"{session.path} cannot be resumed"
    if about["kind"] != "run" or about.get("replay_of"):
        raise InputError(f"{cannot}: it was not recorded by a protocol.")
    if any(edit.kind == MOVIE for edit in session.edits):
        raise InputError(f"{cannot}: a movie has been attached to it. Record a new session.")
    if session.simulated != simulated:
        raise InputError(
            f"{cannot}: it was recorded {'with' if session.simulated else 'without'} --sim."
        )
    if seed not in (None, about["seed"]):
        raise InputError(f"{cannot} with seed {seed}: its seed is {about['seed']}.")
    now: dict[str, Any] = dump_protocol(protocol)
    changes = [
        f"{key} was {was!r}, and is {now[key]!r}"
        for key, was in about["protocol"].items()
        if key in now and key != "analysis" and now[key] != was
    ]
    if changes:
        raise InputError(f"{cannot} with a different protocol: {'; '.join(changes)}.")
    return int(about["seed"])


def check_subject(session: Session, subject: Subject) -> None:
    """Whatever is not given stays as the session has it."""
    given = subject.model_dump(include=set(_ANIMAL), exclude_defaults=True)
    stored = session.subject.model_dump()
    _refuse_changes(session, "another subject", _under("subject", stored), _under("subject", given))


def check_trials(session: Session, protocol: Protocol, rig: Rig, planned: plan.Plan) -> None:
    """The protocol's keys may be the same, though a file or a script's code behind them is not."""
    changed = set()
    for segment in session.segments:
        if stored := segment.about.get("trial_digests"):
            pairs = zip(stored, planned.digests, strict=False)
            changed |= {k for k, (was, now) in enumerate(pairs) if was != now}
        elif (
            segment.log.trials
        ):  # it has no digests, but a PID's records name each trial's commands
            keys = [p.key for p in plan.programs(protocol, rig, session.about["seed"], None)]
            for trial in segment.log.trials:
                delivery = session.delivery(trial.index)
                if delivery and keys[trial.planned : trial.planned + 1] != [delivery.key]:
                    changed.add(trial.planned)
    if changed:
        names = {trial.condition for trial in session.trials if trial.planned in changed}
        names |= {planned.order[k] for k in changed if k < planned.n_trials}
        raise InputError(
            f"{session.path} cannot be resumed: the protocol now asks for something else in "
            f"{', '.join(sorted(names)[:4])}. Has its waveform file or its code been edited? Put "
            "it back, or record a new session."
        )


def check_rig(session: Session, rig: Rig) -> None:
    """Against the rig of each segment that holds a completed trial."""
    in_ppm = any(map(is_calibrated, session.channels.values()))
    for segment in session.segments:
        if completed := [trial for trial in segment.log.trials if trial.status == "completed"]:
            vials = _vials_used(segment, completed)
            before = _facts(segment.about["rig"], vials, in_ppm=in_ppm)
            now = _facts(rig.model_dump(mode="json"), vials, in_ppm=in_ppm)
            _refuse_changes(session, "a changed rig", before, now)


def _vials_used(segment: Segment, trials: list[TrialRecord]) -> list[str]:
    """Those that were open in one trial of each condition."""
    control = segment.arrays[CONTROL]
    opened = np.zeros(len(control.stream.channels), bool)
    for trial in {trial.condition: trial for trial in trials}.values():
        rows = control.read(*map(control.stream.index_at, (trial.start_s, trial.stop_s)))
        opened |= (rows > 0).any(axis=0)
    names = [c.name for c, is_open in zip(control.stream.channels, opened, strict=True) if is_open]
    return [
        name.removeprefix("vials.").removesuffix(".command")
        for name in names
        if name.startswith("vials.")
    ]


def _facts(rig: dict[str, Any], vials: list[str], *, in_ppm: bool) -> dict[str, Any]:
    """What gives the conditions and the signals their meaning, by their keys in the rig file."""
    facts: dict[str, Any] = {}
    for name, vial in rig["vials"].items():
        if name in vials:
            facts[f"vials.{name}.odor"] = vial["odor"] or name
            facts[f"vials.{name}.headspace_ppm"] = vial["headspace_ppm"]
            if in_ppm:
                facts[f"vials.{name}.response_factor"] = vial["response_factor"]
    for name, flow in rig["flow"].items():
        facts[f"flow.{name}.idle_sccm"] = flow["idle_sccm"]
    for name, sensor in rig["sensors"].items():
        keys = {key: value for key, value in sensor.items() if key not in _WIRING}
        if "ppm_per_v" not in keys:
            keys.pop("gain", None)  # an electrode is stored in mV, whatever its amplifier's gain
        elif in_ppm:
            keys = {"ppm_per_v at a gain of 1": at_unit_gain(keys["ppm_per_v"], keys["gain"])}
        else:
            keys = {"gain": keys["gain"]}
        facts |= _under(f"sensors.{name}", keys)
    for table in ("camera", "spikes"):
        keys = {key: value for key, value in (rig.get(table) or {}).items() if key not in _WIRING}
        facts |= _under(table, keys)
    return facts


def _under(table: str, values: dict[str, Any]) -> dict[str, Any]:
    return {f"{table}.{key}": value for key, value in values.items()}


def _refuse_changes(session: Session, what: str, was: dict[str, Any], now: dict[str, Any]) -> None:
    changes = [
        f"{key} was {was[key]!r}, and is {value!r}"
        for key, value in now.items()
        if key in was and was[key] != value
    ]
    if changes:
        raise InputError(
            f"{session.path} cannot be resumed with {what}: {'; '.join(changes[:4])}. Put that "
            "back, or record a new session."
        )
