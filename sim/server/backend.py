"""Starts and stops the emulated rig for an engine."""

import contextlib
import json
import os
import pickle
import secrets
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from rigctl.config.rig import Rig
from rigctl.core import logs
from rigctl.core.channels import spawn
from rigctl.devices.wire import Backend, Wire
from rigctl.errors import DeviceError

from ..client import Address, Remote
from ..faults import parse, sabotage
from ..settings.simulation import SimSettings

# Names a folder in which the emulated rig keeps its log, and where a later command can find it.
FOLDER_VARIABLE = "RIGCTL_SIM_DIR"
_CARD = "rig.json"


class Simulator(Backend):
    Config = SimSettings

    def __init__(
        self, rig: Rig, *, seed: int, stepped: bool, faults: list[str], join_any: bool = False
    ) -> None:
        self._order = {
            "rig": rig.model_dump(mode="json"),
            "stepped": stepped,
            "faults": parse(faults, rig),
        }
        kept = self.shared_as()
        self._folder = Path(kept or tempfile.mkdtemp(prefix="rigctl-sim-"))
        self._folder.mkdir(parents=True, exist_ok=True)
        self._address: Address | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._hold = self._join_survivor(join_any)
        if self._hold is None:
            self._key = secrets.token_bytes(16)
            self._process = spawn("rigctl.sim.server", logs.new_file("simulator"))
            assert self._process.stdin
            place = {"folder": str(self._folder), "temporary": not kept}
            pickle.dump(self._order | place | {"seed": seed, "key": self._key}, self._process.stdin)
            self._process.stdin.flush()

    def _join_survivor(self, join_any: bool) -> Remote | None:
        """The rig that a killed run left in this folder, with its outputs as they were."""
        try:
            card = json.loads((self._folder / _CARD).read_text())
            address = card["where"], bytes.fromhex(card["key"]), card["order"]["stepped"]
            remote = Remote(address)
        except (OSError, EOFError, ValueError):
            return None
        if join_any or json.loads(json.dumps(self._order)) == card["order"]:
            self._address = address
            return remote
        with contextlib.closing(remote), contextlib.suppress(DeviceError):
            remote("switch_off")
            while True:  # until it has let go of its files
                remote("idle")
                time.sleep(0.01)
        return None

    @staticmethod
    def sabotage(role: str, address: Address) -> None:
        sabotage(role, address)

    @staticmethod
    def twin(rig: Rig) -> dict[str, Any]:
        from ..twin import measured

        return measured(rig)

    def address(self) -> Address:
        if self._address is None:
            assert self._process
            assert self._process.stdout
            try:
                problem, where = pickle.load(self._process.stdout)
            except EOFError:
                problem = "it stopped as it started."
            if problem:
                raise DeviceError(f"This rig cannot be simulated: {problem}")
            self._address = where, self._key, bool(self._order["stepped"])
            card = {"where": where, "key": self._key.hex(), "order": self._order}
            (self._folder / _CARD).touch(0o600)
            (self._folder / _CARD).write_text(json.dumps(card))
        return self._address

    @staticmethod
    def shared_as() -> str | None:
        kept = os.environ.get(FOLDER_VARIABLE)
        return str(Path(kept).resolve()) if kept else None

    @staticmethod
    def wire(address: Address) -> Wire:
        from ..emulators.wire import SimWire

        return SimWire(address)

    def refill_standards(self) -> None:
        with contextlib.closing(Remote(self.address())) as remote:
            remote("refill_standards")

    def store_truth(self, path: Path, n_ticks: int) -> None:
        from .. import truth

        with contextlib.closing(Remote(self.address())) as remote:
            catalogue, first_tick = remote("truth")
        truth.store(self._folder, catalogue, first_tick, n_ticks, path)

    def close(self) -> None:
        if self._hold:
            self._hold.close()
        if self._process:
            try:
                self._process.communicate(b"!", timeout=5)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.communicate()
