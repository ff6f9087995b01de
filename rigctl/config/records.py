"""Commissioning results, as dated files in a folder beside the rig file."""

from datetime import UTC
from pathlib import Path

from pydantic import ValidationError

from rigctl.core.files import write_atomically
from rigctl.errors import InputError
from rigctl.model.commissioning import Record


def folder(rig_file: Path) -> Path:
    return rig_file.with_suffix(".commissioning")


def stamp(record: Record) -> str:
    return f"{record.when.astimezone(UTC):%Y-%m-%dT%H%M%S.%f}"[:-3] + "Z"


def store(rig_file: Path, record: Record) -> None:
    ending = "_sim.json" if record.simulated else ".json"
    path = folder(rig_file) / f"{stamp(record)}_{record.procedure}{ending}"
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, record.model_dump_json().encode())


def latest(rig_file: Path) -> list[Record]:
    """The latest record of each procedure, on the real rig and on the simulated one."""
    paths = {p.name.partition("_")[2]: p for p in sorted(folder(rig_file).glob("2*Z_*.json"))}
    found = []
    for path in paths.values():
        try:
            found.append(Record.model_validate_json(path.read_bytes()))
        except ValidationError:
            raise InputError(
                f"{path} is damaged. Delete it, and run `rigctl commission` again."
            ) from None
    return sorted(found, key=lambda record: record.when)
