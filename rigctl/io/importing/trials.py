"""The trials of an imported segment, and the stretches that an LNP model may use."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError, suggest
from rigctl.io.inputs.panel import column_key, stimuli_of
from rigctl.io.readers.columns import fold
from rigctl.io.readers.data_frames import read_frame
from rigctl.io.readers.sources import Source
from rigctl.model.events import Gap, Span, TrialRecord
from rigctl.model.results import counted
from rigctl.model.streams import Stream

_HELD_OUT = 0.2
_NAMING: tuple[str, ...] = ("condition", "odor", "odour")
_STRENGTH_AND_MIXTURE = {"dilution", "ppm", "mixed_with", "share"}


class ConditionTable:
    """Each trial's condition, in order: from a table with a row for each, or else one for all."""

    def __init__(self, source: str | None, otherwise: str) -> None:
        if not otherwise.strip():
            raise InputError("--condition needs a name.")
        self._source, self._otherwise, self.taken = source, otherwise.strip(), 0
        self._names: list[str] | None = None
        self.params: dict[str, dict[str, Any]] = {}
        """By condition, what the table says of its stimulus."""
        if source:
            self._names, self.params = _read_conditions(Source.parse(source))

    def take(self) -> str:
        self.taken += 1
        listed = self._names and self.taken <= len(self._names)
        return self._names[self.taken - 1] if self._names and listed else self._otherwise

    def check_all_taken(self) -> None:
        if self._names is not None and len(self._names) != self.taken:
            raise InputError(
                f"{self._source} lists {counted(len(self._names), 'condition')} under its header, "
                f"but the recording has {counted(self.taken, 'trial')}."
            )


def _read_conditions(source: Source) -> tuple[list[str], dict[str, dict[str, Any]]]:
    path = source.files[0]
    if path.suffix.lower() == ".nwb":
        from rigctl.io.readers.formats.nwb import trial_frame

        frame = trial_frame(path)
    else:
        frame = read_frame(path, sheet=source.sheet)
    headers = {fold(str(header)): header for header in frame}
    usual = [name for name in _NAMING if name in headers][:1]
    if usual and usual != ["condition"]:
        usual += [n for n, h in headers.items() if column_key(str(h)) in _STRENGTH_AND_MIXTURE]
    if not (wanted := source.names or usual or (list(headers) if len(headers) == 1 else [])):
        listed = ", ".join(map(str, frame))
        raise InputError(f"{path}: which column? Write FILE:COLUMN, with one of: {listed}.")
    if wrong := next((name for name in wanted if fold(name) not in headers), None):
        raise InputError(f'{path}: there is no column "{wrong}". {suggest(wrong, map(str, frame))}')
    rows = frame[[headers[fold(name)] for name in wanted]].to_numpy(object)
    names = [
        " ".join(f"{c:g}" if isinstance(c, float) else str(c) for c in row if c == c)
        for row in rows
    ]
    names = [" ".join(name.split()) for name in names]  # a pasted name may hold a no-break space
    if "" in names:
        raise InputError(f"{path}: row {names.index('') + 1} under its header has no condition.")
    # A condition has a stimulus only if all of its rows agree on one.
    given = set(zip(names, stimuli_of(str(path), frame), strict=True))
    uses = Counter(name for name, _ in given)
    return names, {n: s.model_dump(exclude_none=True) for n, s in given if s and uses[n] == 1}


def make_trials(
    segment: int, end_s: float, pulses: Array | None, conditions: ConditionTable
) -> Iterator[TrialRecord]:
    """A trial for each (on, off) of the valve, split midway between them; or one for it all."""
    pulses = np.full((1, 2), np.nan) if pulses is None else pulses
    middles = (np.fmax(pulses[:-1, 0], pulses[:-1, 1]) + pulses[1:, 0]) / 2
    for (start_s, stop_s), odor in zip(pairwise([0.0, *middles, end_s]), pulses, strict=True):
        on_s, off_s = (None if np.isnan(time_s) else time_s for time_s in odor)
        index, condition = conditions.taken, conditions.take()
        yield TrialRecord(
            segment=segment,
            time_s=stop_s,
            index=index,
            planned=index,
            condition=condition,
            blank=condition.split()[0].casefold() == "blank",
            params=conditions.params.get(condition, {}),
            start_s=start_s,
            stop_s=stop_s,
            odor_on_s=on_s,
            odor_off_s=off_s,
        )


def make_spans(
    stream: Stream, n: int, gaps: list[Gap], trials: list[TrialRecord], kernel_s: float
) -> Iterator[Span]:
    """The stretches between gaps: to fit on at first, and to score on towards the end.

    Of sweeps too short to split, every fifth is scored on instead.
    """
    segment, only = trials[0].segment, trials[0] if len(trials) == 1 else None
    held_out = _HELD_OUT
    if _HELD_OUT * (stream.time_of(n) - stream.start_s) < 2 * kernel_s:
        held_out = segment % 5 == 4
    at, split_s, end_s = (stream.time_of(round(n * share)) for share in (0, 1 - held_out, 1))
    holes = [(g.time_s, g.stop_s) for g in gaps if g.stream in ("stimulus", "response", "voltage")]
    for start_s, stop_s in sorted([*holes, (split_s, split_s), (end_s, end_s)]):
        if at < (until := min(start_s, end_s)):
            use: Literal["fit", "test"] = "fit" if at < split_s else "test"
            yield Span(
                segment=segment,
                time_s=at,
                stop_s=until,
                use=use,
                key=f"{segment}:{at}",
                trial=only.index if only else None,
                condition=only.condition if only else "",
            )
        at = max(at, stop_s)
