"""Makes a session from a lab's own files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np

from rigctl.analysis.arrays import Array, positive, robust_sd
from rigctl.analysis.edges import edges
from rigctl.errors import InputError, suggest
from rigctl.model import streams
from rigctl.model.events import End, Event, FinishReason, Gap, Span, TrialRecord, encode
from rigctl.model.settings import AnalysisSettings
from rigctl.model.streams import Channel, Kind, Stream
from rigctl.storage import StreamWriter
from rigctl.storage.create import create_segment, create_session, segment_path

from .sources import SECONDS, Sampled, Source, read_sampled, read_spikes
from .table import read_table

KINDS: dict[str, Kind] = {
    "stimulus": "stimulus",
    "response": "response",
    "voltage": "electrode",
    "sniff": "sniff",
    "valve": "valve",
    "traces": "trace",
}
_SEVERAL = ("response", "voltage", "traces")
_HELD_OUT = 0.2
_BOUNCE_S = 0.004


@dataclass(frozen=True)
class Options:
    rate_hz: float | None
    time_unit: str | None
    condition: str


def import_files(
    out: Path, given: Mapping[str, str], options: Options, settings: AnalysisSettings
) -> None:
    """`given` maps a role, such as "sniff", to FILE or FILE:COLUMNS."""
    if not given:
        raise InputError(f"Give something to import: --spikes, --{', --'.join(KINDS)}.")
    if options.time_unit not in (None, *SECONDS):
        unit = str(options.time_unit)
        raise InputError(f'There is no time unit "{unit}". {suggest(unit, SECONDS)}')
    if options.rate_hz is not None:
        positive("--rate", options.rate_hz)
    sources = {role: Source.parse(text) for role, text in given.items()}
    if len(counts := {len(source.files) for source in sources.values()}) > 1:
        found = ", ".join(f"{len(source.files)} for --{role}" for role, source in sources.items())
        raise InputError(
            f"Every source must match the same number of files, but there are {found}."
        )
    about = {"kind": "import", "simulated": False, "rig": None, "protocol": None, "seed": None}
    create_session(out, about, settings, None)
    first: list[Stream] = []
    n_trials = 0
    for segment in range(counts.pop()):
        files = {role: source.files[segment] for role, source in sources.items()}
        data, offset_s = _read(files, sources, options, first)
        first = first or [stream for stream, _ in data]
        events = _events(data, segment, n_trials, options.condition, files)
        n_trials += sum(isinstance(event, TrialRecord) for event in events)
        data.append((streams.event_log(), np.concatenate([encode(event) for event in events])))
        origin = {
            "sources": {role: file.name for role, file in files.items()},
            "offset_s": offset_s,
        }
        create_segment(out, [stream for stream, _ in data], origin, bulk=True)
        for stream, rows in data:
            with StreamWriter.on(segment_path(out, segment) / stream.name) as writer:
                writer.append(rows)


def _read(
    files: dict[str, Path], sources: dict[str, Source], options: Options, like: list[Stream]
) -> tuple[list[tuple[Stream, Array]], float]:
    """A segment's streams, on a clock that starts with its first sample, and that sample's time."""
    table = cache(read_table)
    named = {
        id(table(files[role]).column(name)) for role in files for name in sources[role].columns
    }
    signals: dict[str, Sampled] = {}
    for role in (role for role in KINDS if role in files):
        whole, wanted = table(files[role]), sources[role].columns
        # With no columns named, a source takes those that no other source has named.
        free = (
            whole
            if wanted
            else replace(whole, columns=[c for c in whole.columns if id(c) not in named])
        )
        signals[role] = read_sampled(
            free,
            wanted,
            several=role in _SEVERAL and (role == "traces" or bool(wanted)),
            rate_hz=options.rate_hz,
            time_unit=options.time_unit,
        )
    offset_s = min((signal.start_s for signal in signals.values()), default=0.0)
    data = [(_stream(role, signal, offset_s), signal.values) for role, signal in signals.items()]
    if "spikes" in files:
        units = read_spikes(table(files["spikes"]), sources["spikes"].columns, options.time_unit)
        for k, (name, times) in enumerate(units.items()):
            data.append((streams.timestamps(f"spikes_{k}", name), times - offset_s))

    names = [channel.name for stream, _ in data for channel in stream.channels]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f'Two imported columns would both be named "{twice}". Rename one.')
    for k, model in enumerate(like):
        stream, rows = data[k]
        # Rounded times give slightly different rates. Two agree if their ends differ by a sample.
        slip = abs((stream.rate_hz or 1) / (model.rate_hz or 1) - 1) * len(rows)
        data[k] = stream.model_copy(update={"rate_hz": model.rate_hz}), rows
        if stream.channels != model.channels or slip > 1:
            raise InputError(
                f"{files[stream.name.split('_')[0]]} differs from the first file in its columns "
                "or its rate. Import it as a session of its own."
            )
    return data, offset_s


def _stream(role: str, signal: Sampled, offset_s: float) -> Stream:
    alone = len(signal.columns) == 1 and role != "traces"
    channels = [
        Channel(name=role if alone else column.name, kind=KINDS[role], unit=column.unit or "a.u.")
        for column in signal.columns
    ]
    return streams.sampled(role, "float64", signal.rate_hz, channels, signal.start_s - offset_s)


def _events(
    data: list[tuple[Stream, Array]],
    segment: int,
    first_trial: int,
    condition: str,
    files: dict[str, Path],
) -> list[Event]:
    sampled = {stream.name: (stream, rows) for stream, rows in data if stream.rate_hz}
    spikes = np.concatenate([np.empty(0), *(rows for stream, rows in data if not stream.rate_hz)])
    ends = [stream.time_of(len(rows)) for stream, rows in sampled.values()]
    end_s = max(ends) if ends else float(spikes.max(initial=0)) + 1e-3
    if len(spikes) and np.mean((spikes >= 0) & (spikes <= end_s)) < 0.5:
        raise InputError(
            f"{files['spikes']}: most spikes lie outside the {end_s:g} s of the signals; they run "
            f"from {spikes.min():g} to {spikes.max():g} s. Check the unit of their times."
        )
    events: list[Event] = []
    for name, (stream, rows) in sampled.items():
        missing = np.flatnonzero(np.diff(np.isnan(rows).any(axis=1), prepend=False, append=False))
        events += [
            Gap(
                segment=segment,
                time_s=stream.time_of(a),
                stop_s=stream.time_of(b),
                stream=name,
                reason="missing in the file",
            )
            for a, b in missing.reshape(-1, 2).tolist()
        ]
    if "stimulus" in sampled:
        stream, rows = sampled["stimulus"]
        events += _spans(stream, len(rows), [e for e in events if isinstance(e, Gap)], segment)

    pulses: list[tuple[float | None, float | None]] = [(None, None)]
    borders = [0.0, end_s]
    if "valve" in sampled:
        found = _pulses(*sampled["valve"], files["valve"])
        borders[1:1] = [(off + on) / 2 for (_, off), (on, _) in pairwise(found)]
        pulses = list(found)
    for k, (on_s, off_s) in enumerate(pulses):
        record = TrialRecord(
            segment=segment,
            time_s=borders[k + 1],
            index=first_trial + k,
            planned=first_trial + k,
            condition=condition,
            start_s=borders[k],
            stop_s=borders[k + 1],
            odor_on_s=on_s,
            odor_off_s=off_s,
        )
        events.append(record)
    events.sort(key=lambda event: event.time_s)
    return [*events, End(segment=segment, time_s=end_s, reason=FinishReason.COMPLETED)]


def _spans(stream: Stream, n: int, gaps: list[Gap], segment: int) -> Iterator[Span]:
    """The stretches between gaps: to fit on at first, and to score on towards the end."""
    at, split_s, end_s = (stream.time_of(round(n * share)) for share in (0, 1 - _HELD_OUT, 1))
    holes = [(g.time_s, g.stop_s) for g in gaps if g.stream in ("stimulus", "response", "voltage")]
    for start_s, stop_s in sorted([*holes, (split_s, split_s), (end_s, end_s)]):
        if at < (until := min(start_s, end_s)):
            use: Literal["fit", "test"] = "fit" if at < split_s else "test"
            yield Span(segment=segment, time_s=at, stop_s=until, use=use, key=f"{segment}:{at}")
        at = max(at, stop_s)


def _pulses(stream: Stream, rows: Array, path: Path) -> list[tuple[float, float]]:
    """When the valve opens and shuts. Its two levels are found, so ringing does not matter."""
    from scipy.ndimage import median_filter

    assert stream.rate_hz
    known = np.flatnonzero(~np.isnan(rows[:, 0]))
    values = np.interp(np.arange(len(rows)), known, rows[known, 0])
    # A median keeps an edge in its place, and drops overshoot and bounce.
    values = median_filter(values, 2 * int(_BOUNCE_S * stream.rate_hz) + 1, mode="nearest")
    steady = median_filter(values, 3, mode="nearest")
    upper = steady > (steady.min() + steady.max()) / 2
    if upper.any():
        low, high = np.median(steady[~upper]), np.median(steady[upper])
        was_open = values[0] > (low + high) / 2
        ons, offs = edges(values, (2 * low + high) / 3, (low + 2 * high) / 3, was_open)
        if len(ons) and high - low > 10 * robust_sd(steady[~upper]):
            offs = np.append(offs[offs > ons[0]], len(values))[: len(ons)]
            return [
                (stream.time_of(a), stream.time_of(b))
                for a, b in zip(ons.tolist(), offs.tolist(), strict=True)
            ]
    raise InputError(
        f"{path}: the valve column never steps up from a low level to a high one. Leave out "
        "--valve to import the file as a single trial."
    )
