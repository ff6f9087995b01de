"""Writes one imported segment: its signals, spikes, frames and events, on one clock."""

from collections import Counter
from pathlib import Path

import numpy as np

from rigctl.core.arrays import Array
from rigctl.core.progress import Progress
from rigctl.errors import InputError
from rigctl.io.readers import bursts
from rigctl.io.readers.columns import fold
from rigctl.io.readers.movie_file import MovieFile
from rigctl.io.readers.movies import Reel
from rigctl.io.readers.options import KINDS, ImportOptions
from rigctl.io.readers.sampling import Sampled
from rigctl.io.readers.sources import Pick
from rigctl.model import streams
from rigctl.model.events import Burst, End, Event, FinishReason, Gap, Note, encode
from rigctl.model.settings import AnalysisSettings
from rigctl.model.streams import EVENTS, EXPOSURES, FRAMES, Channel, Stream
from rigctl.model.units import units_of
from rigctl.storage import StreamWriter, nodes
from rigctl.storage.array import StoredArray
from rigctl.storage.create import create_segment, segment_path

from .contents import Contents
from .pulses import find_pulses
from .trials import ConditionTable, make_spans, make_trials

_BOUNCE_S = 0.004
_MAX_GAPS = 10_000
_CAMERA = "camera"  # the exposure line, since "exposures" holds the pulses found on it
_UNTIMED = (
    "The movie does not state its frame rate, so its frames have no times. Import it with "
    "--rate HZ to give them some."
)


