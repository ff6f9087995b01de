"""Brings spikes from another acquisition system onto the DAQ clock."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rigctl.analysis.sync import ClockMap
from rigctl.core.arrays import Array
from rigctl.devices.hardware import blame
from rigctl.devices.interfaces import SpikeSource
from rigctl.errors import DeviceError
from rigctl.model.base import ticks
from rigctl.model.streams import SPIKE_LAG_S

_SILENT_TICKS = 3000


@dataclass
class Arrivals:
    """What has come from the spike source. Times are in ticks."""

    spikes: list[Array] = field(default_factory=list)
    pulses: list[tuple[float, int]] = field(default_factory=list)
    """Each with its sample number on the other clock."""
    loss: tuple[float, float] | None = None
    notices: list[str] = field(default_factory=list)


class ForeignSpikes:
    """A spike is held until a later sync pulse has come, so that it lies between two of them."""

    def __init__(self, source: SpikeSource[Any], tick: int) -> None:
        self._source, self._clock = source, ClockMap()
        self._held: dict[str, list[int]] = {name: [] for name in source.config.units}
        self.complete_until = float(tick)
        """No spike before this tick is still to come."""
        self._heard_at = tick
        self._lost = False

    @property
    def locked(self) -> bool:
        return self._clock.locked

    def take(self, now: int, sent: list[int], *, last: bool = False) -> Arrivals:
        """`sent` holds the ticks of new sync pulses. With `last`, nothing is held back."""
        for tick in sent:
            self._clock.sent(tick)
        with blame("spikes"):
            batch, was_locked = self._source.poll(), self.locked
        for name, sample in batch.spikes:
            self._held[name].append(sample)
        self._lost |= batch.lost and was_locked
        found = [(self._clock.seen(sample), sample) for sample in batch.pulses]
        new = Arrivals(pulses=[(tick, sample) for tick, sample in found if tick is not None])
        new.notices = batch.notices
        if not (new.pulses or (last and was_locked)):
            if now - self._heard_at > _SILENT_TICKS * (1 if was_locked else 2):
                raise DeviceError(
                    "spikes: no sync pulse comes back. Check that the other system is acquiring, "
                    "its address, and the wire from spikes.sync to its input."
                )
            return new
        since, self._heard_at = self.complete_until, now
        self.complete_until = max(since, now if last else new.pulses[-1][0] - ticks(SPIKE_LAG_S))
        for name, held in self._held.items():
            samples = np.sort(held)
            times = self._clock.ours(samples)
            due, stale = times < self.complete_until, times < since - 1
            self._lost |= was_locked and bool(stale.any())
            new.spikes.append(times[due & ~stale])
            self._held[name] = samples[~due].tolist()
        new.loss, self._lost = (since, float(now)) if self._lost else None, False
        return new
