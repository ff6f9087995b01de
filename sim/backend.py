"""Starts and stops the emulated rig for an engine."""

import contextlib
import os
import pickle
import secrets
import subprocess
import tempfile
from pathlib import Path

from rigctl.config.rig import Rig
from rigctl.devices.wire import Backend, Wire
from rigctl.engine.link import spawn
from rigctl.errors import DeviceError

from .client import Address, Remote
from .settings import SimSettings

# Names a folder in which to keep the emulated rig's log of its outputs.
FOLDER_VARIABLE = "RIGCTL_SIM_DIR"


class Simulator(Backend):
    Config = SimSettings

    def __init__(self, rig: Rig, *, seed: int, stepped: bool, faults: list[str]) -> None:
        kept = os.environ.get(FOLDER_VARIABLE)
        self._folder = Path(kept or tempfile.mkdtemp(prefix="rigctl-sim-")).resolve()
        self._folder.mkdir(parents=True, exist_ok=True)
        self._key, self._stepped = secrets.token_bytes(16), stepped
        self._address: Address | None = None
        self._process = spawn(f"{__package__}.server")
        order = {"rig": rig.model_dump(), "seed": seed, "stepped": stepped, "key": self._key}
        assert self._process.stdin
        pickle.dump(
            order | {"folder": str(self._folder), "temporary": not kept}, self._process.stdin
        )
        self._process.stdin.flush()

    def address(self) -> Address:
        if self._address is None:
            assert self._process.stdout
            try:
                problem, where = pickle.load(self._process.stdout)
            except EOFError:
                problem = "it stopped as it started."
            if problem:
                raise DeviceError(f"This rig cannot be simulated: {problem}")
            self._address = where, self._key, self._stepped
        return self._address

    @staticmethod
    def shared_as() -> str | None:
        kept = os.environ.get(FOLDER_VARIABLE)
        return str(Path(kept).resolve()) if kept else None

    @staticmethod
    def wire(address: Address) -> Wire:
        from .wire import SimWire

        return SimWire(address)

    def store_truth(self, path: Path, n_ticks: int) -> None:
        from . import truth

        with contextlib.closing(Remote(self.address())) as remote:
            catalogue, first_tick = remote("truth")
        truth.store(self._folder, catalogue, first_tick, n_ticks, path)

    def close(self) -> None:
        try:
            self._process.communicate(timeout=5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.communicate()
