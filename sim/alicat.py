"""Alicat controllers as their serial line shows them."""

import re

from .outputs import Outputs
from .world import World


class AlicatBus:
    """Every unit on one port hears each command; the one with that letter answers."""

    def __init__(self, world: World, outputs: Outputs, port: str) -> None:
        self._world, self._outputs, self._port = world, outputs, port
        self._units = {
            flow["unit_id"]: (name, flow)
            for name, flow in world.rig.model_dump()["flow"].items()
            if flow["driver"] == "alicat" and flow["port"] == port
        }
        self._heard = b""

    def exchange(self, data: bytes, baud: int) -> bytes:
        *commands, self._heard = (self._heard + data).split(b"\r")
        return b"".join(self._answer(c.decode("latin-1").upper(), baud) for c in commands)

    def _answer(self, command: str, baud: int) -> bytes:
        letter, request = command[:1], command[1:].strip()
        if letter not in self._units or self._units[letter][1]["baud"] != baud:
            return b""
        name, unit = self._units[letter]
        world, full = self._world, unit["full_scale_sccm"]
        scale = 1000 if unit["device_unit"] == "slpm" else 1
        if setting := re.fullmatch(r"S ?([0-9]*\.?[0-9]+)", request):
            world.serial_setpoints[name] = min(float(setting[1]) * scale, full)
        elif request.isdigit():
            world.serial_setpoints[name] = min(int(request) / 64000, 1) * full
        elif request:
            return b"?\r"
        self._outputs.set(f"{self._port}:{letter}", world.serial_setpoints[name], world.tick)

        # Five significant digits at full scale, as on the display.
        decimals = max(0, 5 - len(str(int(full / scale))))
        mass, setpoint = (
            world.airflow.flows_sccm[name] / scale,
            world.serial_setpoints[name] / scale,
        )
        flows = " ".join(f"{value:+07.{decimals}f}" for value in (mass * 0.99, mass, setpoint))
        return f"{letter} +014.70 +022.10 {flows}    Air\r".encode()
