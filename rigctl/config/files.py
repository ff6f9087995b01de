"""Reads rig and protocol files, and words what is wrong with them."""

import contextlib
import copy
import os
import tomllib
from collections.abc import Iterable, Mapping
from datetime import date, time
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from rigctl.core import registry
from rigctl.errors import InputError
from rigctl.model.base import UNITS
from rigctl.model.protocol import Protocol
from rigctl.model.settings import AnalysisSettings
from rigctl.model.subject import Subject
from rigctl.model.typed_numbers import typed_as

from . import records
from .rig import Rig

PathLike = str | os.PathLike[str]
Overrides = Mapping[str, Any]
SubjectLike = PathLike | Subject | Mapping[str, Any] | None
Model = TypeVar("Model", bound=BaseModel)

MAX_FILE_BYTES = 1_000_000


def load_rig(rig: PathLike | Rig, overrides: Overrides | None = None) -> Rig:
    """Read and check a rig file, with the commissioning records beside it.

    Parameters
    ----------
    rig : path or Rig
        The rig file, or what `load_rig` made of it.
    overrides : dict, optional
        Keys to change, such as {"daq.rate_hz": 10000}.

    Returns
    -------
    Rig
    """
    if isinstance(rig, Rig):
        return validate(Rig, override(rig.model_dump(), overrides), "rig") if overrides else rig
    data = read_toml(Path(rig), "rig")
    _anchor(data, Path(rig), "camera", "configuration")
    loaded = validate(Rig, override(data, overrides), str(rig))
    return reduce(Rig.with_record, records.latest(Path(rig)), loaded)


def load_protocol(protocol: PathLike | Protocol, overrides: Overrides | None = None) -> Protocol:
    """Read and check a protocol file.

    Parameters
    ----------
    protocol : path or Protocol
        A protocol file, or a protocol object.
    overrides : dict, optional
        Keys of the protocol file to change, such as {"repeats": 5}.

    Returns
    -------
    Protocol
    """
    if isinstance(protocol, Protocol):
        if not overrides:
            return protocol
        return validate(type(protocol), override(protocol.model_dump(), overrides), "protocol")
    return protocol_from(read_toml(Path(protocol), "protocol"), Path(protocol), overrides)


def protocol_from(data: dict[str, Any], path: Path, overrides: Overrides | None = None) -> Protocol:
    """The protocol that a file at `path` would give, if it held `data`."""
    data = copy.deepcopy(data)
    _anchor(data, path, "analysis", "glomeruli", "rois")
    data = override(data, overrides)
    if "protocol" not in data:
        raise InputError(
            f'{path}: the key "protocol" is missing. Is this a protocol file? It starts with '
            f'protocol = "NAME", where NAME is one of: {", ".join(registry.names("protocol"))}.'
        )
    try:
        model: type[Protocol] = registry.load("protocol", str(data.pop("protocol")))
    except InputError as error:
        raise InputError(f"{path}: protocol: {error}") from None
    return validate(model, data, str(path), path.parent.resolve())


def load_subject(subject: SubjectLike, overrides: Overrides | None = None) -> Subject:
    if isinstance(subject, str | os.PathLike):
        data = _read_subject(Path(subject))
        return validate(Subject, override(data, overrides), str(subject))
    return validate(Subject, override(dict(subject or {}), overrides), "subject")


def _read_subject(path: Path) -> dict[str, Any]:
    """Read a subject file. An id that looks like a number or a date stays as it was typed."""
    import tomlkit
    from tomlkit import items

    def plain(item: Any) -> Any:
        if isinstance(item, items.Integer | items.Float | items.Date):
            return parse_value(item.as_string())
        if isinstance(item, dict):
            return {key: plain(value) for key, value in item.items()}
        return item.unwrap() if isinstance(item, items.Item) else item

    read_toml(path, "subject")  # for its errors
    data: dict[str, Any] = plain(tomlkit.parse(path.read_text(encoding="utf-8-sig")))
    return data


