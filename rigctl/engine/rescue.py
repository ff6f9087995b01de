"""The short-lived process that makes a rig safe when acquisition cannot."""

from typing import Any

from rigctl.config.rig import Rig
from rigctl.devices.hardware import Hardware
from rigctl.devices.wire import WireSpec, open_wire
from rigctl.errors import DeviceError

from .link import Supervisor, Worker, result, serve

_PATIENCE_S = 20


class Rescue:
    def on_make_safe(self, rig: dict[str, Any], wire: WireSpec) -> None:
        hardware = Hardware(Rig.model_validate(rig), open_wire(wire))
        try:
            # The valves must not wait for a serial port that has gone.
            problems = hardware.try_to_connect(["daq"]) + hardware.shut_off_odor()
            problems += hardware.try_to_connect([f"flow.{n}" for n in hardware.message_flows])
            problems += hardware.make_safe()
        finally:
            hardware.close()
        if problems:
            raise DeviceError("\n".join(dict.fromkeys(problems)))

    def run(self, supervisor: Supervisor) -> None:
        while not supervisor.gone:
            supervisor.obey(self, 1)


def make_safe(rig: Rig, wire: WireSpec) -> None:
    worker = Worker("rigctl.engine.rescue", "rescue", lambda *message: None)
    try:
        result(worker.ask("make_safe", rig.model_dump(), wire), _PATIENCE_S)
    except TimeoutError:
        worker.kill()
        raise DeviceError(f"The rig's devices did not respond within {_PATIENCE_S} s.") from None
    finally:
        worker.close()


if __name__ == "__main__":
    serve(Rescue().run)
