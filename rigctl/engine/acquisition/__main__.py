"""The acquisition process: it connects the devices, streams, and always leaves the rig safe."""

import contextlib
import gc
import signal
import sys

from rigctl.config.rig import Rig
from rigctl.core import termination
from rigctl.core.channels import SupervisorChannel, serve
from rigctl.core.logs import explain_and_log, log
from rigctl.devices.hardware import Hardware, blame, check_by_hand
from rigctl.devices.wire import Clock, open_wire
from rigctl.engine import messages
from rigctl.engine.rings import Rings
from rigctl.errors import DeviceError, RunError, combined
from rigctl.model.events import FinishReason
from rigctl.model.streams import Stream

from .loop import Loop
from .streaming import Streaming
from .streams import rig_streams

Channel = SupervisorChannel[messages.ToAcquisition, messages.FromAcquisition]

_TERMINATED = "The system told rigctl to end, as it does at a logout or a shutdown."


class Acquisition:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._hardware: Hardware | None = None
        self._streaming: Streaming | None = None
        self._was_terminated = False

    def terminate(self) -> None:
        """The system wants this process to end. It makes the rig safe first."""
        self._was_terminated = True
        self._channel.close_inbox()

    def run(self) -> None:
        try:
            while not (self._streaming or self._channel.is_closed):
                self._channel.dispatch(self._handle, wait_s=1)
            if self._streaming:
                self._stream(self._streaming)
        except Exception as error:
            if self._hardware:
                self._hardware.shut_off_odor()  # before the traceback is put into words
            raise RunError(self._leave(explain_and_log(error))) from error
        if problems := self._leave(_TERMINATED if self._was_terminated else ""):
            raise RunError(problems)

    def _stream(self, streaming: Streaming) -> None:
        channel = self._channel
        while streaming.has_recording or not channel.is_closed:
            self._rings.beat()
            channel.dispatch(self._handle, wait_s=0.05 if streaming.time_stands_still else 0)
            if channel.is_closed:
                why = _TERMINATED if self._was_terminated else messages.PROGRAM_ENDED
                streaming.stop(FinishReason.INTERRUPTED, why)
            streaming.step(is_orphaned=channel.is_closed)

    def _handle(self, message: messages.ToAcquisition) -> object:
        match message:
            case messages.Connect():
                return self._connect(message)
            case messages.Describe():
                assert self._hardware
                return self._hardware.describe()
            case messages.AttachRings(address):
                self._rings = Rings.attach(address)
            case messages.StartStreaming():
                assert self._hardware
                gc.freeze()
                loop = Loop(self._hardware, self._rings, self._clock)
                self._streaming = Streaming(loop, self._channel.send)
                self._streaming.start()
            case _:
                assert self._streaming
                return self._streaming.handle(message)
        return None

    def _connect(self, message: messages.Connect) -> list[Stream]:
        self._clock = Clock(message.speed, stepped=message.speed != 1)
        hardware = Hardware(Rig.model_validate(message.rig), open_wire(message.wire))
        self._hardware = hardware
        if problems := hardware.connect():
            raise DeviceError("\n".join(problems))
        # The board tells its true rate and scaling only once it has been set up.
        with blame("daq"):
            rate_hz, channels = hardware.board.start(hardware.layout.safe[None].repeat(500, axis=0))
            hardware.board.daq.stop()
        log.info("Connected, at %g Hz", rate_hz)
        return rig_streams(hardware, rate_hz, channels)

    def _leave(self, fault: str) -> str:
        """Hardware before files, and each step guarded alone. Gives all that went wrong."""
        hardware, streaming = self._hardware, self._streaming
        if not hardware:
            return fault
        hardware.shut_off_odor()
        with self._rings.beating() if streaming else contextlib.nullcontext():
            if streaming:
                streaming.loop.stop_background()
            with contextlib.suppress(Exception):
                hardware.board.daq.stop()
            problems = hardware.make_safe()
            hardware.close()
        warning = self._report_unsafe("\n".join(problems)) if problems else ""
        # Why the rig was stopping, what failed then, and what is left unsafe: none hides another.
        message = combined(streaming.why_recording_ends if streaming else "", fault, warning)
        if streaming:
            streaming.abandon_recording(message)
        return message

    def _report_unsafe(self, problems: str) -> str:
        warning = check_by_hand(problems)
        log.error(warning)
        self._channel.send(messages.LeftUnsafe(warning))
        if self._channel.is_closed:
            with contextlib.suppress(OSError):
                print(warning, file=sys.stderr, flush=True)
        return warning


def main(channel: Channel) -> None:
    acquisition = Acquisition(channel)
    termination.on_signals(lambda number: acquisition.terminate())
    signal.signal(signal.SIGINT, lambda number, frame: acquisition.terminate())
    termination.on_logout(acquisition.terminate, first=True)
    acquisition.run()


if __name__ == "__main__":
    sys.setswitchinterval(0.001)
    serve(main)
