"""Open Ephys as its ZMQ Interface shows it: blocks of messages, late, and on its own clock."""

import json
import struct
from collections import deque
from typing import Any

import numpy as np

from .animals.fly import Neuron
from .dynamics import Floats
from .faults import Faults

_RATE_HZ = 30000
_HEAD_START_S = 12.345  # it was acquiring before the rig
_BLOCK_TICKS = 20
_QUEUE_MESSAGES = 10_000


class OpenEphys:
    def __init__(self, config: dict[str, Any], drift_ppm: float, seed: int, faults: Faults) -> None:
        self._config, self._faults = config, faults
        self._samples_per_tick = _RATE_HZ * (1 + drift_ppm * 1e-6) / 1000
        self._neurons = {name: Neuron(seed, name) for name in config["units"]}
        self._ready: deque[tuple[float, list[bytes]]] = deque(maxlen=_QUEUE_MESSAGES)
        self._number = self._tick = 0
        self._level = 0.0

    def advance(self, ppm: Floats, sync: Floats) -> dict[str, tuple[Floats, Floats]]:
        """Each unit's true rate, and its spikes in ticks."""
        fired = {name: neuron.advance(ppm) for name, neuron in self._neurons.items()}
        edges = np.flatnonzero(np.diff(sync, prepend=self._level))
        events: list[tuple[float, str, Any]] = [
            (self._tick + int(k), "event", sync[k]) for k in edges
        ]
        events += [(tick, "spike", name) for name, (_, ticks) in fired.items() for tick in ticks]
        first = -(-self._tick // _BLOCK_TICKS) * _BLOCK_TICKS
        events += [
            (tick, "data", None) for tick in range(first, self._tick + len(ppm), _BLOCK_TICKS)
        ]
        for tick, kind, what in sorted(events, key=lambda event: event[0]):
            self._number += 1
            if not (kind == "spike" and self._faults.take("dropped-spikes")):
                due = (tick // _BLOCK_TICKS + 2) * _BLOCK_TICKS
                self._ready.append((due, self._message(tick, kind, what)))
        self._tick, self._level = self._tick + len(ppm), float(sync[-1])
        return fired

    def publish(self) -> list[list[bytes]]:
        out = []
        while self._ready and self._ready[0][0] <= self._tick:
            out.append(self._ready.popleft()[1])
        return [] if "stalled-spikes" in self._faults else out

    def _message(self, tick: float, kind: str, what: Any) -> list[bytes]:
        sample = int(np.ceil((tick + 1000 * _HEAD_START_S) * self._samples_per_tick))
        content: dict[str, Any] = {"stream": "example_data", "sample_num": sample}
        if kind == "data":
            content |= {"channel_num": 0, "channel_name": "CH1", "num_samples": 600}
            content["sample_rate"], payload = float(_RATE_HZ), bytes(2400)
        elif kind == "spike":
            unit = self._config["units"][what]
            content |= {"source_node": 101, "electrode": unit["electrode"], "num_channels": 1}
            content |= {"sorted_id": unit["sorted_id"] or 0, "num_samples": 40, "threshold": [-50]}
            payload = bytes(160)
        else:
            line = self._config["sync_input"] - 1
            content |= {"source_node": 100, "type": 3}
            payload = struct.pack("<BBQ", line, int(what), int(what) << line % 64)
        header = {"message_num": self._number, "type": kind, "data_size": len(payload)}
        header |= {"spike" if kind == "spike" else "content": content, "timestamp": int(tick)}
        return [b"DATA\0" if kind == "data" else b"EVENT\0", json.dumps(header).encode(), payload]
