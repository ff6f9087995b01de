"""The emulated rig, in a process of its own. Like hardware, it outlives its clients."""

import itertools
import os
import pickle
import re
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
from rigctl.core import termination
from rigctl.core.channels import start_worker_log
from rigctl.core.logs import explain_and_log

from ..emulators import ports
from ..emulators.board import EmulatedBoard
from ..emulators.outputs import Outputs
from ..faults import Faults
from ..settings.boards import MODELS
from ..tasks import BoardError
from ..truth import Catalogue
from ..twin import settings_for
from ..world import World

_LONGEST_STEP_TICKS = 200
_LINGER_S = 10


class EmulatedRig:
    """Clients call its public methods, and those of its board, by name."""

    def __init__(
        self, rig: Rig, seed: int, stepped: bool, folder: Path, faults: dict[str, tuple[int, float]]
    ) -> None:
        settings = settings_for(rig)
        self._stepped = stepped
        self._faults = Faults(faults)
        self._world = World(rig, settings, seed, folder, self._faults)
        self._outputs = Outputs(folder / "outputs.jsonl")
        daq = self._world.file["daq"]
        named = (
            product for product in MODELS if product.upper() == (daq.get("model") or "").upper()
        )
        product = settings.board or next(named, "PCIe-6363")
        self._board = EmulatedBoard(
            self._world, self._outputs, daq.get("device", ""), product, seed
        )
        buses = ports.build(self._world, self._outputs, stepped)
        # A rig file that gives an adapter's serial number finds it on some port or other.
        self._numbers = {
            name if re.fullmatch(r"COM\d+|/.*", name, re.I) else f"COM{90 + k}": name
            for k, name in enumerate(buses)
        }
        self._buses = {port: buses[name] for port, name in self._numbers.items()}
        self._port_owners: dict[str, int] = {}
        self._lock = threading.Lock()
        self._recording_from = self._frames_to_drop = 0
        self.switched_off = False
        self._born = time.monotonic()

    def call(self, client: int, name: str, *args: Any) -> Any:
        if name in ("read", "frames"):  # these wait or render, and so manage the lock themselves
            return getattr(self, name)(*args)
        with self._lock:
            self._catch_up()
            if name in ("create_task", "create_watchdog", "open_port", "close_port", "client_left"):
                args = (client, *args)
            return getattr(self if hasattr(self, name) else self._board, name)(*args)

    def device_names(self) -> str:
        return self._board.device

    def available(self, handle: int) -> int:
        if self._stepped and not self._board.available(handle):  # it waits for its trigger
            self._run_to(self._world.tick + 10)
        return self._board.available(handle)

    def list_ports(self) -> dict[str, str | None]:
        if "unplugged-serial" in self._faults:
            return {}
        return {port: None if name == port else name for port, name in self._numbers.items()}

    def published(self) -> list[list[bytes]]:
        return self._world.open_ephys.publish() if self._world.open_ephys else []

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
            if self._faults.take("dropped-frames"):
                self._frames_to_drop = 3
        dropped = len(taken) if "stalled-camera" in self._faults else self._frames_to_drop
        self._frames_to_drop = max(self._frames_to_drop - len(taken), 0)
        return microscope.render(taken[dropped:])

    def loops_frames(self) -> bool:
        return self._world.settings.looped_frames

    def count_frames(self) -> int:
        """Takes them without rendering."""
        assert self._world.microscope
        n = len(self._world.microscope.taken)
        self._world.microscope.taken.clear()
        return n

    def open_port(self, client: int, port: str) -> str | None:
        """Why it cannot be opened, if so."""
        if port not in self._buses:
            return f"the emulated rig has no device on {port}."
        if self._port_owners.setdefault(port, client) != client:
            return f"cannot open {port}. Is another program using it?"
        return None

    def close_port(self, client: int, port: str) -> None:
        if self._port_owners.get(port) == client:
            del self._port_owners[port]

    def exchange(self, port: str, data: bytes, baud: int) -> bytes | None:
        if "unplugged-serial" in self._faults:
            return None
        reply = self._buses[port].exchange(data) if baud == self._buses[port].baud else b""
        if "garbled-replies" in self._faults or (reply and self._faults.take("garbled-reply")):
            return bytes(byte | 0x80 if k % 7 == 3 else byte for k, byte in enumerate(reply))
        return reply

    def refill_standards(self) -> None:
        self._world.airflow.refill_standards()

    def take_fault(self, name: str) -> bool:
        return self._faults.take(name)

    def switch_off(self) -> None:
        self.switched_off = True

    def client_left(self, client: int) -> None:
        self._board.client_left(client)
        for port in list(self._port_owners):
            self.close_port(client, port)

    def recording_began(self, tick: int) -> None:
        self._recording_from = self._board.clock_started + tick
        self._outputs.note("recording", "began", self._recording_from)
        self._faults.arm(self._recording_from)

    def state(self) -> dict[str, dict[str, float]]:
        """For tests."""
        return {"flows": self._world.airflow.flows_sccm, "outputs": self._outputs.held}

    def truth(self) -> tuple[Catalogue, int]:
        return self._world.truth.flush(), self._recording_from

    def idle(self) -> None:
        """Only lets time catch up."""

    def _catch_up(self) -> None:
        if not self._stepped:
            self._run_to(int((time.monotonic() - self._born) * 1000))

    def _run_to(self, tick: int) -> None:
        while self._world.tick < tick:
            now = self._world.tick
            for fault in self._faults.strike(now):
                self._outputs.note("fault", fault, now)
                self._board.suffer(fault)
            until = self._faults.next_tick(min(tick, now + _LONGEST_STEP_TICKS))
            self._board.advance(max(self._board.next_tick(until) - now, 1))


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
    termination.on_signals(lambda number: None)  # hardware outlives a logout
    start_worker_log()
    order = pickle.load(sys.stdin.buffer)
    folder = Path(order["folder"])
    try:
        rig = EmulatedRig(
            Rig.model_validate(order["rig"]),
            order["seed"],
            order["stepped"],
            folder,
            order["faults"],
        )
    except Exception as error:
        pickle.dump((explain_and_log(error), None), sys.stdout.buffer)
        return
    listener = Listener(authkey=order["key"], backlog=16)
    clients: set[int] = set()
    threading.Thread(target=_accept, args=(listener, rig, clients), daemon=True).start()
    farewell: list[bytes] = []
    owner = threading.Thread(target=lambda: farewell.append(os.read(0, 1)), daemon=True)
    owner.start()
    pickle.dump((None, listener.address), sys.stdout.buffer)
    sys.stdout.flush()
    used_at = time.monotonic()
    while not rig.switched_off:
        rig.call(-1, "idle")
        if owner.is_alive():
            owner.join(0.05)
            used_at = time.monotonic()
            continue
        used_at = time.monotonic() if clients else used_at
        # With its log kept, it waits after a kill for whoever comes to make it safe.
        linger_s = 0 if order["temporary"] or any(farewell) else _LINGER_S
        if not clients and time.monotonic() - used_at >= linger_s:
            break
        time.sleep(0.01)
    listener.close()
    if order["temporary"]:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
