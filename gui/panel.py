"""What the window asks of each dockable panel."""

from typing import Any, ClassVar

from PyQt5.QtWidgets import QWidget

from rigctl.analysis.arrays import Array

from . import reading
from .desk import Desk
from .reading import Shown
from .widgets import Part, column


class Panel(QWidget):
    title: ClassVar[str]

    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self.desk = desk
        self._seen: dict[str, tuple[Any, ...]] = {}
        self._fetched: dict[str, Array] | None = None
        desk.rig_changed.connect(self.rig_changed)

    def rig_changed(self) -> None:
        """A rig has been connected, or disconnected."""

    def came_up(self) -> None:
        """It has been brought to the front."""

    def draw(self) -> None:
        """Every frame of the display, while it can be seen."""

    def refresh(self) -> None:
        """Ten times a second, while it can be seen."""

    def refresh_controls(self) -> None:
        """As often, but also while it is hidden: for whatever a key can press."""

    def changed(self, what: str, *values: Any) -> bool:
        """Whether these differ from the last call's."""
        before, self._seen[what] = self._seen.get(what), values
        return before != values

    def of_condition(self, shown: Shown, k: int | None) -> dict[str, Array] | None:
        """What `reading.of_condition` gives, or None until it has come and `refresh` is called."""

        def got(arrays: dict[str, Array]) -> None:
            self._fetched = arrays
            self.refresh()

        def failed(text: str) -> None:
            self.desk.complain(text)
            got({})

        if self.changed("condition", shown, k):
            self._fetched, title = None, "Reading every response..." * (k is None)
            options = {"then": got, "failed": failed, "topic": self, "title": title}
            self.desk.reader.do(reading.of_condition, shown.unread, k, **options)
        return self._fetched

    def stack(self, *parts: Part, grow: Part = None) -> None:
        self.setLayout(layout := column(*parts, grow=grow))
        layout.setContentsMargins(6, 4, 6, 4)
