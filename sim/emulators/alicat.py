"""Alicat controllers of five firmware generations, as their serial line shows them."""

import re

from .plant import Controller

_GASES = {0: "Air", 1: "Ar", 4: "CO2", 7: "He", 8: "N2", 11: "O2"}
_UNITS = {"SCCM": (1, 12), "SLPM": (1000, 7)}


class AlicatUnit:
    def __init__(self, letter: str, controller: Controller, *, analog: bool = False) -> None:
        self.letter, self._flow, self._quirks = letter, controller, controller.quirks
        self._analog = analog or self._quirks.analog_source
        self._generation = (
            0 if self._quirks.firmware == "GP" else int(self._quirks.firmware.split("v")[0])
        )
        self._scale, self._unit_code = _UNITS[self._quirks.unit]
        self._gas, self._flags = "Air", set[str]()
        self.streaming = self._quirks.streaming

    def hear(self, command: str) -> str:
        command = command.upper()
        if self.streaming:
            if found := re.fullmatch(
                r"@@ ([A-Z])" if self._generation >= 9 else r"@@=([A-Z])", command
            ):
                self.streaming, self.letter = False, found[1]
            return ""
        if command[:1] != self.letter:
            return ""
        request = command[1:].removeprefix("$$").strip()
        if found := re.fullmatch(r"@ ([A-Z])" if self._generation >= 9 else r"@=([A-Z])", request):
            self.letter = found[1]
            return ""
        if (reply := self._query(request)) is not None:
            return reply
        if not self._generation and not command[1:].startswith("$$"):
            return "?\r"
        return self._write(request)

    def frame(self) -> str:
        flow, full = self._flow, self._flow.full_scale_sccm / self._scale
        decimals = max(0, (5 if self._generation > 5 else 4) - len(str(int(full))))
        mass, setpoint = flow.measured_sccm / self._scale, flow.ramped_sccm / self._scale
        numbers = [f"{value:+07.{decimals}f}" for value in (mass * 0.99, mass)]
        numbers.append(f"{setpoint:{'+07' if self._generation > 5 else '06'}.{decimals}f}")
        if self._quirks.totalizer:
            numbers.append(f"{flow.total_scc / self._scale:+09.1f}")
        letter = "" if self.streaming else self.letter
        tail = " ".join([f"{self._gas:>6}", *sorted(self._flags)])
        return f"{letter} +014.70 +022.10 {' '.join(numbers)} {tail}\r"

    def _query(self, request: str) -> str | None:
        me, generation, unit = self.letter, self._generation, self._quirks.unit
        full, units = self._flow.full_scale_sccm / self._scale, f"{self._unit_code} {unit}"
        if not request:
            return self.frame()
        if request == "??D*":
            return self._table(full)
        if request == "??M*":
            rows = {
                4: f"Model Number MC-{full:g}{unit}-D",
                9: f"Software Revision {self._quirks.firmware}",
            }
            return "".join(f"{me}  M{k:02} {rows.get(k, 'Alicat Scientific')}\r" for k in range(10))
        if request == "VE":
            return {0: "", 8: self.frame()}.get(
                generation, f"{me}   {self._quirks.firmware}.0-R24\r"
            )
        if request == "FPF 5":
            return f"{me} {full:+.2f} {units}\r" if generation >= 6 else "?\r"
        if request == "R122":
            return f"{me}   122 = 37\r"
        if request in ("LS", "LSS", "LV") and generation <= 7:
            self._flags.add("LCK")
            return self.frame()
        if request == "LS" and generation >= 9:
            now, wanted = (
                self._flow.ramped_sccm / self._scale,
                self._flow.setpoint_sccm / self._scale,
            )
            return f"{me} {now:+.4f} {wanted:+.4f} {units}\r"
        if request == "LV" and generation >= 9:
            return f"{me} 37\r"
        return None

    def _write(self, request: str) -> str:
        before = ""
        if found := re.fullmatch(r"S ?(\d*\.?\d+)|(\d+)", request):
            full = self._flow.full_scale_sccm
            sccm = float(found[1]) * self._scale if found[1] else int(found[2]) / 64000 * full
            if not self._analog:
                self._flow.set(min(sccm, full))
            before = f"{round(64000 * sccm / full)}\r" if self._quirks.double_reply else ""
        elif (found := re.fullmatch(r"G ?(\d+)", request)) and int(found[1]) in _GASES:
            self._gas = _GASES[int(found[1])]
        elif request in ("H", "HP", "HC"):
            self._flags.add("HLD")
        elif request in ("C", "U"):
            self._flags.discard({"C": "HLD", "U": "LCK"}[request])
        elif request in ("@=@", "@ @"):
            self.streaming = True
            return ""
        else:
            return "?\r"
        self._flow.hold("HLD" in self._flags)
        return before + self.frame()

    def _table(self, full: float) -> str:
        unit = self._quirks.unit
        columns = [
            ("700", "Unit ID", ""), ("002", "Pressure", "PSIA"), ("003", "Temperature", "C"),
            ("004", "Volumetric", unit[1:]), ("005", "Mass", unit), ("037", "SetPoint", unit),
            *([("009", "Total", "SCC")] if self._quirks.totalizer else []),
            ("703", "Gas", ""), ("701", "*Error", ""), ("702", "*Status", ""),
        ]  # fmt: skip
        if self._generation >= 6:
            rows = ["ID_ NAME______________________ TYPE_______ WIDTH NOTES___________________"]
            rows += [
                f"{code} {name:26} "
                + (f"s decimal     7/2 {self._unit_code:03} 02 {label}" if label else "string")
                for code, name, label in columns
            ]
            return "".join(f"{self.letter} D{k:02} {row}\r" for k, row in enumerate(rows))
        rows = ["NAME_______ TYPE_____ MinVal_  MaxVal_  UNITS__"]
        rows += [
            f"{name:11} " + (f"signed    +0000.0  {full:+08.3f}     {label}" if label else "string")
            for _, name, label in columns
        ]
        padding = "" if self._generation else "\x08"
        return "".join(f"{self.letter}  D{k:02} {row}{padding}\r" for k, row in enumerate(rows))


class AlicatBus:
    """Every unit on the port hears each command, and the one with that letter answers."""

    def __init__(self, baud: int) -> None:
        self.baud = baud
        self.units: list[AlicatUnit] = []
        self._heard = b""

    def exchange(self, data: bytes) -> bytes:
        *commands, self._heard = (self._heard + data).split(b"\r")
        replies = [
            unit.hear(command.decode("latin-1")) for command in commands for unit in self.units
        ]
        return "".join(
            [*(unit.frame() for unit in self.units if unit.streaming), *replies]
        ).encode()
