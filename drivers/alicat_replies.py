"""Reads what Alicat controllers say. Anything that is not whole gives None, never a guess."""

import re
from dataclasses import dataclass

from rigctl.errors import DeviceError

_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_STOPS_CONTROL = {
    "HLD": "its valve is on hold",
    "EXH": "it is in exhaust override",
    "ADC": "its converter has failed",
    "OPL": "it has reached its pressure limit",
}
SCCM_PER_UNIT = {"sccm": 1, "nccm": 1, "sml/m": 1, "nml/m": 1, "sccs": 60}
SCCM_PER_UNIT |= {"slpm": 1000, "nlpm": 1000, "sl/m": 1000, "nl/m": 1000}


@dataclass(frozen=True)
class Frame:
    """A controller's poll reply, in the device's unit."""

    mass_flow: float
    setpoint: float
    resolution: float
    total: float | None
    gas: str
    flags: tuple[str, ...]

    def controlled_flow(self) -> float:
        if flag := next((flag for flag in self.flags if flag in _STOPS_CONTROL), None):
            raise DeviceError(f"it is not controlling the flow: {_STOPS_CONTROL[flag]} ({flag}).")
        return self.mass_flow


@dataclass(frozen=True)
class Columns:
    """What a unit says of its own frames."""

    unit: str
    full_scale: float | None
    """Only older firmware lists it here."""
    n_numbers: int
    controls_mass: bool


def words_of(line: bytes) -> list[str]:
    return line.replace(b"\x08", b" ").decode("ascii", "replace").split()


def parse_frame(line: bytes, unit_id: str, n_numbers: int | None = None) -> Frame | None:
    sender, *words = words_of(line) or [""]
    n = next((k for k, word in enumerate(words) if not _NUMBER.fullmatch(word)), len(words))
    # Pressure, temperature, volumetric flow, mass flow, setpoint, perhaps a total; gas; flags.
    gas, *flags = words[n:] or [""]
    if (
        not line.endswith(b"\r")
        or sender != unit_id
        or n not in ((n_numbers,) if n_numbers else (5, 6))
    ):
        return None
    if n < 5 or not re.fullmatch(r"[A-Za-z][\x21-\x7e]*", gas):
        return None
    if not all(re.fullmatch(r"[A-Z][A-Z0-9]{2}", flag) for flag in flags):
        return None
    resolution = 10.0 ** -len(words[4].partition(".")[2])
    total = float(words[5]) if n > 5 else None
    return Frame(float(words[3]), float(words[4]), resolution, total, gas, tuple(flags))


def parse_number(line: bytes, unit_id: str, position: int, n_numbers: int) -> float | None:
    """From a reply such as "A +500.00 12 SCCM": some numbers, a unit's code, and its label."""
    sender, *words = words_of(line) or [""]
    if sender != unit_id or len(words) != n_numbers + 2 or not line.endswith(b"\r"):
        return None
    whole = all(map(_NUMBER.fullmatch, words[:-1])) and words[-1].lower() in SCCM_PER_UNIT
    return float(words[position]) if whole else None


def parse_columns(lines: list[bytes], unit_id: str) -> Columns | None:
    """From the reply to ??D*, in either of its dialects."""
    rows = [words[1:] for words in map(words_of, lines) if words[:1] == [unit_id]]
    rows = [row for row in rows if row and re.fullmatch(r"D\d\d", row[0])]
    numbered = [row[0] for row in rows] == [f"D{k:02}" for k in range(len(rows))]
    if len(rows) < 7 or not numbered or not all(word.isascii() for row in rows for word in row):
        return None
    gas = next((k for k, row in enumerate(rows) if "Gas" in row), None)
    if gas is None or len(mass := rows[5]) < 4:
        return None
    if "ID_" in rows[0]:
        return Columns(mass[-1], None, gas - 2, rows[6][1:2] == ["037"])
    if not _NUMBER.fullmatch(mass[-2]):
        return None
    return Columns(mass[-1], float(mass[-2]), gas - 2, "set" in " ".join(rows[6]).lower())
