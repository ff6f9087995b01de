"""What the user says of their files, where the files themselves do not."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field, field_validator

from rigctl.config.files import validate
from rigctl.errors import InputError, suggest
from rigctl.model.base import Settings
from rigctl.model.streams import Kind

from .columns import fold

KINDS: dict[str, Kind] = {
    "stimulus": "stimulus",
    "response": "response",
    "voltage": "electrode",
    "sniff": "sniff",
    "valve": "valve",
    "traces": "trace",
    "exposures": "exposure",
}
ROLES = (*KINDS, "spikes", "movie")
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6}
_SPELLINGS = {
    "s": "s sec secs second seconds",
    "ms": "ms msec millisecond milliseconds",
    "us": "us usec μs μsec microsecond microseconds",
}


def time_unit(text: str) -> str | None:
    return next((unit for unit, ways in _SPELLINGS.items() if fold(text) in ways.split()), None)


class Hints(Settings):
    """For one source. Each key is named as its flag."""

    rate: float | None = Field(None, gt=0)
    time_unit: Literal["s", "ms", "us"] | None = None
    time_column: str | None = None
    time_axis: int | None = Field(None, ge=1, le=3)

    @field_validator("time_unit", mode="before")
    @classmethod
    def _any_spelling(cls, text: Any) -> Any:
        return time_unit(text) or text if isinstance(text, str) else text


@dataclass(frozen=True)
class ImportOptions:
    hints: Mapping[str, Any]
    """Each is one value for every source, or a value by role, with "" for the other roles."""
    condition: str = "odor"
    movie_start_s: float | None = None

    def of(self, role: str) -> Hints:
        chosen = {}
        for key, value in self.hints.items():
            by_role = value if isinstance(value, Mapping) else {"": value}
            for name in by_role.keys() - {"", *ROLES}:
                flag = key.replace("_", "-")
                raise InputError(f'--{flag}: there is no source "{name}". {suggest(name, ROLES)}')
            chosen[key] = by_role.get(role, by_role.get(""))
        return validate(Hints, chosen, "import")

    def has_own_rate(self, role: str) -> bool:
        return isinstance(rates := self.hints.get("rate"), Mapping) and role in rates
