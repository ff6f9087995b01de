"""The base of everything that users write in a file."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator
from pydantic_core import PydanticCustomError

from rigctl.errors import suggest

from .typed_numbers import as_meant

# Outputs are commanded once a tick. The DAQ clock runs at a whole multiple of this rate.
TICK_HZ = 1000

UNITS = {"s": "seconds", "hz": "Hz", "sccm": "sccm", "ppm": "ppm", "v": "volts", "px": "pixels"}


def ticks(seconds: float) -> int:
    return round(seconds * TICK_HZ)


def storable(text: str) -> str:
    """Replace any half character, as in a damaged file's name, which JSON cannot store."""
    return text.encode(errors="replace").decode()


def _beside_its_file(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, str | Path):
        return value
    folder = (info.context or {}).get("folder")
    return str(folder / str(value).strip() if folder else value)


FilePath = Annotated[
    str, BeforeValidator(_beside_its_file), Field(json_schema_extra={"format": "path"})
]
"""In a protocol file, a path means the same wherever the command is typed."""


class Settings(BaseModel):
    """Unknown keys are errors, so that a misspelt one never takes its default."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        str_strip_whitespace=True,
        defer_build=True,
    )

    @classmethod
    def known_keys(cls) -> list[str]:
        return list(cls.model_fields)

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        fields, read = cls.model_fields, {}
        for key, value in data.items():
            if key in fields:
                read[key] = as_meant(value, fields[key].annotation)
            elif key in cls.known_keys():
                read[key] = value
            else:
                details = {"key": key, "hint": cls._hint_for(str(key))}
                raise PydanticCustomError("unknown_key", "{key}: unknown key. {hint}", details)
        return read

    @classmethod
    def _hint_for(cls, unknown_key: str) -> str:
        for name in reversed(cls.model_fields):
            stem, _, unit = name.rpartition("_")
            if unit in UNITS and stem in (unknown_key, unknown_key.rpartition("_")[0]):
                return f'Write "{name}", with its value in {UNITS[unit]}.'
        return suggest(unknown_key, cls.known_keys())
