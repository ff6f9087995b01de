"""Failures to rehearse, each from a time after the start of the first recording."""

import errno
import os
import threading
import time
from contextlib import suppress
from typing import Any

from rigctl.config.rig import Rig
from rigctl.errors import DeviceError, InputError, suggest

from .client import Address, Remote

FAULTS = {
    "unplugged-serial": "Every serial port vanishes.",
    "garbled-reply": "One serial reply is corrupted.",
    "garbled-replies": "Every serial reply is corrupted.",
    "daq-overflow": "The board's input FIFO overflows.",
    "daq-underflow": "The board's output FIFO runs dry.",
    "stalled-source": "The board delivers no more samples.",
    "stalled-camera": "The camera delivers no more frames.",
    "dropped-frames": "The next three frames are lost.",
    "dropped-spikes": "One message from Open Ephys is lost.",
    "stalled-spikes": "Open Ephys falls silent.",
    "stuck-valve": "The valve nearest the animal stays open, once it has opened.",
    "leak": "The odor lines reach half of their setpoints.",
    "leaky-vial": "An open vial loses 1.2% of the total flow to the room.",
    "weeping-vial": "Shut vials pass 4% of their line's flow.",
    "unbalanced": "The flow at the animal changes as the odor is switched on.",
    "sluggish-flow": "The odor lines' controllers take a second to follow.",
    "swapped-readbacks": "The first two flow controllers' readback wires are swapped.",
    "dirty-tubing": "Half of the odor sticks to the walls for 8 s.",
    "long-tubing": "Odor takes 0.6 s longer to arrive.",
    "pid-gain": "The PID's gain is turned up tenfold.",
    "pid-lamp": "The PID's sensitivity falls to a half.",
    "vial-strength": "The vials, but for the reference, give half their odor.",
    "reference-strength": "The reference vial gives half its odor.",
    "leaky-tubing": "Half of every odor is lost after the controllers, which notice nothing.",
    "empty-vial": "The vials give no odor.",
    "dead-sensor": "The electrodes and the sniff sensor read 0 V.",
    "damaged-cell": "The A neurons fire 25 Hz faster, with or without odor.",
    "dead-pid": "The PID reads 0 V.",
    "dead-loopback": "The final valve's loopback reads 0 V.",
    "slow-disk": "The disk stalls for 4 s.",
    "full-disk": "Every write fails.",
    "crashed-analysis": "The analysis process dies.",
    "frozen-analysis": "The analysis process freezes for 4 s.",
}
# The faults that take a size, as in pid-gain=0.5@12, and what it is by default.
SIZES = {"pid-gain": 10.0, "leak": 0.5, "leaky-vial": 0.012, "leaky-tubing": 0.5}
SIZES |= {"pid-lamp": 0.5, "vial-strength": 0.5, "reference-strength": 0.5}
STALL_S = 4
_IN_WORKER = {
    "writer": ("slow-disk", "full-disk"),
    "analyst": ("crashed-analysis", "frozen-analysis"),
}


def parse(texts: list[str], rig: Rig) -> dict[str, tuple[int, float]]:
    """The tick and the size of each NAME@SECONDS or NAME=SIZE@SECONDS."""
    serial = any(hasattr(part, "port") for part in (*rig.flow.values(), *rig.valves().values()))
    needs = dict.fromkeys(("unplugged-serial", "garbled-reply", "garbled-replies"), serial)
    needs |= dict.fromkeys(
        ("stalled-camera", "dropped-frames"), bool(rig.camera and rig.camera.shape_px)
    )
    needs |= dict.fromkeys(("stalled-spikes", "dropped-spikes"), bool(rig.spikes))
    needs["dead-loopback"] = bool(rig.final_valve)
    needs["swapped-readbacks"] = sum(flow.measured_by_daq for flow in rig.flow.values()) > 1
    ticks = {}
    for text in texts:
        fault, _, seconds = text.partition("@")
        name, has_size, size = fault.partition("=")
        if (name := name.strip().lower().replace("_", "-")) not in FAULTS:
            raise InputError(f'--fault: there is no fault "{name}". {suggest(name, FAULTS)}')
        if not needs.get(name, True):
            raise InputError(f'--fault: the rig has no device that "{name}" could strike.')
        if has_size and name not in SIZES:
            raise InputError(f'--fault: "{name}" has no size. These have: {", ".join(SIZES)}.')
        with suppress(ValueError):
            amount = float(size) if has_size else SIZES.get(name, 1.0)
            if 0 <= float(seconds) < 1e6 and 0 <= amount <= 1e3 and name not in ticks:
                ticks[name] = round(1000 * float(seconds)), amount
                continue
        raise InputError(f'--fault {text}: give each fault once, as in "{name}@12.5".')
    return ticks


class Faults:
    """`in` tells whether a fault has struck."""

    def __init__(self, faults: dict[str, tuple[int, float]]) -> None:
        self._delays = {name: delay for name, (delay, _) in faults.items()}
        self._sizes = {name: size for name, (_, size) in faults.items()}
        self._due: dict[str, int] = {}
        self._struck: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self._struck

    def size(self, name: str) -> float:
        return self._sizes[name]

    def factor(self, name: str) -> float:
        """Its size once it has struck, and 1 until then."""
        return self._sizes[name] if name in self._struck else 1.0

    def arm(self, tick: int) -> None:
        self._due |= {name: tick + delay for name, delay in self._delays.items()}
        self._delays = {}

    def next_tick(self, default: int) -> int:
        return min([default, *self._due.values()])

    def strike(self, tick: int) -> list[str]:
        names = [name for name, due in self._due.items() if due <= tick]
        for name in names:
            del self._due[name]
            self._struck.add(name)
        return names

    def take(self, name: str) -> bool:
        """For faults that happen once."""
        struck = name in self._struck
        self._struck.discard(name)
        return struck


def sabotage(role: str, address: Address) -> None:
    """In a worker: wait for the faults that strike the computer, and not the rig."""
    remote = Remote(address)

    def watch() -> None:
        with suppress(DeviceError):
            while True:
                for name in _IN_WORKER[role]:
                    if remote("take_fault", name):
                        _suffer(name)
                time.sleep(0.01)

    threading.Thread(target=watch, daemon=True).start()


def _suffer(name: str) -> None:
    from rigctl.storage import nodes

    if name == "crashed-analysis":
        os._exit(1)
    # Every process that stores anything passes through here, so this stalls or fails it.
    write_node, until = nodes.write_node, time.monotonic() + STALL_S

    def failing(path: Any, node: Any) -> None:
        if name == "full-disk":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        time.sleep(max(until - time.monotonic(), 0))
        write_node(path, node)

    nodes.write_node = failing
