"""Descriptions of the arrays that a recording streams."""

from typing import Any, Literal

import numpy as np

from rigctl.core.arrays import Array

from .base import Settings

Kind = Literal[
    "stimulus", "electrode", "sniff", "valve", "exposure", "flow", "command", "trace", "response",
    "spikes", "other",
]  # fmt: skip

ANALOG, CONTROL, FRAMES, EXPOSURES, EVENTS = "analog", "control", "frames", "exposures", "events"
SYNC = "sync"
# Another system's spikes are complete up to this long before its latest sync pulse.
SPIKE_LAG_S = 0.1


class Channel(Settings):
    """One column of a stream."""

    name: str
    kind: Kind
    unit: str
    scaling: tuple[float, ...] = (0.0, 1.0)
    """A polynomial from stored values to `unit`, constant term first."""
    limits: tuple[float, float] | None = None
    """The converter's range, in `unit`."""
    details: dict[str, Any] = {}  # noqa: RUF012

    def in_unit(self, stored: Array) -> Array:
        values = np.full(stored.shape, self.scaling[-1])
        for coefficient in self.scaling[-2::-1]:
            values *= stored
            values += coefficient
        return values


class Stream(Settings):
    """Rows at `rate_hz` from `start_s` or, without a rate, rows as they come."""

    name: str
    dtype: str
    row_shape: tuple[int, ...] = ()
    dimensions: tuple[str, ...]
    rate_hz: float | None = None
    start_s: float = 0.0
    frame_rate_hz: float | None = None
    """The nominal rate within a burst of frames."""
    unit: str | None = None
    channels: tuple[Channel, ...] = ()

    @property
    def row_bytes(self) -> int:
        return int(np.prod(self.row_shape)) * np.dtype(self.dtype).itemsize

    def index_at(self, time_s: float) -> int:
        assert self.rate_hz
        return round((time_s - self.start_s) * self.rate_hz)

    def time_of(self, index: int) -> float:
        assert self.rate_hz
        return self.start_s + index / self.rate_hz


def sampled(
    name: str, dtype: str, rate_hz: float, channels: list[Channel], start_s: float = 0.0
) -> Stream:
    return Stream(
        name=name,
        dtype=dtype,
        row_shape=(len(channels),),
        dimensions=("time", "channel"),
        rate_hz=rate_hz,
        start_s=start_s,
        channels=tuple(channels),
    )


def timestamps(name: str, unit_name: str | None = None) -> Stream:
    """Times in seconds; with `unit_name`, those of that unit's spikes."""
    channels = (Channel(name=unit_name, kind="spikes", unit="s"),) if unit_name else ()
    return Stream(name=name, dtype="float64", dimensions=("event",), unit="s", channels=channels)


def event_log() -> Stream:
    return Stream(name=EVENTS, dtype="uint8", dimensions=("byte",), unit="UTF-8 JSON lines")


def duration_of(lengths: list[tuple[Stream, int]]) -> float | None:
    """The duration of streams that may differ in length, after an import or a kill."""
    ends = {stream.name: stream.time_of(n) for stream, n in lengths if stream.rate_hz}
    return (min if ANALOG in ends else max)(ends.values(), default=None)
