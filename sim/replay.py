"""Plays a stored session into the engine, with the trials and gates that it recorded."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rigctl.devices.interfaces import Player
from rigctl.model.events import End, Log, encode
from rigctl.model.streams import EVENTS, EXPOSURES, FRAMES, Stream
from rigctl.storage.array import ReadAhead
from rigctl.storage.session import Session

_UNTIMED_HZ = 100


class SessionPlayer(Player):
    def __init__(self, session: Path) -> None:
        self._segments = Session(session).segments

    def streams(self, segment: int) -> list[Stream]:
        return [array.stream for array in self._segments[segment].arrays.values()]

    def play(self, segment: int, block_s: float) -> Iterator[dict[str, NDArray[Any]]]:
        source = self._segments[segment]
        # Sparse streams first: a sample at time t then vouches for all spikes before t.
        arrays = sorted(source.arrays.values(), key=lambda array: bool(array.stream.rate_hz))
        readers = {a.stream.name: ReadAhead(a) for a in arrays if a.stream.name != EVENTS}
        times = {
            a.stream.name: a.read(column=0 if a.stream.row_shape else None)
            for a in arrays
            if a.stream.unit == "s" and not a.stream.rate_hz
        }
        duration_s = source.duration_s
        if FRAMES in readers:
            times[FRAMES] = times[EXPOSURES]
            if not len(times[FRAMES]):  # spread out, so that no block holds a whole movie
                times[FRAMES] = np.arange(len(readers[FRAMES])) / _UNTIMED_HZ
                duration_s = max(duration_s, len(readers[FRAMES]) / _UNTIMED_HZ)
        recorded = Log()  # without the user's exclusions, which a replay takes over as edits
        recorded.feed(source.arrays[EVENTS].read())
        events = [event for event in recorded.events if not isinstance(event, End)]
        known_s = np.maximum.accumulate([event.time_s for event in events] or [0.0])
        sent = dict.fromkeys([*readers, EVENTS], 0)

        n_blocks = max(1, int(np.ceil(duration_s / block_s)))
        for k in range(1, n_blocks + 1):
            now_s, block = k * block_s, {}
            for name, reader in readers.items():
                if k == n_blocks:
                    due = len(reader)
                elif name in times:
                    due = int(np.searchsorted(times[name], now_s))
                else:
                    due = max(reader.stream.index_at(now_s), 0)
                block[name] = reader.read(sent[name], due)
                sent[name] += len(block[name])
            due = len(events) if k == n_blocks else int(np.searchsorted(known_s, now_s))
            if lines := [encode(event) for event in events[sent[EVENTS] : due]]:
                block[EVENTS], sent[EVENTS] = np.concatenate(lines), due
            yield block
