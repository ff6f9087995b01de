"""The simple kind of online analysis: one typed result from each completed trial."""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, is_dataclass
from typing import TYPE_CHECKING, Any, ClassVar, get_args

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError, suggest
from rigctl.model.events import TrialRecord
from rigctl.model.graphs import Graph
from rigctl.model.results import Results, counted, plain
from rigctl.model.streams import Kind
from rigctl.storage.session import Session

from .base import AnalysisContext, OnlineAnalysis
from .ephys.analysis import EphysAnalysis
from .segment_reader import SegmentReader, Signal, Times

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class TrialSignal:
    values: Array
    """From the trial's start to its end, in `unit`. NaN where nothing was recorded."""
    rate_hz: float
    unit: str

    @property
    def times_s(self) -> Array:
        return np.arange(len(self.values)) / self.rate_hz


@dataclass(frozen=True)
class TrialData:
    """One completed trial. Its times are seconds from its start, but for those in `record`."""

    record: TrialRecord
    signals: dict[str, TrialSignal]
    """By the names in the analysis's `inputs`."""
    spike_times_s: dict[str, Array]
    """By unit, if `inputs` has "spikes"."""

    @property
    def odor_on_s(self) -> float | None:
        on_s = self.record.odor_on_s
        return None if on_s is None else on_s - self.record.start_s

    @property
    def odor_off_s(self) -> float | None:
        off_s = self.record.odor_off_s
        return None if off_s is None else off_s - self.record.start_s


class TrialAnalysis(OnlineAnalysis):
    """Write `analyse` and, if you like, `headline` and `plot`. See docs/plugins.md.

    Attributes
    ----------
    settings : Settings
        From the protocol's [analysis.NAME] table.
    """

    inputs: ClassVar[Sequence[str]]
    """Signals by name or by kind, or "spikes". It runs on the sessions that have them all."""
    Result: ClassVar[type[Any]]
    """A dataclass of numbers and text. Its fields are the columns of the table."""

    def __init__(self, name: str, context: AnalysisContext) -> None:
        super().__init__(name, context)
        self.settings: Any = context.session.settings.of_lab_analysis(name)
        self._rows: list[dict[str, Any]] = []
        self._n_taken = 0

    @classmethod
    def check_class(cls, name: str) -> None:
        super().check_class(name)
        if not isinstance(getattr(cls, "inputs", None), list | tuple):
            raise InputError('Its `inputs` must be a list, such as ["stimulus"].')
        if not is_dataclass(getattr(cls, "Result", None)):
            raise InputError("Its `Result` must be a dataclass.")
        if {"trial", "condition"} & {field.name for field in fields(cls.Result)}:
            raise InputError("rigctl adds `trial` and `condition` to each `Result` itself.")

    @abstractmethod
    def analyse(self, trial: TrialData) -> Any:
        """A `Result`, or None if this trial has none."""

    @staticmethod
    def headline(results: dict[int, Any]) -> str:
        """A line of text, from each `Result` so far by its trial's number."""
        return counted(len(results), "trial")

    @staticmethod
    def plot(results: dict[int, Any]) -> Sequence[Graph]:
        """Graphs for the window and the report, from the same."""
        return []

    def begin(self, reader: SegmentReader) -> None:
        super().begin(reader)
        self._n_taken = 0
        self._signals: dict[str, Signal] = {}
        self._units: dict[str, Times] = {}
        for wanted in self.inputs:
            if wanted == "spikes":
                ephys = self.context.analyses["ephys"]
                assert isinstance(ephys, EphysAnalysis)
                self._units = ephys.units
                if not self._units:
                    return
            elif (signal := reader.find_signal(wanted)) is not None:
                self._signals[wanted] = signal
            elif wanted in get_args(Kind):
                return  # it is meant for another kind of rig
            else:
                choices = [*self.context.session.channels, "spikes"]
                raise InputError(f'There is no signal "{wanted}". {suggest(wanted, choices)}')
        self._steps.append(self._take_next_trial)

    @property
    def trials_taken(self) -> int:
        return self._n_taken if self._steps else super().trials_taken

    @property
    def news(self) -> int:
        return len(self._rows)

    def report(self, results: Results, *, final: bool) -> None:
        if self._rows:
            results.summary[self.name] = {"trials": list(self._rows)}

    @classmethod
    def headlines(cls, name: str, summary: dict[str, Any]) -> list[str]:
        if name not in summary:
            return []
        return [f"{cls.title}: {cls.headline(cls._typed(summary[name]))}"]

    @classmethod
    def tables(cls, name: str, session: Session) -> dict[str, pandas.DataFrame]:
        import pandas

        if name not in session.results:
            return {}
        return {name: pandas.DataFrame(session.results[name]["trials"])}

    @classmethod
    def graphs(cls, name: str, summary: dict[str, Any]) -> Sequence[Graph]:
        return cls.plot(cls._typed(summary[name])) if name in summary else []

    @classmethod
    def _typed(cls, stored: dict[str, Any]) -> dict[int, Any]:
        results = {}
        for row in stored["trials"]:
            values = {}
            for field in fields(cls.Result):
                was_nan = row[field.name] is None and field.type in (float, "float")
                values[field.name] = np.nan if was_nan else row[field.name]  # JSON has no NaN
            results[row["trial"]] = cls.Result(**values)
        return results

    def _take_next_trial(self) -> bool:
        trials = self._reader.log.trials
        if self._n_taken == len(trials):
            return False
        record = trials[self._n_taken]
        if record.status == "completed":
            if not self._has_arrived(record):
                return False
            result = self.analyse(self._data_of(record))
            if not isinstance(result, self.Result | None):
                raise InputError(f"`analyse` must return a {self.Result.__name__} or None.")
            if result is not None:
                row = {"trial": record.index, "condition": record.condition} | plain(asdict(result))
                # Through JSON now, so that what cannot be stored fails this analysis alone.
                self._rows.append(json.loads(json.dumps(row)))
        self._n_taken += 1
        return True

    def _has_arrived(self, record: TrialRecord) -> bool:
        for signal in self._signals.values():
            if not self._reader.ended and len(signal) < signal.stream.index_at(record.stop_s):
                return False
        return all(times.until_s >= record.stop_s for times in self._units.values())

    def _data_of(self, record: TrialRecord) -> TrialData:
        signals = {}
        for wanted, signal in self._signals.items():
            start, stop = map(signal.stream.index_at, (record.start_s, record.stop_s))
            # An imported signal may begin late, or end early.
            values, first = np.full(stop - start, np.nan), max(start, 0)
            if first < min(stop, len(signal)):
                recorded = signal.read(first, stop)
                values[first - start :][: len(recorded)] = recorded
            signals[wanted] = TrialSignal(values, signal.rate_hz, signal.channel.unit)
        spike_times_s = {
            unit: times.between(record.start_s, record.stop_s) - record.start_s
            for unit, times in self._units.items()
        }
        return TrialData(record, signals, spike_times_s)
