"""The sampled signals of an NWB file: what was measured, commanded and requested."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from rigctl.core.arrays import Array
from rigctl.io.readers.formats.nwb import KIND
from rigctl.io.writers.tidy import ranges
from rigctl.model.base import TICK_HZ
from rigctl.model.corrections import is_calibrated
from rigctl.model.streams import Channel
from rigctl.storage.array import StoredArray
from rigctl.storage.segment import Segment

from .draft import NwbDraft

COUNTS = np.arange(-(2**15), 2**15)
_VOLTS = {"V": 1.0, "mV": 1e-3, "uV": 1e-6, "µV": 1e-6, "μV": 1e-6}
_DELIVERY = {
    "requested_odor": "What each trial asked for.",
    "delivered_odor": "The PID in each trial, less its zero and corrected for its lamp.",
}


def add(draft: NwbDraft) -> None:
    electrodes = _electrodes(draft)
    for segment in draft.session.segments:
        for array in segment.arrays.values():
            if array.stream.rate_hz and len(array):
                _add_stream(draft, segment, array, electrodes)
    _add_delivery(draft)


def is_curved(channel: Channel) -> bool:
    """Whether a channel's scaling is a polynomial, which NWB cannot apply to counts."""
    return any(channel.scaling[2:])


def _add_delivery(draft: NwbDraft) -> None:
    """What the trials asked for and what they got, joined into two series for each unit."""
    session = draft.session
    lengths: dict[str, dict[int, int]] = defaultdict(dict)
    for k in range(len(session.trials)):
        if (delivery := session.delivery(k)) and len(delivery.requested):
            lengths[delivery.unit][k] = len(delivery.requested)

    def rows(trials: dict[int, int], targets: list[Any]) -> Iterator[list[tuple[Any, Array]]]:
        for k, n in trials.items():
            delivery, trial = session.delivery(k), session.trials[k]
            assert delivery
            times_s = draft.starts_s[trial.segment] + trial.start_s + np.arange(n) / TICK_HZ
            yield list(zip(targets, (times_s, delivery.requested, delivery.delivered), strict=True))

    for unit, trials in lengths.items():
        targets = [draft.empty((sum(trials.values()),), dtype) for dtype in ("f8", "f4", "f4")]
        clock = targets[0]
        for (name, description), data in zip(_DELIVERY.items(), targets[1:], strict=True):
            name = draft.name(name + (f"_{unit}" if len(lengths) > 1 else ""))
            about = {"name": name, "description": description, "unit": unit}
            clock = draft.pynwb.TimeSeries(data=data, timestamps=clock, **about)
            draft.file.add_stimulus(clock)
        draft.later(partial(rows, trials, targets))


def _electrodes(draft: NwbDraft) -> list[str]:
    channels = draft.session.channels.items()
    names = [name for name, c in channels if c.kind == "electrode" and c.unit in _VOLTS]
    if names:
        device = draft.file.create_device(name="amplifier", description="See data_collection.")
        place = draft.session.subject.cell or "unknown"
        group = draft.file.create_electrode_group("electrodes", "The rig's.", place, device)
        for _ in names:
            draft.file.add_electrode(group=group, location=place)
    return names


def _add_stream(
    draft: NwbDraft, segment: Segment, array: StoredArray, electrodes: list[str]
) -> None:
    stream = array.stream
    suffix = f"_segment_{segment.index}" if len(draft.session.segments) > 1 else ""
    together = stream.channels[0].kind == "trace"  # hundreds of ROIs make one series
    times = {
        "rate": stream.rate_hz,
        "starting_time": draft.starts_s[segment.index] + stream.start_s,
    }
    targets, paths = [], []
    for channel in stream.channels[:1] if together else stream.channels:
        own = stream.name if together else channel.name
        name = draft.name(own + ("_uncorrected" if is_calibrated(channel) else "") + suffix)
        offset, gain = (0.0, 1.0) if is_curved(channel) else channel.scaling[:2]
        shape = (len(array), *stream.row_shape) if together else (len(array),)
        targets.append(draft.empty(shape, "float64" if is_curved(channel) else stream.dtype))
        what = ", ".join(c.name for c in stream.channels) if together else channel.name
        about = {"name": name, "data": targets[-1], "comments": KIND + channel.kind, **times}
        about["description"] = f"{what}, as recorded."
        if is_calibrated(channel):
            corrected = draft.empty(shape, "float64")
            draft.later(partial(_corrected, segment, array, channel.name, corrected))
            own_parts = {
                "name": draft.name(own + suffix),
                "data": corrected,
                "description": f"{what}, less its zero and corrected for its lamp and odor.",
            }
            draft.file.add_acquisition(
                draft.pynwb.TimeSeries(unit=channel.unit, **about | own_parts)
            )
            about["comments"] = "For `rigctl import --nwb`."
        if channel.name in electrodes:
            volts = _VOLTS[channel.unit]
            region = draft.file.create_electrode_table_region([electrodes.index(own)], own)
            series = draft.pynwb.ecephys.ElectricalSeries(
                electrodes=region, conversion=gain * volts, offset=offset * volts, **about
            )
        else:
            series = draft.pynwb.TimeSeries(
                unit=channel.unit, conversion=gain, offset=offset, **about
            )
        commanded = channel.kind == "command"
        (draft.file.add_stimulus if commanded else draft.file.add_acquisition)(series)
        paths.append(f"{'stimulus/presentation' if commanded else 'acquisition'}/{name}/data")
    draft.house(array, {"columns": paths})
    draft.later(partial(_columns, array, targets, together))


def _corrected(
    segment: Segment, array: StoredArray, name: str, target: Any
) -> Iterator[list[tuple[Any, Array]]]:
    for rows in ranges(array):
        yield [(target, segment.signal(name, *map(array.stream.time_of, rows)))]


def _columns(
    array: StoredArray, targets: list[Any], together: bool
) -> Iterator[list[tuple[Any, Array]]]:
    for start, stop in ranges(array):
        rows = array.read(start, stop)
        columns = zip(array.stream.channels, rows.T, strict=True)
        parts = [rows] if together else [c.in_unit(x) if is_curved(c) else x for c, x in columns]
        yield list(zip(targets, parts, strict=True))
