"""What the window asks of each dockable panel."""

from typing import Any

from PyQt5.QtWidgets import QWidget

from rigctl.core.arrays import Array

from ..state import reading
from ..state.app_state import AppState
from ..state.reading import SessionView
from ..widgets.basic import Part, column


class Panel(QWidget):
    title: str

    def __init__(self, app_state: AppState) -> None:
        super().__init__()
        self.app_state = app_state
        self._seen: dict[str, tuple[Any, ...]] = {}
        self._fetched: dict[str, Array] | None = None
        app_state.rig.changed.connect(self.rig_changed)

    def rig_changed(self) -> None:
        """A rig has been connected, or disconnected."""

    def came_up(self) -> None:
        """It has been brought to the front."""

    def draw(self) -> None:
        """Every frame of the display, while it can be seen."""

    def refresh(self) -> None:
        """Ten times a second, while it can be seen."""

    def refresh_controls(self) -> None:
        """Ten times a second, even while it is hidden: update whatever a key can press."""

    def changed(self, what: str, *values: Any) -> bool:
        """Whether these differ from the last call's."""
        before, self._seen[what] = self._seen.get(what), values
        return before != values

    def of_condition(self, shown: SessionView, k: int | None) -> dict[str, Array] | None:
        """What `reading.of_condition` gives, or None until it has come and `refresh` is called."""

        def got(arrays: dict[str, Array]) -> None:
            self._fetched = arrays
            self.refresh()

        def failed(text: str) -> None:
            self.app_state.messages.complain(text)
            got({})

        if self.changed("condition", shown, k):
            self._fetched, title = None, ("Reading every response..." if k is None else "")
            options = {"then": got, "failed": failed, "topic": self, "title": title}
            self.app_state.tasks.reader.do(reading.of_condition, shown.unread, k, **options)
        return self._fetched

    def stack(self, *parts: Part, grow: Part = None) -> None:
        self.setLayout(layout := column(*parts, grow=grow))
        layout.setContentsMargins(6, 4, 6, 4)
