"""A panel of charts that follow the results. It draws one chart a frame, and only what is new."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QGridLayout

from ..state.app_state import AppState
from ..state.reading import SessionView
from ..widgets.basic import Choice, Label, Line, Part, boxed, row
from ..widgets.charts import Chart
from ..widgets.theme import GREY
from .base import Panel

Drawing = tuple[Any, ...]
"""A chart, a function that draws on it, and that function's other arguments."""
LATEST = "Follow the trial"


class ChartPanel(Panel):
    nothing: str
    """Shown instead of the charts, while `has` is false."""
    headline_lines = 1

    def __init__(self, app_state: AppState) -> None:
        super().__init__(app_state)
        self.caption, self.headline = Line(style=f"color: {GREY}"), Label(style="font: bold")
        self.condition, self._nothing = Choice([LATEST], 16), Label(self.nothing, f"color: {GREY}")
        self.headline.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.headline.setMinimumHeight(self.headline_lines * self.fontMetrics().height() + 1)
        self._hints: dict[Chart, str] = {}
        self._drawn: dict[Chart, Drawing] = {}
        self._due: deque[Drawing] = deque()

    def lay_out(self, tools: list[Part], rows: list[list[Chart]]) -> None:
        """Each chart's hint is what it says while it has nothing to draw."""
        grid = QGridLayout()
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(4)
        for y, charts in enumerate(rows):
            grid.setRowStretch(y, 1)
            for x, chart in enumerate(charts):
                grid.addWidget(chart.widget, y, x)
                grid.setColumnStretch(x, 1)
                self._hints[chart] = chart.canvas.hint
        self._charts = boxed(grid)
        self._tools = boxed(
            row(*tools, "Condition", self.condition, self.caption, grow=self.caption)
        )
        self.stack(self._tools, self.headline, self._charts, self._nothing, grow=self._charts)

    def has(self, shown: SessionView | None) -> bool:
        raise NotImplementedError

    def choices(self) -> tuple[object, ...]:
        """Whatever else the drawings depend on."""
        return ()

    def drawings(self, shown: SessionView) -> Iterator[Drawing]:
        raise NotImplementedError

    def refresh(self) -> None:
        shown = self.app_state.view.shown
        state = self.has(shown), self.app_state.view.trial_in_view, self.condition.currentText()
        if self._due or not self.changed("state", shown, *state, *self.choices()):
            return
        for part in (self._tools, self.headline, self._charts):
            part.setVisible(state[0])
        self._nothing.setVisible(not state[0])
        self.caption.setText(shown.caption if shown else "")
        self.headline.setText("")
        found = {drawing[0]: drawing for drawing in self.drawings(shown)} if shown else {}
        for chart, hint in self._hints.items():
            drawing = found.get(chart, (chart, Chart.say, hint))
            if not _same(drawing, self._drawn.get(chart)):
                self._due.append(drawing)

    def draw(self) -> None:
        if self._due:
            draw: Callable[..., None]
            chart, draw, *data = drawing = self._due.popleft()
            self._drawn[chart] = drawing
            draw(chart, *data)

    def pick_condition(
        self, shown: SessionView, names: list[str], latest: str | None = None
    ) -> str:
        """The one that is chosen, or else that of the trial in view."""
        self.condition.offer([LATEST, *sorted(names)])
        if self.condition.currentIndex() > 0:
            return self.condition.currentText()
        chosen = self.app_state.view.chosen_in(shown)
        own = [shown.trials[chosen].condition] if chosen is not None else []
        earlier = (trial.condition for trial in reversed(shown.trials))
        return next((name for name in (*own, latest, *earlier) if name in names), names[0])


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return a is b or (type(a) is type(b) and np.array_equal(a, b, equal_nan=True))
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    return bool(a == b)
