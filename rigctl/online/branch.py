"""What the pipeline asks of each line of analysis."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from rigctl.model.results import Results
from rigctl.storage.derived import DerivedWriter
from rigctl.storage.session import Session

from .feed import Feed


class Branch(ABC):
    """Lasts for a session. `begin` and `end` frame each of its segments."""

    def __init__(self, session: Session, writer: DerivedWriter) -> None:
        self._settings, self._writer = session.settings, writer
        self._steps: list[Callable[[], bool]] = []
        self.notices: dict[str, None] = {}

    def begin(self, feed: Feed) -> None:
        self._feed, self._steps = feed, []

    def advance(self) -> bool:
        """One short step of each stage. False when all of them are waiting for data."""
        return sum(step() for step in self._steps) > 0

    def end(self) -> None:
        self._steps = []

    @property
    @abstractmethod
    def trials_taken(self) -> int:
        """How many of the segment's trial records the results wholly account for."""

    @property
    @abstractmethod
    def news(self) -> int:
        """A count that changes whenever there is a result to show at once."""

    @abstractmethod
    def report(self, results: Results, *, final: bool) -> None: ...
