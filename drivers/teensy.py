"""The Rinberg and Janelia olfactometer: cassettes of vials and flow controllers on a Teensy."""

import re
import time
from contextlib import suppress
from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator

from rigctl.config.parts import FlowConfig, Part, PortName, ValveConfig
from rigctl.devices.interfaces import FlowController, MessageValves
from rigctl.devices.wire import Wire
from rigctl.errors import DeviceError

from .alicat_replies import SCCM_PER_UNIT, Frame, parse_frame

BAUD = 115200
DUMMY = 4  # wired in as the normally open clean path
_TRIES = 3
_FORWARD_READS, _FORWARD_PAUSE_S = 40, 0.005
_FULL = 64000


class Cassette(Part):
    port: PortName
    cassette: int = Field(1, ge=1, le=127, description="The cassette's I2C address.")


class TeensyVialConfig(Cassette, ValveConfig):
    by_message: ClassVar[bool] = True

    vial: int = Field(ge=1, le=16, description="Its place in the cassette.")

    @field_validator("vial")
    @classmethod
    def _is_not_the_dummy(cls, vial: int) -> int:
        if vial == DUMMY:
            raise ValueError("vial 4 is the dummy, which carries clean air. Leave it out")
        return vial

    def terminals(self) -> dict[str, str]:
        return {"vial": f"vial {self.vial} of cassette {self.cassette} on {self.port}"}

    def manifold(self) -> str:
        return f"cassette {self.cassette} on {self.port}"


class TeensyFlowConfig(Cassette, FlowConfig):
    slot: Literal[1, 2] = Field(description="Which of the cassette's two controllers.")

    def terminals(self) -> dict[str, str]:
        return {"slot": f"controller {self.slot} of cassette {self.cassette} on {self.port}"}


class TeensyAlicatConfig(TeensyFlowConfig):
    unit_id: str = Field("A", pattern=r"^[A-Z]$", description="The controller's letter.")
    device_unit: Literal["sccm", "slpm"] = Field("sccm", description="The unit on its display.")


def parse_reply(data: bytes, command: str) -> str | None:
    """The text between the command's own echo and the prompt."""
    found = re.search(rb"(?:^|>)" + re.escape(command.encode()) + rb"\r\n(.*)\r\n>$", data, re.S)
    return found[1].decode("ascii", "replace") if found else None


def _last_frame(heard: str, unit_id: str) -> bytes:
    starts = [found.start() for found in re.finditer(rf"{unit_id} +[+-]\d", heard)]
    return heard[max(starts, default=0) :].rstrip("\r").encode() + b"\r"


class Console:
    def __init__(self, wire: Wire, port: str) -> None:
        self._name = port
        self._port, self._lock = wire.port(port, BAUD)

    def ask(self, command: str, expected: str) -> str:
        """The reply, once it matches `expected` in full."""
        heard = b""
        for _ in range(_TRIES):
            try:
                with self._lock:
                    self._port.reset_input_buffer()
                    self._port.write(f"{command}\r".encode())
                    # A usage line holds a ">" too, and a late reply may come first.
                    heard = self._port.read_until(b"\r\n>", 400)
                    if heard and parse_reply(heard, command) is None:
                        heard = self._port.read_until(b"\r\n>", 400) or heard
            except OSError as error:
                raise DeviceError(f"{self._name} has gone ({error}). Check its cable.") from error
            reply = parse_reply(heard, command)
            if reply is not None and re.fullmatch(expected, reply, re.S):
                return reply
            if reply in ("Error -1", "Error -3"):
                raise DeviceError(
                    f"cassette {command.split()[1]} does not answer the Teensy on {self._name}. "
                    "Check its power, its ribbon cable and its address."
                )
        answer = f"answers {heard!r:.70}" if heard else "does not answer"
        raise DeviceError(f'the Teensy on {self._name} {answer} to "{command}". Check its cable.')

    def send_unheard(self, commands: list[str]) -> None:
        """Send a command without waiting for the reply.

        The device may still receive, if not answer.
        """
        with self._lock, suppress(OSError):
            for command in commands:
                self._port.write(f"{command}\r".encode())
                time.sleep(_FORWARD_PAUSE_S)


