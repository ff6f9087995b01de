"""What one segment's sources hold, on the files' own clock."""

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError
from rigctl.io.readers.movie_file import MovieFile
from rigctl.io.readers.options import KINDS, ImportOptions
from rigctl.io.readers.sampling import Sampled, read_sampled
from rigctl.io.readers.sources import Pick

_SEVERAL = ("response", "voltage", "traces")
_DAY_S = 24 * 3600


class Contents:
    def __init__(
        self,
        picks: dict[str, Pick],
        options: ImportOptions,
        like_hz: dict[str, float | None],
        has_movie: bool,
    ) -> None:
        self.picks = picks
        self.signals: dict[str, Sampled] = {}
        self.pulses: dict[str, Array] = {}
        for role in (role for role in KINDS if role in picks):
            pick, hints = picks[role], options.of(role)
            if role in ("valve", "exposures") and (times := pick.pulse_times(hints)):
                self.pulses[role] = np.column_stack([*times, times[0] * np.nan][:2])
                continue
            columns = pick.signals(hints, several=role == "traces")
            if len(columns) > 1 and role not in _SEVERAL:
                raise InputError(f"{pick.table.path}: --{role} takes one column, not several.")
            self.signals[role] = read_sampled(pick.table, columns, hints, like_hz.get(role))
        self._check_rates(options, has_movie)
        spans = (
            (s.start_s, s.start_s + s.n_rows / s.rate_hz) for s in self.signals.values() if s.n_rows
        )
        spikes, span_s = picks.get("spikes"), next(spans, None)
        self.units = spikes.spikes(options.of("spikes"), span_s) if spikes else {}
        self.notes = [
            f"The times of --{role} are uneven, so it was interpolated at {signal.rate_hz:g} Hz."
            for role, signal in self.signals.items()
            if signal.resampled
        ]

    def offset_s(self, movies: list[MovieFile]) -> float:
        """The time at which the segment starts."""
        starts = [signal.start_s for signal in self.signals.values()]
        starts += [
            m.middles_s[0] - 0.5 / (m.rate_hz or 1)
            for m in movies
            if m.middles_s is not None and not starts
        ]
        events = (
            times.flat[0] for times in [*self.units.values(), *self.pulses.values()] if len(times)
        )
        first_s = min(events, default=0.0)
        # Events alone count from 0, unless their clock is the calendar's.
        return float(min(starts, default=first_s if first_s > _DAY_S else min(first_s, 0)))

    def _check_rates(self, options: ImportOptions, has_movie: bool) -> None:
        """A bare --rate is for the sources that state none, and must suit them all."""
        told = {role: rate for role in self.signals if (rate := options.of(role).rate)}
        bare = {
            role: signal.n_rows
            for role, signal in self.signals.items()
            if signal.rate_hz == told.get(role) and not options.has_own_rate(role)
        }
        for role, rate in told.items():
            own = self.signals[role].rate_hz
            meant = options.has_own_rate(role) or not (bare or has_movie)
            if meant and abs(own / rate - 1) > 0.01:
                path = self.picks[role].table.path
                raise InputError(f"{path}: it states a rate of {own:g} Hz, but --rate is {rate:g}.")
        if bare and max(bare.values()) > 1.5 * min(bare.values()):
            sizes = " and ".join(f"--{role} has {n} samples" for role, n in bare.items())
            raise InputError(f"{sizes}. Give each its own rate, as --rate {next(iter(bare))}=HZ.")
