"""The emulated rig, in a process of its own. Like hardware, it outlives its clients."""

import itertools
import pickle
import shutil
import sys
import threading
import time
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rigctl.config.rig import Rig
from rigctl.errors import explain

from .alicat import AlicatBus
from .board import Board
from .outputs import Outputs
from .settings import SimSettings
from .tasks import BoardError
from .truth import Catalogue
from .world import World

_LONGEST_STEP_TICKS = 200


class EmulatedRig:
    """Clients call its public methods, and those of its board, by name."""

    def __init__(self, rig: Rig, seed: int, stepped: bool, folder: Path) -> None:
        settings = SimSettings.model_validate(rig.simulation)
        self._stepped = stepped
        self._world = World(rig, settings, seed, folder)
        self._outputs = Outputs(folder / "outputs.jsonl")
        file = rig.model_dump()
        usb = settings.board.startswith("USB")
        self._board = Board(self._world, self._outputs, file["daq"].get("device", ""), usb, seed)
        ports = {flow["port"] for flow in file["flow"].values() if flow["driver"] == "alicat"}
        self._buses = {port: AlicatBus(self._world, self._outputs, port) for port in ports}
        self._port_owners: dict[str, int] = {}
        self._lock = threading.Lock()
        self._recording_from = 0
        self._born = time.monotonic()

    def call(self, client: int, name: str, *args: Any) -> Any:
        if name in ("read", "frames"):  # these wait or render, and so manage the lock themselves
            return getattr(self, name)(*args)
        with self._lock:
            self._catch_up()
            if name in ("create_task", "open_port", "close_port", "client_left"):
                args = (client, *args)
            return getattr(self if hasattr(self, name) else self._board, name)(*args)

    def device_names(self) -> str:
        return self._board.device

    def read(self, handle: int, n: int, timeout_s: float) -> NDArray[np.int16]:
        per_tick, deadline = self._world.per_tick, None
        while True:
            with self._lock:
                self._catch_up()
                if (missing := n - self._board.available(handle)) <= 0:
                    return self._board.take(handle, n)
                deadline = deadline or self._world.tick + timeout_s * 1000
                if self._world.tick >= deadline:
                    raise BoardError(-200284, "Some or all of the samples have not been acquired.")
                due = self._world.tick - (-missing // per_tick)
                if self._stepped:
                    self._run_to(due)
                    continue
            time.sleep(max(self._born + due / 1000 - time.monotonic(), 0))

    def frames(self) -> NDArray[np.uint16]:
        microscope = self._world.microscope
        assert microscope
        with self._lock:
            taken = [microscope.taken.popleft() for _ in range(len(microscope.taken))]
        return microscope.render(taken)

    def open_port(self, client: int, port: str) -> bool:
        return port in self._buses and self._port_owners.setdefault(port, client) == client

    def close_port(self, client: int, port: str) -> None:
        if self._port_owners.get(port) == client:
            del self._port_owners[port]

    def exchange(self, port: str, data: bytes, baud: int) -> bytes:
        return self._buses[port].exchange(data, baud)

    def client_left(self, client: int) -> None:
        self._board.client_left(client)
        for port in list(self._port_owners):
            self.close_port(client, port)

    def recording_began(self, tick: int) -> None:
        self._recording_from = self._board.clock_started + tick
        self._outputs.note("recording", "began", self._recording_from)

    def truth(self) -> tuple[Catalogue, int]:
        return self._world.truth.flush(), self._recording_from

    def idle(self) -> None:
        """Only lets time catch up."""

    def _catch_up(self) -> None:
        if not self._stepped:
            self._run_to(int((time.monotonic() - self._born) * 1000))

    def _run_to(self, tick: int) -> None:
        while self._world.tick < tick:
            self._board.advance(min(tick - self._world.tick, _LONGEST_STEP_TICKS))


def _serve(rig: EmulatedRig, connection: Connection, client: int, clients: set[int]) -> None:
    try:
        while True:
            request = connection.recv()
            try:
                connection.send((None, rig.call(client, *request)))
            except BoardError as error:
                connection.send((error.args, None))
    except (EOFError, OSError):
        pass
    finally:
        connection.close()
        rig.call(client, "client_left")
        clients.discard(client)


def _accept(listener: Listener, rig: EmulatedRig, clients: set[int]) -> None:
    for client in itertools.count():
        try:
            connection = listener.accept()
        except (EOFError, ConnectionError):  # it was killed as it connected
            continue
        except OSError:  # the listener has closed
            return
        clients.add(client)
        threading.Thread(
            target=_serve, args=(rig, connection, client, clients), daemon=True
        ).start()


def main() -> None:
    sys.setswitchinterval(0.0005)
    order = pickle.load(sys.stdin.buffer)
    folder = Path(order["folder"])
    try:
        rig = EmulatedRig(Rig.model_validate(order["rig"]), order["seed"], order["stepped"], folder)
    except Exception as error:
        pickle.dump((explain(error), None), sys.stdout.buffer)
        return
    listener = Listener(authkey=order["key"], backlog=16)
    clients: set[int] = set()
    threading.Thread(target=_accept, args=(listener, rig, clients), daemon=True).start()
    owner = threading.Thread(target=sys.stdin.buffer.read, daemon=True)
    owner.start()
    pickle.dump((None, listener.address), sys.stdout.buffer)
    sys.stdout.flush()
    while owner.is_alive() or clients:
        rig.call(-1, "idle")
        owner.join(0.05) if owner.is_alive() else time.sleep(0.05)
    listener.close()
    if order["temporary"]:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
