"""The base class of every online analysis, rigctl's own and a lab's alike."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from rigctl.errors import InputError
from rigctl.model import base
from rigctl.model.settings import AnalysisSettings

if TYPE_CHECKING:
    import pandas

    from rigctl.model.graphs import Graph
    from rigctl.model.results import Results
    from rigctl.storage.derived import Derived, DerivedWriter
    from rigctl.storage.session import Session

    from .segment_reader import SegmentReader

# An analysis's name is also that of its settings, its results and its table.
_TAKEN_NAMES = {
    *AnalysisSettings.model_fields,
    *("alarms", "notices", "ephys", "imaging", "novelty", "responses", "manifold"),
    *("trials", "inhalations", "notes", "gaps", "puffs", "kernels", "conditions", "latencies"),
    *("trial-latencies", "delivery", "rois", "recording", "identification", "signals"),
}


@dataclass(frozen=True)
class AnalysisContext:
    """What all the analyses of one session share."""

    session: Session
    writer: DerivedWriter
    earlier: Derived | None = None
    """A complete analysis that lacks only the session's last edit."""
    analyses: dict[str, OnlineAnalysis] = field(default_factory=dict)
    """By name, in the order in which they run."""


class OnlineAnalysis(ABC):
    """An analysis that follows a session as it is recorded, replayed or imported.

    One object lasts for a session, and `begin` and `end` frame each of its segments. Register
    the class in the entry-point group "rigctl.online". To get one result from each trial,
    subclass `TrialAnalysis` instead, which is much simpler.
    """

    title: ClassVar[str]
    """Of its chapter and its panel."""
    Settings: ClassVar[type[base.Settings]] = base.Settings
    """The keys of a lab's [analysis.NAME] table. Each needs a default."""
    Summary: ClassVar[type[Any] | None] = None
    """A TypedDict of the keys that `report` adds to the results."""
    order: ClassVar[int] = 50
    """Analyses run, and show their results, from the lowest. rigctl's own lie under 50."""
    chapter: ClassVar[str | None] = None
    """The module with its report chapter's `items`, or "" for none. Default: its graphs."""
    panel: ClassVar[str | None] = None
    """Its panel's class, as "module:Class", or "" for none. Default: its headlines and graphs."""
    is_essential: ClassVar[bool] = False
    """Whether an error in it fails the whole analysis. Otherwise an alarm takes its place."""

    def __init__(self, name: str, context: AnalysisContext) -> None:
        self.name, self.context = name, context
        self.notices: dict[str, None] = {}
        """Sentences for the user, as an ordered set."""
        self._steps: list[Callable[[], bool]] = []

    @classmethod
    def check_class(cls, name: str) -> None:
        """Raise `InputError` for a mistake in a lab's class, before it meets a recording."""
        if name in _TAKEN_NAMES or "." in name:
            raise InputError("rigctl uses that name itself, or it has a dot. Choose another.")
        if not isinstance(getattr(cls, "title", None), str):
            raise InputError("It needs a `title`.")
        if cls.__abstractmethods__:
            raise InputError(f"It needs the method `{min(cls.__abstractmethods__)}`.")
        if not (isinstance(cls.Settings, type) and issubclass(cls.Settings, base.Settings)):
            raise InputError("Its `Settings` must subclass rigctl.model.base.Settings.")
        for key, setting in cls.Settings.model_fields.items():
            if setting.is_required():
                raise InputError(f"Its setting `{key}` needs a default.")

    def begin(self, reader: SegmentReader) -> None:
        """Start on a segment. A subclass adds to `_steps` what `advance` should call."""
        self._reader, self._steps = reader, []

    def advance(self) -> bool:
        """Take one short step of each stage. False when all of them are waiting for data."""
        progressed = [step() for step in self._steps]
        return any(progressed)

    def end(self) -> None:
        """The segment is over, and `advance` has taken all of it."""
        self._steps = []

    @property
    def trials_taken(self) -> int:
        """How many of the segment's trial records the results wholly account for."""
        return len(self._reader.log.trials)

    @property
    def news(self) -> int:
        """A count that changes whenever there is a result to show at once."""
        return 0

    @abstractmethod
    def report(self, results: Results, *, final: bool) -> None:
        """Add what has been found so far to `results`."""

    @classmethod
    def headlines(cls, name: str, summary: dict[str, Any]) -> list[str]:
        """Its part of a results summary, in a few lines of text."""
        return []

    @classmethod
    def tables(cls, name: str, session: Session) -> dict[str, pandas.DataFrame]:
        """Its part of a session's results, as tidy tables by name."""
        return {}

    @classmethod
    def graphs(cls, name: str, summary: dict[str, Any]) -> Sequence[Graph]:
        """What its default chapter and panel draw."""
        return []
