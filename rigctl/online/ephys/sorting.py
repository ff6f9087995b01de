"""One electrode's units, sorted as the voltage arrives, with the user's corrections."""

import numpy as np

from rigctl.analysis.spikes import UNITS, Sorter
from rigctl.core.arrays import Array
from rigctl.model.edits import Edit
from rigctl.model.settings.neurons import SpikeSettings
from rigctl.model.streams import timestamps
from rigctl.model.units import LABELS, SAME_SPIKE_S, units_of
from rigctl.online.segment_reader import Signal, Times
from rigctl.storage.array import StoredArray
from rigctl.storage.derived import DerivedWriter

_WARM_UP_S, _STEP_S = 2, 0.5


class Sorting:
    def __init__(
        self,
        signal: Signal,
        number: int,
        settings: SpikeSettings,
        edits: list[Edit],
        writer: DerivedWriter,
    ) -> None:
        self._signal, self._writer, self._taken = signal, writer, 0
        options = settings.model_dump(exclude={"jump_factor"})
        self._sorter = Sorter(signal.rate_hz, _WARM_UP_S, **options)
        names = units_of(signal.channel.name)
        self.units = {name: Times() for name in names}
        self._streams = dict(zip(names, units_of(f"spikes_{number}"), strict=True))
        self._corrections = [
            (edit.details, edit.values[edit.values[:, 0] == signal.reader.segment, 1])
            for edit in edits
            if edit.kind == LABELS and edit.values is not None
        ]
        self._until_s, self._late = -np.inf, dict.fromkeys(names, np.empty(0))

    def advance(self) -> bool:
        signal, stream = self._signal, self._signal.stream
        stop = min(self._taken + round(_STEP_S * signal.rate_hz), len(signal))
        last = signal.reader.ended and stop == len(signal)
        if self._until_s == np.inf or (stop == self._taken and not last):
            return False
        found = self._sorter.push(signal.read(self._taken, stop), last=last)
        since_s, self._taken = self._until_s, stop
        self._until_s = np.inf if last else stream.start_s + self._sorter.until_s
        for label, name in zip(UNITS, self.units, strict=True):
            new = np.append(self._late[name], stream.start_s + found.times_s[found.labels == label])
            # Held back until all before them are known, since a correction may add to those.
            new, self._late[name] = new[new < self._until_s], new[new >= self._until_s]
            self._keep(name, self._corrected(name, new, since_s))
        return True

    def adopt(self, earlier: dict[str, StoredArray]) -> None:
        """Take all the spikes from the derived streams of an earlier analysis, and sort none."""
        self._until_s = np.inf
        for name, stream in self._streams.items():
            times = earlier[stream].read() if stream in earlier else np.empty(0)
            self._keep(name, self._corrected(name, times, -np.inf))

    def so_far(self, unit: str) -> Times | None:
        """The unit's spikes up to the latest sample, of which the last ones are provisional."""
        stream = self._signal.stream
        if self._taken < len(self._signal) or self._until_s == np.inf:
            return None  # the final ones are about to come
        found, label = self._sorter.peek(), UNITS[list(self.units).index(unit)]
        times = Times()
        times.extend(self.units[unit].between(-np.inf, np.inf))
        times.extend(self._late[unit])
        times.extend(stream.start_s + found.times_s[found.labels == label])
        times.until_s = stream.time_of(self._taken)
        return times

    def _keep(self, unit: str, times: Array) -> None:
        self.units[unit].extend(times)
        self.units[unit].until_s = self._until_s
        if len(times) or unit == self._signal.channel.name:
            stream = timestamps(self._streams[unit], unit)
            self._writer.append(self._signal.reader.segment, stream, times)

    def _corrected(self, unit: str, times: Array, since_s: float) -> Array:
        for details, named in self._corrections:
            if unit in (details["from"], details["to"]):
                first, last = np.searchsorted(named, [times - SAME_SPIKE_S, times + SAME_SPIKE_S])
                times = times[first == last]
            if unit == details["to"]:
                added = named[slice(*np.searchsorted(named, [since_s, self._until_s]))]
                times = np.union1d(times, added)
        return times