class SegmentWriter:
    """Every segment gets the streams of the first."""

    def __init__(
        self,
        session: Path,
        options: ImportOptions,
        conditions: ConditionTable,
        settings: AnalysisSettings,
    ) -> None:
        self._session, self._options = session, options
        self._conditions, self._settings = conditions, settings
        self._first: dict[str, Stream] = {}
        self._names: list[str] = []
        self._index = 0

    def write(self, picks: dict[str, Pick], movies: list[MovieFile], progress: Progress) -> None:
        found = Contents(
            picks, self._options, {n: s.rate_hz for n, s in self._first.items()}, bool(movies)
        )
        offset_s = found.offset_s(movies)
        made = {role: self._like_first(role, found, offset_s) for role in found.signals}
        sparse = [streams.timestamps(f"spikes_{k}", name) for k, name in enumerate(found.units)]
        if movies or "exposures" in picks:
            sparse.append(streams.timestamps(EXPOSURES))
        self._create([*made.values(), *sparse], picks, movies, offset_s)

        gaps = []
        for role, stream in made.items():
            gaps += self._copy(stream, found.signals[role], picks[role], progress)
        events: list[Event] = [*gaps, *map(self._note, found.notes if not self._index else ())]
        for stream, times in zip(sparse, found.units.values(), strict=False):
            self._store(stream.name, times - offset_s)
        pulses = {role: times - offset_s for role, times in found.pulses.items()}
        for role in {"valve", "exposures"} & made.keys():
            pulses[role] = self._pulses(role, made[role], picks[role])
        ends = [stream.time_of(found.signals[role].n_rows) for role, stream in made.items()]
        exposures = np.nanmean(pulses["exposures"], axis=1) if "exposures" in pulses else None
        if movies and exposures is None:
            exposures = self._frame_times(movies[0], offset_s, max(ends, default=None), bool(picks))
        if exposures is not None:
            runs = self._bursts(exposures, movies, progress)
            events += runs
            if not len(exposures) and not self._index:
                events.append(self._note(_UNTIMED))
            ends = ends or [run.stop_s for run in runs[-1:]]
        end_s = self._end_s(ends, found, pulses.get("valve"), offset_s, picks)

        trials = list(make_trials(self._index, end_s, pulses.get("valve"), self._conditions))
        if "stimulus" in made:
            n, kernel_s = found.signals["stimulus"].n_rows, self._settings.lnp.kernel_s
            events += make_spans(made["stimulus"], n, gaps, trials, kernel_s)
        events = sorted([*events, *trials], key=lambda event: event.time_s)
        events.append(End(segment=self._index, time_s=end_s, reason=FinishReason.COMPLETED))
        self._store(EVENTS, np.concatenate([encode(event) for event in events]))
        self._index += 1

    def _like_first(self, role: str, found: Contents, offset_s: float) -> Stream:
        signal, name = found.signals[role], _CAMERA if role == "exposures" else role
        alone = len(signal.columns) == 1 and role != "traces"
        channels = [
            Channel(name=name if alone else c.name, kind=KINDS[role], unit=c.unit or "a.u.")
            for c in signal.columns
        ]
        stream = streams.sampled(
            name, "float64", signal.rate_hz, channels, signal.start_s - offset_s
        )
        first = self._first.setdefault(role, stream)
        # Rounded times give slightly different rates. Two agree if their ends differ by a sample.
        slip = abs(signal.rate_hz / (first.rate_hz or 1) - 1) * signal.n_rows
        same = [(fold(c.name), c.unit) for c in channels] == [
            (fold(c.name), c.unit) for c in first.channels
        ]
        if not same or slip > 1:
            raise InputError(
                f"{found.picks[role].table.path} differs from the first file in its columns or "
                "its rate. Import it as a session of its own."
            )
        return first.model_copy(update={"start_s": stream.start_s})

    def _create(
        self, made: list[Stream], picks: dict[str, Pick], movies: list[MovieFile], offset_s: float
    ) -> None:
        names = [channel.name for stream in made for channel in stream.channels]
        b_units = [units_of(c.name)[1] for s in made for c in s.channels if c.kind == "electrode"]
        if twice := next((name for name, n in Counter(names + b_units).items() if n > 1), None):
            raise InputError(f'Two columns or units would both be named "{twice}". Rename one.')
        if self._index and [s.name for s in made] + names != self._names:
            path = picks.get("spikes", next(iter(picks.values()))).table.path
            raise InputError(f"{path} differs from the first file in its columns.")
        self._names = [s.name for s in made] + names
        files = {role: pick.table.path.name for role, pick in picks.items()}
        if movies:
            files["movie"], made = movies[0].path.name, [*made, movies[0].stream(None)]
        origin = {"sources": files, "offset_s": offset_s}
        create_segment(self._session, [*made, streams.event_log()], origin, bulk=True)
        self._path = segment_path(self._session, self._index)

    def _copy(self, stream: Stream, signal: Sampled, pick: Pick, progress: Progress) -> list[Gap]:
        """Gives the stretches in which samples are missing."""
        turns: list[int] = []
        known = np.zeros(len(signal.columns))
        with StreamWriter.on(self._path / stream.name) as writer:
            for rows in signal.rows():
                missing = ~np.isfinite(rows)
                known += len(rows) - missing.sum(axis=0)
                changes = np.diff(missing.any(axis=1), prepend=len(turns) % 2 == 1)
                turns += (writer.length + np.flatnonzero(changes)).tolist()
                if len(turns) > 2 * _MAX_GAPS:
                    raise InputError(
                        f"{pick.table.path}: --{stream.name} has over {_MAX_GAPS} gaps. If its "
                        "columns differ in rate, name only those of one rate."
                    )
                writer.append(np.where(missing, np.nan, rows) if missing.any() else rows)
                progress(f"Importing {pick.table.path.name}", writer.length / signal.n_rows)
        if known.min() < 2:
            header = signal.columns[known.argmin()].header
            raise InputError(f'{pick.table.path}: "{header}" has under two samples.')
        if len(turns) % 2:
            turns.append(writer.length)
        return [
            Gap(
                segment=self._index,
                time_s=stream.time_of(start),
                stop_s=stream.time_of(stop),
                stream=stream.name,
                reason="missing in the file",
            )
            for start, stop in zip(turns[::2], turns[1::2], strict=True)
        ]

    def _pulses(self, role: str, stream: Stream, pick: Pick) -> Array:
        line = StoredArray(self._path / stream.name)
        pulses = find_pulses(line, _BOUNCE_S if role == "valve" else 0)
        if role == "valve":
            pulses = pulses[pulses[:, 0] > stream.start_s]  # when it opened is not known
        if not len(pulses):
            raise InputError(
                f"{pick.table.path}: its --{role} column never steps up from a low level to a "
                f"high one. Name another, or leave out --{role}."
            )
        return pulses

    def _frame_times(
        self, movie: MovieFile, offset_s: float, end_s: float | None, shared: bool
    ) -> Array:
        """Mid-exposure times of a movie that has no pulses. `end_s` is that of the signals."""
        if movie.middles_s is not None:
            return movie.middles_s - offset_s
        told, start_s = self._options.of("movie").rate, self._options.movie_start_s
        # A stack's own interval is often a leftover default, so the user's word comes first.
        overruled = told and (self._options.has_own_rate("movie") or not shared)
        if not (rate_hz := told if overruled else movie.rate_hz or told):
            if not shared:
                return np.empty(0)
            raise InputError(
                f"{movie.path} does not state its frame rate. Give --rate movie=HZ, or its "
                "exposure pulses with --exposures."
            )
        starts = (
            np.arange(len(movie)) / rate_hz
            if overruled or movie.starts_s is None
            else movie.starts_s
        )
        lasts_s = starts[-1] + 1 / rate_hz
        if start_s is None and end_s and abs(lasts_s - end_s) > 0.02 * end_s + 2 / rate_hz:
            raise InputError(
                f"{movie.path} lasts {lasts_s:g} s at {rate_hz:g} Hz, but the signals last "
                f"{end_s:g} s. Give --rate movie=HZ, --movie-start SECONDS or --exposures."
            )
        times: Array = starts + 0.5 / rate_hz + (0 if start_s is None else start_s - offset_s)
        return times

    def _bursts(self, exposures: Array, movies: list[MovieFile], progress: Progress) -> list[Burst]:
        self._store(EXPOSURES, exposures)
        runs = bursts.bursts_of(exposures, self._index)
        if not movies:
            return runs
        if runs:
            counts = bursts.share(movies, [run.n_exposures for run in runs])
        else:  # a burst of no pulses, whose frames have no times
            zeros = ["time_s", "start_s", "stop_s"]
            zeros += ["first_frame", "n_frames", "first_exposure", "n_exposures"]
            runs = [Burst.model_validate({"segment": self._index} | dict.fromkeys(zeros, 0))]
            counts = [len(movies[0])]
        stream = self._first.setdefault(FRAMES, movies[0].stream(bursts.frame_rate(exposures)))
        nodes.create_array(self._path / FRAMES, stream)  # only now is its rate known
        Reel(movies, progress).copy(sum(counts), self._path / FRAMES)
        return bursts.filled(runs, iter(counts))

    def _end_s(
        self,
        ends: list[float],
        found: Contents,
        valve: Array | None,
        offset_s: float,
        picks: dict[str, Pick],
    ) -> float:
        timed = {"spikes": np.concatenate([np.empty(0), *found.units.values()]) - offset_s}
        timed |= {} if valve is None else {"valve": valve[~np.isnan(valve)]}
        if not ends:
            return max(float(times.max(initial=0)) for times in timed.values()) + 1e-3
        timed |= {} if valve is None else {"valve": valve[:, 0]}  # the last may close later
        for role, times in timed.items():
            inside = (times >= 0) & (times <= max(ends) + 1e-9)
            if len(times) and inside.mean() < (0.5 if role == "spikes" else 1):
                what = "most spikes lie" if role == "spikes" else "the valve opens"
                raise InputError(
                    f"{picks[role].table.path}: {what} outside the {max(ends):g} s of the signals, "
                    f"from {times.min():g} to {times.max():g} s. Check the unit of the times."
                )
        return max(ends)

    def _store(self, name: str, rows: Array) -> None:
        with StreamWriter.on(self._path / name) as writer:
            writer.append(rows)

    def _note(self, text: str) -> Note:
        return Note(segment=self._index, time_s=0, text=text, author="rigctl")
