"""A short-lived process that connects to a rig's devices, and leaves them safe."""

from contextlib import closing
from typing import Any, Never, assert_never

from rigctl.config.rig import Rig
from rigctl.core.channels import SupervisorChannel, Worker, result, serve
from rigctl.devices.hardware import Hardware, blame
from rigctl.devices.wire import WireSpec, open_wire
from rigctl.engine import messages
from rigctl.errors import DeviceError


def make_safe(rig: Rig, wire: WireSpec) -> None:
    _in_own_process(messages.MakeSafe(rig.model_dump(), wire), patience_s=20)


def survey(rig: Rig, wire: WireSpec) -> messages.Survey:
    """What the computer has, what each device says of itself, and all that is wrong."""
    request = messages.SurveyRig(rig.model_dump(), wire)
    found: messages.Survey = _in_own_process(request, patience_s=120)
    return found


def _in_own_process(message: messages.ToRescue, patience_s: float) -> Any:
    worker: Worker[messages.ToRescue] = Worker("rigctl.engine.workers.rescue", "rescue")
    try:
        return result(worker.request(message), patience_s)
    except TimeoutError:
        worker.kill()
        raise DeviceError(f"The devices did not respond within {patience_s} s.") from None
    finally:
        worker.close()


def _handle(message: messages.ToRescue) -> messages.Survey | None:
    with closing(Hardware(Rig.model_validate(message.rig), open_wire(message.wire))) as hardware:
        match message:
            case messages.MakeSafe():
                if problems := hardware.connect(only_outputs=True):
                    raise DeviceError("\n".join(problems))
                return None
            case messages.SurveyRig():
                return _survey(hardware)
            case _:
                assert_never(message)


def _survey(hardware: Hardware) -> messages.Survey:
    problems, board = hardware.connect(), hardware.board
    ports, boards = hardware.wire.list_ports(), board.daq.list_boards()
    devices = {}
    try:
        devices = hardware.describe()
        if "daq" in devices:
            with blame("daq"):
                board.start(hardware.layout.safe[None].repeat(500, axis=0))
    except DeviceError as error:
        problems.append(error.args[0])  # the alarm that `blame` made
    return messages.Survey(ports, boards, devices, problems)


def main(channel: SupervisorChannel[messages.ToRescue, Never]) -> None:
    while not channel.is_closed:
        channel.dispatch(_handle, wait_s=1)


if __name__ == "__main__":
    serve(main)