def dump_protocol(protocol: Protocol) -> dict[str, Any]:
    name = registry.name_of("protocol", type(protocol))
    return {"protocol": name, **protocol.model_dump(mode="json", fallback=repr)}


def change_analysis(settings: AnalysisSettings, overrides: Overrides | None) -> AnalysisSettings:
    """Keys are spelt as in a protocol file; the leading "analysis." may be left out."""
    changes = {key.removeprefix("analysis."): value for key, value in (overrides or {}).items()}
    return validate(AnalysisSettings, override(settings.model_dump(), changes), "analysis settings")


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """From KEY=VALUE texts."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f'--set {assignment}: write KEY=VALUE, such as "repeats=5".')
        overrides[key.strip()] = parse_value(text)
    return overrides


def parse_value(text: str) -> Any:
    """As TOML reads it, or else as text. No setting is a date, so one stays text too."""
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text.strip()
    if isinstance(value, date | time) or (isinstance(value, int | float) and "#" in text):
        return text.strip()  # TOML would take the rest of "7 #2" for a comment
    if isinstance(value, int | float) and not isinstance(value, bool):
        return typed_as(text.strip(), value)
    return value


def under(table: str, overrides: Overrides | None) -> dict[str, Any]:
    """The overrides of one table, without its name."""
    parts = ((*key.partition("."), value) for key, value in (overrides or {}).items())
    return {rest: value for first, dot, rest, value in parts if dot and first == table}


def override(data: dict[str, Any], overrides: Overrides | None) -> dict[str, Any]:
    data = copy.deepcopy(data)
    for key, value in (overrides or {}).items():
        *tables, last = key.split(".")
        table = data
        for name in tables:
            table = table.setdefault(name, {})
            if not isinstance(table, dict):
                raise InputError(f'Cannot set {key}: "{name}" is not a table.')
        table[last] = value
    return data


def validate(model: type[Model], data: Any, place: str, folder: Path | None = None) -> Model:
    """Paths in `data` are relative to `folder`."""
    try:
        return model.model_validate(data, context={"folder": folder})
    except ValidationError as error:
        raise InputError("\n".join(f"{place}: {_word(e)}" for e in error.errors())) from None


def _anchor(data: Any, file: Path, *keys: str) -> None:
    """Make a path in a file relative to that file, and not to the working folder."""
    with contextlib.suppress(KeyError, TypeError):
        for key in keys[:-1]:
            data = data[key]
        data[keys[-1]] = str(file.parent.resolve() / data[keys[-1]])


def _word(error: ErrorDetails) -> str:
    path = ".".join(str(part) for part in error["loc"])
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "unknown_key":
        return f"{path}.{message}" if path else message
    if error["type"] == "missing":
        message = "this is required, but missing"
    elif error["type"] != "value_error" and not isinstance(error["input"], dict):
        message = f"{message.split(', unable')[0]}, not {error['input']!r:.60}"
        key = next((part for part in reversed(error["loc"]) if isinstance(part, str)), "")
        if unit := UNITS.get(key.rpartition("_")[2]):
            message += f". Give a bare number, in {unit}"
    return (f"{path}: " if path else "") + message + ("" if message[-1] in ".?" else ".")


def read_toml(path: Path, what: str) -> dict[str, Any]:
    remedy = "`rigctl init fly DIR` or `rigctl init mouse DIR` writes starter files."
    if not path.is_file():
        raise InputError(f"{path}: there is no such {what} file. {remedy}")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: a {what} file may hold 1 MB at most. Is this the right file?")
    try:
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save it again as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{path}: its lists or tables are nested too deeply.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path}: {error}. In TOML, text needs straight quotes, and numbers have a decimal "
            "point and no unit."
        ) from None
    if not data:
        raise InputError(f"{path}: this {what} file is empty. {remedy}")
    return data
