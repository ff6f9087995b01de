"""A short-lived process that connects to a rig's devices, and leaves them safe."""

from contextlib import closing
from typing import Any

from rigctl.config.rig import Rig
from rigctl.devices.hardware import Hardware, blame
from rigctl.devices.wire import WireSpec, open_wire
from rigctl.errors import DeviceError

from .link import Supervisor, Worker, result, serve

_PATIENCE_S = {"make_safe": 20, "survey": 120}


class Rescue:
    def on_make_safe(self, rig: dict[str, Any], wire: WireSpec) -> None:
        with closing(Hardware(Rig.model_validate(rig), open_wire(wire))) as hardware:
            if problems := hardware.connect(only_outputs=True):
                raise DeviceError("\n".join(problems))

    def on_survey(self, rig: dict[str, Any], wire: WireSpec) -> dict[str, Any]:
        """What the computer has, what each device says of itself, and all that is wrong."""
        with closing(Hardware(Rig.model_validate(rig), open_wire(wire))) as hardware:
            problems, board = hardware.connect(), hardware.board
            found = {"ports": hardware.wire.list_ports(), "boards": board.daq.list_boards()}
            devices = {}
            try:
                devices = hardware.describe()
                if "daq" in devices:
                    with blame("daq"):
                        board.start(hardware.layout.safe[None].repeat(500, axis=0))
            except DeviceError as error:
                problems.append(str(error))
            return found | {"devices": devices, "problems": "\n".join(problems).splitlines()}

    def run(self, supervisor: Supervisor) -> None:
        while not supervisor.gone:
            supervisor.obey(self, 1)


def check_by_hand(problems: str) -> str:
    return f"Check the rig by hand; these could not be made safe:\n{problems}"


def visit(task: str, rig: Rig, wire: WireSpec) -> Any:
    """`task` is "make_safe" or "survey"."""
    worker = Worker("rigctl.engine.rescue", "rescue", lambda *message: None)
    try:
        return result(worker.ask(task, rig.model_dump(), wire), _PATIENCE_S[task])
    except TimeoutError:
        worker.kill()
        raise DeviceError(f"The devices did not respond within {_PATIENCE_S[task]} s.") from None
    finally:
        worker.close()


if __name__ == "__main__":
    serve(Rescue().run)
