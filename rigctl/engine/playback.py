"""The process that takes acquisition's place in a replay."""

import time
from pathlib import Path

from rigctl.analysis.arrays import Array
from rigctl.config import registry
from rigctl.devices.interfaces import Player
from rigctl.devices.wire import Clock
from rigctl.errors import explain
from rigctl.model.events import End, FinishReason, Log, TrialRecord
from rigctl.model.streams import EVENTS, Stream

from .link import Supervisor, serve
from .orders import Order
from .rings import Address, Ring, Rings


class Playback:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._order: Order | None = None
        self._ending: tuple[FinishReason, str] | None = None

    def on_connect(self, session: Path, speed: float, block_s: float) -> list[Stream]:
        player: Player = registry.load("player", "session")(session)
        self._player = player
        self._clock, self._block_s = Clock(speed, stepped=True), block_s
        return player.streams(0)

    def on_attach(self, address: Address) -> None:
        self._rings = Rings.attach(address)

    def on_speed(self, speed: float) -> None:
        self._clock = Clock(speed, stepped=True)

    def on_begin(self, order: Order) -> None:
        self._order = order

    def on_stop(self, reason: FinishReason, message: str) -> None:
        self._ending = self._ending or (reason, message)

    def run(self) -> None:
        while not self._supervisor.gone:
            self._listen(0.05)
            if order := self._order:
                self._rings.begin()
                self._supervisor.tell("began")
                try:
                    self._play(order.segment)
                except Exception as error:
                    self.on_stop(FinishReason.FAULT, explain(error))
                reason, message = self._ending or (FinishReason.COMPLETED, "")
                time_s = self._rings.recorded_s()
                end = End(segment=order.segment, time_s=time_s, reason=reason, message=message)
                self._rings.emit(end)
                self._rings.seal()
                self._order = None
                self._supervisor.tell("ended", end)

    def _listen(self, wait_s: float) -> None:
        self._supervisor.obey(self, wait_s)
        if self._supervisor.gone:
            self.on_stop(FinishReason.INTERRUPTED, "The program that ran the replay ended.")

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
                        self._supervisor.tell("event", event)
            self._clock.pace(self._block_s)
            self._listen(0)
            if self._ending:
                return

    def _write(self, ring: Ring, rows: Array) -> None:
        while len(rows) and not self._supervisor.gone:
            n = min(len(rows), ring.room)
            ring.write(rows[:n])
            if len(rows := rows[n:]):
                time.sleep(0.002)
                self._listen(0)


if __name__ == "__main__":
    serve(lambda supervisor: Playback(supervisor).run())
