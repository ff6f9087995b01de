"""Bronkhorst controllers, speaking binary ProPar."""

import re
import struct

from .plant import Controller

_ANY_NODE = 128
_FRAME = re.compile(rb"\x10\x02((?:[^\x10]|\x10\x10)*)\x10\x03", re.S)


class BronkhorstBus:
    def __init__(self, baud: int) -> None:
        self.baud = baud
        self.nodes: dict[int, Controller] = {}
        self._modes: dict[Controller, int] = {}
        self._setpoints: dict[Controller, int] = {}
        self._heard = b""

    def exchange(self, data: bytes) -> bytes:
        self._heard, out = self._heard + data, b""
        while found := _FRAME.search(self._heard):
            self._heard = self._heard[found.end() :]
            sequence, node, _, *message = found[1].replace(b"\x10\x10", b"\x10")
            flow = self.nodes.get(node) or (
                next(iter(self.nodes.values())) if node == _ANY_NODE else None
            )
            if flow and len(message) >= 4:
                reply = self._answer(flow, bytes(message))
                body = bytes([sequence, node, len(reply)]) + reply
                out += b"\x10\x02" + body.replace(b"\x10", b"\x10\x10") + b"\x10\x03"
        return out

    def _answer(self, flow: Controller, message: bytes) -> bytes:
        mode = self._modes.setdefault(flow, int(flow.quirks.analog_source))
        setpoint = self._setpoints.setdefault(flow, 0)
        full = flow.full_scale_sccm
        if message[0] == 4:
            litres = flow.quirks.unit == "SLPM"
            values = {
                (1, 0): struct.pack(">H", round(32000 * flow.measured_sccm / full)),
                (1, 1): struct.pack(">H", setpoint),
                (1, 4): bytes([mode]),
                (1, 13): struct.pack(">f", full / 1000 if litres else full),
                (1, 17): b"\0Air       \0",
                (1, 31): b"\0ls/min \0" if litres else b"\0mls/min\0",
                (113, 3): b"\0EMULATED\0",
            }
            if (value := values.get((message[3], message[4] & 0x1F))) is None:
                return bytes([0, 4, 4])
            return b"\x02" + message[1:3] + value
        written = message[1], message[2] & 0x1F
        if written == (1, 1):
            self._setpoints[flow] = setpoint = int.from_bytes(message[3:5])
        elif written == (1, 4):
            self._modes[flow] = mode = message[3]
        else:
            return bytes([0, 13, 2])
        flow.set({0: setpoint, 18: setpoint, 8: 32000}.get(mode, 0) / 32000 * full)
        return bytes([0, 0, len(message)])
