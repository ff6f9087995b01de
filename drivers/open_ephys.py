"""Spikes and sync pulses from the Open Ephys GUI's ZMQ Interface plug-in."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from rigctl.config.parts import SpikesConfig
from rigctl.devices.interfaces import SpikeBatch, SpikeSource
from rigctl.errors import DeviceError
from rigctl.model.base import Settings

_ENOUGH_TO_TELL = 100


class UnitConfig(Settings):
    electrode: str = Field(description="Its name in the Spike Detector.")
    sorted_id: int | None = Field(None, description="Default: every spike of that electrode.")


class OpenEphysConfig(SpikesConfig):
    host: str = Field("127.0.0.1", description="The computer that runs Open Ephys.")
    data_port: int = Field(5556, ge=1, le=65535, description="As set in the ZMQ Interface.")
    sync_input: int = Field(1, ge=1, le=256, description="The TTL line that `sync` is wired to.")
    units: dict[str, UnitConfig] = Field(min_length=1)


@dataclass(frozen=True)
class Message:
    number: int
    spike: tuple[str, int, int] | None = None  # electrode, sorted id, sample
    edge: tuple[int, bool, int] | None = None  # line from 1, level, sample


def parse_message(parts: list[bytes]) -> Message | None:
    """None for one that cannot be read, which then counts as lost."""
    try:
        header = json.loads(parts[1])
        number = _whole(header["message_num"])
        if header["type"] == "spike":
            spike = header["spike"]
            unit = str(spike["electrode"]), _whole(spike["sorted_id"])
            return Message(number, spike=(*unit, _whole(spike["sample_num"])))
        if header["type"] == "event" and len(parts) > 2 and len(parts[2]) == 10:
            edge = parts[2][0] + 1, bool(parts[2][1]), _whole(header["content"]["sample_num"])
            return Message(number, edge=edge)
    except (ValueError, KeyError, IndexError, TypeError):
        return None
    return Message(number)


def _whole(value: Any) -> int:
    if not isinstance(value, int):
        raise TypeError
    return value


class OpenEphys(SpikeSource[OpenEphysConfig]):
    Config = OpenEphysConfig

    def connect(self) -> None:
        self._socket = self.wire.subscribe(self.config.host, self.config.data_port)
        self._expected: int | None = None
        self._heard: Counter[tuple[str, int]] = Counter()
        self._silent = set(self.config.units)

    def poll(self) -> SpikeBatch:
        batch = SpikeBatch()
        for message in filter(None, map(parse_message, self._socket.receive())):
            if self._expected is not None and message.number != self._expected:
                if message.number == self._expected - 1:
                    continue
                if message.number < self._expected:
                    raise DeviceError("Open Ephys restarted its acquisition, and so its clock.")
                batch.lost = True
            self._expected = message.number + 1
            if message.spike:
                electrode, sorted_id, sample = message.spike
                self._heard[electrode, sorted_id] += 1
                batch.spikes += [
                    (name, sample)
                    for name, unit in self.config.units.items()
                    if unit.electrode == electrode and unit.sorted_id in (None, sorted_id)
                ]
            elif message.edge and message.edge[:2] == (self.config.sync_input, True):
                batch.pulses.append(message.edge[2])
        self._silent -= {name for name, _ in batch.spikes}
        if self._silent and self._heard.total() >= _ENOUGH_TO_TELL:
            heard = ", ".join(
                f'"{name}" unit {unit}' for (name, unit), _ in self._heard.most_common(8)
            )
            batch.notices.append(
                f"spikes.units: no spike so far is from {', '.join(sorted(self._silent))}. Check "
                f"its electrode and sorted_id; Open Ephys sends {heard}."
            )
            self._silent = set()
        return batch

    def close(self) -> None:
        self._socket.close()