class TeensyVials(MessageValves[TeensyVialConfig]):
    Config = TeensyVialConfig

    def connect(self) -> None:
        self._consoles: dict[str, Console] = {}
        self._open: dict[tuple[str, int], int | None] = {}
        problems = []
        for port, cassette in dict.fromkeys((c.port, c.cassette) for c in self.config.values()):
            try:
                self._consoles[port] = Console(self.wire, port)
                self._consoles[port].ask(f"vial {cassette} {DUMMY}", "on|off")
                self._open[port, cassette] = None
            except DeviceError as error:
                problems.append(str(error))
        if problems:
            self.release_all()  # the cassettes that do answer must still be made safe
            raise DeviceError("\n".join(dict.fromkeys(problems)))

    def energise(self, keys: set[str]) -> None:
        wanted = {(c.port, c.cassette): c.vial for key, c in self.config.items() if key in keys}
        for (port, cassette), was in self._open.items():
            if (vial := wanted.get((port, cassette))) == was:
                continue
            ask = self._consoles[port].ask
            if vial:
                self._open[port, cassette] = vial  # from here on it may be open
                ask(f"vialOn {cassette} {vial}", "vial and dummy on")
            elif ask(f"vialOff {cassette} {was}", "vial and dummy off|Error 255") == "Error 255":
                self._clear(port, cassette)  # something else was on, or a reply was lost
            self._open[port, cassette] = vial

    def release_all(self) -> None:
        problems = []
        for port, cassette in self._open:
            try:
                self._clear(port, cassette)
            except DeviceError as error:
                problems.append(str(error))
        if problems:
            raise DeviceError("\n".join(problems))

    def _clear(self, port: str, cassette: int) -> None:
        commands = [f"vial {cassette} {n} off" for n in dict.fromkeys([DUMMY, *range(1, 17)])]
        if vial := self._open[port, cassette]:
            commands.insert(0, f"vialOff {cassette} {vial}")  # at once, with no dead end
        for k, command in enumerate(commands):
            try:
                self._consoles[port].ask(command, "vial cleared|vial and dummy off|Error 255")
            except DeviceError:
                self._consoles[port].send_unheard(commands[k + 1 :])
                raise
        self._open[port, cassette] = None


class TeensyFlow(FlowController[TeensyFlowConfig]):
    """An analog controller on a cassette. It reads back in steps of 1% of full scale."""

    Config = TeensyFlowConfig

    def connect(self) -> None:
        self._console = Console(self.wire, self.config.port)
        self._command = f"MFC {self.config.cassette} {self.config.slot}"
        self.read_flow()

    def set_flow(self, sccm: float) -> None:
        self._console.ask(f"{self._command} {sccm / self.config.full_scale_sccm:.5f}", "MFC set")

    def read_flow(self) -> float:
        return (
            float(self._console.ask(self._command, r"-?[01]\.\d\d")) * self.config.full_scale_sccm
        )


class TeensyAlicat(FlowController[TeensyAlicatConfig]):
    """An Alicat to which a cassette forwards single words."""

    Config = TeensyAlicatConfig

    def connect(self) -> None:
        self._console = Console(self.wire, self.config.port)
        self._command = f"DMFC {self.config.cassette} {self.config.slot}"
        self._sccm_per_unit = SCCM_PER_UNIT[self.config.device_unit]
        self._write_prefix = ""
        self._forward("")

    def set_flow(self, sccm: float) -> None:
        full = self.config.full_scale_sccm
        word = str(round(_FULL * sccm / full))
        for _ in range(_TRIES):
            # "MFC set" says only that the word went on; the echo says that it was obeyed.
            try:
                frame = self._forward(word)
            except DeviceError:
                self._console.send_unheard([self._sentence(word)])
                raise
            frame.controlled_flow()
            held = frame.setpoint * self._sccm_per_unit
            if abs(held - sccm) <= frame.resolution * self._sccm_per_unit + full / 2000:
                return
        raise DeviceError(
            f"it was set to {sccm:g} sccm, but reports {held:g}. Check full_scale_sccm and "
            "device_unit, and that its setpoint source is serial, without a ramp."
        )

    def read_flow(self) -> float:
        return self._forward("").controlled_flow() * self._sccm_per_unit

    def describe(self) -> dict[str, Any]:
        frame = self._forward("")
        return {"gas": frame.gas, "total": frame.total, "flags": frame.flags}

    def _sentence(self, word: str) -> str:
        return f"{self._command} {self.config.unit_id}{word and self._write_prefix}{word}"

    def _forward(self, word: str) -> Frame:
        ask, unit = self._console.ask, self.config.unit_id
        for _ in range(_TRIES):
            ask(self._command, ".*")  # drops whatever was waiting
            ask(self._sentence(word), "MFC set")
            heard = ""
            for _ in range(_FORWARD_READS):
                # A frame may come in pieces, or after a bare number, so read until nothing is left.
                if (piece := ask(self._command, ".*")) != "Error -2":
                    heard += piece
                elif not heard:
                    time.sleep(_FORWARD_PAUSE_S)
                elif "?" in heard:
                    self._write_prefix = "$$"  # the oldest firmware wants this
                    break
                elif frame := parse_frame(_last_frame(heard, unit), unit):
                    return frame
        raise DeviceError(
            f"unit {unit} in slot {self.config.slot} of cassette {self.config.cassette} gives no "
            "data. Check its power, cable and letter, and that it is at 38400 baud."
        )
