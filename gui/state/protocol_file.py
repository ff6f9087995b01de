"""A protocol as the form holds it: its file's keys, which may not be valid yet. No Qt here."""

import shutil
import tomllib
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit
from pydantic.json_schema import GenerateJsonSchema
from tomlkit.exceptions import TOMLKitError

from rigctl.config import files
from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.core import registry
from rigctl.core.arrays import Array
from rigctl.core.files import write_atomically
from rigctl.delivery import plan
from rigctl.delivery.compile.program import compile_trial
from rigctl.engine.supervisor import job
from rigctl.errors import InputError, RigctlError
from rigctl.model.base import TICK_HZ
from rigctl.model.protocol import Protocol
from rigctl.storage.stream import refuse_existing

Keys = dict[str, Any]


@dataclass(frozen=True)
class ProtocolDraft:
    path: Path
    keys: Keys
    saved: Keys | None = None
    """What the file held. None if there is no file yet."""

    def on(self, rig: Rig) -> Protocol:
        return files.protocol_from(self.keys, self.path).on_rig(rig)


@dataclass(frozen=True)
class Waveform:
    """What one trial asks for at the animal, by vial."""

    trial: int
    condition: str
    times_s: Array
    levels: dict[str, Array]
    unit: str
    phases: list[tuple[str, float]]


class _Lenient(GenerateJsonSchema):
    """A field that JSON cannot describe still gets a box."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Keys:
        return {}


def beside(rig: Path) -> list[Path]:
    """A damaged file is listed too, so that choosing it says what is wrong."""

    def is_protocol(path: Path) -> bool:
        try:
            return "protocol" in files.read_toml(path, "protocol")
        except (RigctlError, OSError):
            return True

    return [path for path in sorted(rig.parent.glob("*.toml")) if is_protocol(path)]


def read(path: Path) -> tuple[ProtocolDraft, Keys]:
    """The draft, and the schema of its kind."""
    keys = files.read_toml(path, "protocol")
    if (kind := str(keys.get("protocol"))) not in registry.names("protocol"):
        files.protocol_from(keys, path)  # for its words
    return ProtocolDraft(path, keys, keys), _schema(kind)


def blank(kind: str, folder: Path) -> tuple[ProtocolDraft, Keys]:
    return ProtocolDraft(folder / f"new-{kind}.toml", {"protocol": kind}), _schema(kind)


def save(draft: ProtocolDraft, path: Path) -> ProtocolDraft:
    """Write only what has changed, so that comments stay. Gives what the file now holds.

    Its own file also keeps edits made elsewhere. A new file holds just what the form does.
    """
    if path != draft.path or draft.saved is None:
        refuse_existing(path)
    original = draft.path.read_bytes() if draft.saved and draft.path.exists() else b""
    try:
        held = tomllib.loads(text := original.decode("utf-8-sig").replace("\r\n", "\n"))
    except ValueError as error:
        raise InputError(f"{draft.path} has been changed, and is no longer TOML: {error}") from None
    text = _edited(
        text, (draft.saved or {}) if original and path == draft.path else held, draft.keys
    )
    newline = "\r\n" if b"\r\n" in original else "\n"
    write_atomically(path, text.replace("\n", newline).encode())
    return ProtocolDraft(path, keys := files.read_toml(path, "protocol"), keys)


def check(draft: ProtocolDraft, rig: Rig, seed: int, folder: Path) -> tuple[plan.Plan, int]:
    """The plan, and the bytes that are free where it would be recorded."""
    protocol = draft.on(rig)
    job.analysis_on(rig, protocol.analysis)
    there = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    return plan.check(protocol, rig, seed), shutil.disk_usage(there).free


def waveform(draft: ProtocolDraft, rig: Rig, seed: int, trial: int) -> Waveform:
    trials = plan.trials_of(draft.on(rig), seed, None)
    program = compile_trial(next(islice(trials, trial, None)), trial, rig, Layout(rig))
    lengths = [plan.usual_ticks(step) for step in program.steps]
    starts = np.cumsum([0, *lengths])
    vials = {vial: rig.vials[vial].headspace_ppm for step in program.steps for vial in step.asked}
    in_ppm = all(ppm is not None for ppm in vials.values())
    levels = {vial: np.zeros(starts[-1], np.float32) for vial in vials}
    for step, start, n in zip(program.steps, starts, lengths, strict=False):
        for vial, share in step.asked.items():
            levels[vial][start : start + n] = share[:n] * ((vials[vial] or 0) if in_ppm else 100)
    return Waveform(
        trial,
        program.condition,
        np.arange(starts[-1]) / TICK_HZ,
        levels,
        "ppm" if in_ppm else "% of flow",
        [(s.name, at / TICK_HZ) for s, at in zip(program.steps, starts, strict=False) if s.name],
    )


def _schema(kind: str) -> Keys:
    schema: Keys = registry.load("protocol", kind).model_json_schema(schema_generator=_Lenient)
    return schema


def _edited(text: str, before: Keys, after: Keys) -> str:
    """A new [table] among dotted keys would take in those below it, so the text is read back."""
    _merge(wanted := tomllib.loads(text), before, after, deepcopy)
    for style in (deepcopy, _inline):
        with suppress(ValueError, LookupError, TOMLKitError):
            _merge(document := tomlkit.parse(text), before, after, style)
            if tomllib.loads(edited := document.as_string()) == wanted:
                return edited
    return tomlkit.dumps(wanted)


def _inline(value: Any) -> Any:
    (array := tomlkit.array()).append(value)
    return array.item(0)


def _merge(table: Any, before: Keys, after: Keys, style: Callable[[Any], Any]) -> None:
    for key in before.keys() - after.keys():
        held = table.get(key)
        if isinstance(before[key], dict) and isinstance(held, dict) and held != before[key]:
            _merge(table[key], before[key], {}, style)
            if table[key]:
                continue
        table.pop(key, None)
    for key, value in after.items():
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            was = before[key] if isinstance(before.get(key), dict) else {}
            _merge(table[key], was, value, style)
        elif key not in before or before[key] != value:
            table[key] = style(value)
