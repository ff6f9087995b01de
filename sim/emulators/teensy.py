"""The olfactometer's Teensy: a console that echoes, and has no watchdog or lock-out."""

from dataclasses import dataclass, field

from ..world import World
from .alicat import AlicatUnit
from .outputs import Outputs
from .plant import Controller

_DUMMY = 4
_PIECE = 32
_USAGE = "{} <device address> <number> {{setting}}"


@dataclass
class Cassette:
    keys: dict[int, str] = field(default_factory=dict)
    """What each vial's pair of valves is in the rig."""
    analog: dict[int, Controller] = field(default_factory=dict)
    forwarded: dict[int, AlicatUnit] = field(default_factory=dict)
    valves: set[int] = field(default_factory=set)
    waiting: dict[int, tuple[int, str]] = field(default_factory=dict)


class TeensyBus:
    def __init__(self, world: World, outputs: Outputs, stepped: bool) -> None:
        self.baud = 115200
        self.cassettes: dict[int, Cassette] = {}
        self._world, self._outputs = world, outputs
        self._forwarding_ticks = 0 if stepped else 15  # a frame at 38400 baud
        self._heard = b""

    def exchange(self, data: bytes) -> bytes:
        *commands, self._heard = (self._heard + data).split(b"\r")
        out = ""
        for command in (command.decode("latin-1") for command in commands):
            reply = self._answer(*command.replace(",", " ").split()) if command.strip() else None
            out += f"{command}\r\n" + ("" if reply is None else f"{reply}\r\n") + ">"
        return out.encode("latin-1")

    def _answer(self, name: str, *args: str) -> str | None:
        if name not in ("vialOn", "vialOff", "vial", "valve", "MFC", "DMFC"):
            return None
        most = {"valve": 32, "MFC": 2, "DMFC": 2}.get(name, 16)
        if len(args) < 2 or not (args[0] + args[1]).isdigit() or not 1 <= int(args[1]) <= most:
            return _USAGE.format(name)
        number, setting = int(args[1]), args[2] if args[2:] else None
        if (cassette := self.cassettes.get(int(args[0]))) is None:
            return "Error -3" if name == "vial" and setting else "Error -1"
        if name.endswith("MFC"):
            return self._flow(cassette, name, number, setting)
        reply = self._switch(cassette, name, number, setting)
        for vial, key in cassette.keys.items():
            self._world.serial_valves[key] = on = _pair(vial) <= cassette.valves
            self._outputs.set(key, float(on), self._world.tick)
        return reply

    def _switch(self, cassette: Cassette, name: str, number: int, setting: str | None) -> str:
        chosen = {number} if name == "valve" else _pair(number)
        if name == "vialOn":
            cassette.valves = chosen | _pair(_DUMMY)
            return "vial and dummy on"
        if name == "vialOff":
            if cassette.valves != chosen | _pair(_DUMMY):
                return "Error 255"
            cassette.valves = set()
            return "vial and dummy off"
        if setting is None:
            return "on" if chosen <= cassette.valves else "off"
        if setting not in ("on", "off"):
            return _USAGE.format(name)
        cassette.valves = cassette.valves | chosen if setting == "on" else cassette.valves - chosen
        return f"{name} {'set' if setting == 'on' else 'cleared'}"

    def _flow(self, cassette: Cassette, name: str, slot: int, setting: str | None) -> str:
        if name == "MFC":
            flow = cassette.analog.get(slot)
            if setting is None:
                return f"{flow.measured_sccm / flow.full_scale_sccm if flow else 0:.2f}"
            if not setting.replace(".", "", 1).isdigit() or float(setting) > 1:
                return _USAGE.format(name)
            if flow:
                flow.set(float(setting) * flow.full_scale_sccm)
            return "MFC set"
        if setting is not None:
            if (unit := cassette.forwarded.get(slot)) and (line := unit.hear(setting)):
                cassette.waiting[slot] = self._world.tick + self._forwarding_ticks, line
            return "MFC set"
        due, line = cassette.waiting.get(slot, (0, ""))
        if not line or self._world.tick < due:
            return "Error -2"
        # Whether the firmware waits for a whole line is not known, so assume that it does not.
        first = line.partition("\r")[0][:_PIECE]
        cassette.waiting[slot] = due, line[len(first) :].removeprefix("\r")
        return first


def _pair(vial: int) -> set[int]:
    return {2 * vial - 1, 2 * vial}
