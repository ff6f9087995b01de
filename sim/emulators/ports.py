"""Puts an emulated device behind each serial port that the rig file names."""

from typing import Any, Protocol

from ..world import World
from .alicat import AlicatBus, AlicatUnit
from .bronkhorst import BronkhorstBus
from .outputs import Outputs
from .plant import Controller
from .teensy import Cassette, TeensyBus


class Bus(Protocol):
    baud: int

    def exchange(self, data: bytes) -> bytes:
        """What the device sends, having heard `data`, which may be empty."""


def build(world: World, outputs: Outputs, stepped: bool) -> dict[str, Bus]:
    buses: dict[str, Any] = {}

    def cassette(part: dict[str, Any]) -> Cassette:
        bus = buses.setdefault(part["port"], TeensyBus(world, outputs, stepped))
        found: Cassette = bus.cassettes.setdefault(part["cassette"], Cassette())
        return found

    for name, flow in world.file["flow"].items():
        controller, driver = Controller(world, outputs, name), flow["driver"]
        if controller.quirks.absent:
            buses.setdefault(flow["port"], AlicatBus(flow.get("baud", 0)))
        elif driver in ("alicat", "alicat-analog"):
            unit = AlicatUnit(flow["unit_id"], controller, analog=driver == "alicat-analog")
            buses.setdefault(flow["port"], AlicatBus(flow["baud"])).units.append(unit)
        elif driver == "bronkhorst":
            buses.setdefault(flow["port"], BronkhorstBus(flow["baud"])).nodes[flow["address"]] = (
                controller
            )
        elif driver == "teensy":
            cassette(flow).analog[flow["slot"]] = controller
        elif driver == "teensy-alicat":
            cassette(flow).forwarded[flow["slot"]] = AlicatUnit(flow["unit_id"], controller)
    for name, vial in world.file["vials"].items():
        if (valve := vial["valve"])["driver"] == "teensy":
            dummy = f"bypass.{world.rig.line_of(name)}"
            cassette(valve).keys |= {valve["vial"]: f"vials.{name}", 4: dummy}
    return buses
