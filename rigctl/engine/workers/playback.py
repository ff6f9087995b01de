"""The process that takes acquisition's place in a replay."""

import time
from typing import assert_never

from rigctl.core import registry
from rigctl.core.arrays import Array
from rigctl.core.channels import SupervisorChannel, serve
from rigctl.core.logs import explain_and_log
from rigctl.devices.interfaces import Player
from rigctl.devices.wire import Clock
from rigctl.engine import messages
from rigctl.engine.rings import Ring, Rings
from rigctl.model.events import End, FinishReason, Log, TrialRecord
from rigctl.model.streams import EVENTS, Stream

Channel = SupervisorChannel[messages.ToPlayback, messages.FromSource]


class Playback:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._request: messages.RecordingRequest | None = None
        self._ending: tuple[FinishReason, str] | None = None

    def _handle(self, message: messages.ToPlayback) -> list[Stream] | None:
        match message:
            case messages.OpenReplay(session, speed, block_s):
                player: Player = registry.load("player", "session")(session)
                self._player = player
                self._clock, self._block_s = Clock(speed, stepped=True), block_s
                return player.streams(0)
            case messages.AttachRings(address):
                self._rings = Rings.attach(address)
            case messages.SetSpeed(speed):
                self._clock = Clock(speed, stepped=True)
            case messages.RecordingRequest():
                self._request = message
            case messages.Stop(reason, text):
                self._stop(reason, text)
            case _:
                assert_never(message)
        return None

    def _stop(self, reason: FinishReason, message: str) -> None:
        self._ending = self._ending or (reason, message)

    def run(self) -> None:
        while not self._channel.is_closed:
            self._listen(0.05)
            if request := self._request:
                self._rings.begin()
                self._channel.send(messages.RecordingBegan())
                try:
                    self._play(request.segment)
                except Exception as error:
                    self._stop(FinishReason.FAULT, explain_and_log(error))
                reason, message = self._ending or (FinishReason.COMPLETED, "")
                time_s = self._rings.recorded_s()
                end = End(segment=request.segment, time_s=time_s, reason=reason, message=message)
                self._rings.emit(end)
                self._rings.seal()
                self._request = None
                self._channel.send(messages.RecordingEnded(end))

    def _listen(self, wait_s: float) -> None:
        self._channel.dispatch(self._handle, wait_s)
        if self._channel.is_closed:
            self._stop(FinishReason.INTERRUPTED, "The program that ran the replay ended.")

    def _play(self, segment: int) -> None:
        log = Log()
        for block in self._player.play(segment, self._block_s):
            for name, rows in block.items():
                self._write(self._rings[name], rows)
            if EVENTS in block:
                seen = len(log.events)
                log.feed(block[EVENTS])
                for event in log.events[seen:]:
                    if isinstance(event, TrialRecord):
                        self._channel.send(messages.TrialEnded(event))
            self._clock.pace(self._block_s)
            self._listen(0)
            if self._ending:
                return

    def _write(self, ring: Ring, rows: Array) -> None:
        while len(rows) and not self._channel.is_closed:
            n = min(len(rows), ring.room)
            ring.write(rows[:n])
            if len(rows := rows[n:]):
                time.sleep(0.002)
                self._listen(0)


if __name__ == "__main__":
    serve(lambda channel: Playback(channel).run())
