"""The raw signals and frames of the trial that is chosen in a table."""

from functools import partial
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QSlider, QSplitter

from rigctl.core.arrays import Array

from ..state import reading
from ..state.app_state import AppState
from ..state.reading import SessionView, Stretch
from ..widgets.basic import Line, Pages, boxed, column, row
from ..widgets.charts import Chart, faded
from ..widgets.theme import ORANGE, TEXT, YELLOW
from ..widgets.traces import Rows
from .base import Panel

_NONE = "Choose a trial in the Run or the Review panel."


class TrialView(Panel):
    title = "Trial"

    def __init__(self, app_state: AppState) -> None:
        super().__init__(app_state)
        self.caption, self.page, self.rows = Line(), Pages(), Rows(_NONE)
        self.frame, self.slider = Chart("Frame", picture=True), QSlider(Qt.Orientation.Horizontal)
        self._movie = boxed(column(self.frame.widget, self.slider))
        self._movie.hide()
        split = QSplitter()
        split.addWidget(self.rows)
        split.addWidget(self._movie)
        split.setSizes([560, 340])
        self.stack(row(self.caption, self.page, grow=self.caption), split, grow=split)
        self.stretch: Stretch | None = None
        self._marks: list[tuple[Any, Any]] = []
        self._cursors: list[Any] = []
        self.slider.valueChanged.connect(self._fetch_frame)

    def refresh(self) -> None:
        shown, trial = self.app_state.view.shown, self.app_state.view.trial_in_view
        edition = shown if shown and shown.stored else shown and shown.path
        if not self.changed("trial", edition, trial, page := self.page.currentIndex()):
            return
        if shown and (trial is not None or shown.stored):
            options = {"then": partial(self._show, shown), "failed": self._say, "topic": "stretch"}
            self.app_state.tasks.reader.do(reading.stretch, shown.path, trial, page, **options)
        else:
            self._say(_NONE)

    def _say(self, hint: str) -> None:
        self.stretch = None
        self.caption.setText("")
        self.page.make(1)
        self._movie.hide()
        self.rows.say(hint)

    def _show(self, shown: SessionView, stretch: Stretch) -> None:
        self.stretch, self._path, self._cursors = stretch, shown.path, []
        self.page.make(stretch.n_pages)
        while self._marks:
            view, item = self._marks.pop()
            view.removeItem(item)
        key = ["shaded: odor"] if stretch.odor_s else []
        if stretch.spikes:
            key.append("ticks: spikes")
        if len(stretch.inhalations_s):
            key.append("ticks: inhalations")
        self.caption.setText("   |   ".join([stretch.caption, *key, shown.caption]))
        self.rows.say("" if stretch.signals else "It has no sampled signal to draw.")
        if self.changed("channels", [channel for channel, _, _ in stretch.signals]):
            self.rows.lay_out([channel for channel, _, _ in stretch.signals], linked=True)
        for channel, times, values in stretch.signals:
            view = self.rows.views[channel.name]
            self.rows.curves[channel.name].setData(times, values, connect="finite")
            view.enableAutoRange()
            if stretch.odor_s:
                brush, pen = faded(ORANGE, 28), pg.mkPen(None)
                self._mark(
                    view, pg.LinearRegionItem(stretch.odor_s, brush=brush, pen=pen, movable=False)
                )
            seen = values[np.isfinite(values)]
            top, size = (seen.max(), np.ptp(seen)) if len(seen) else (0, 1)
            for k, at in enumerate(stretch.marks_on(channel)):
                ends = np.tile(top + size * (np.array([0.08, 0.13]) + 0.08 * k), len(at))
                pen = (TEXT, YELLOW)[k % 2]
                self._mark(view, pg.PlotCurveItem(at.repeat(2), ends, connect="pairs", pen=pen))
            if len(stretch.frames):
                self._cursors.append(self._mark(view, pg.InfiniteLine(pen=TEXT)))
        self._movie.setVisible(bool(len(stretch.frames)))
        self.slider.setMaximum(max(len(stretch.frames) - 1, 0))
        self._fetch_frame()

    def _mark(self, view: Any, item: Any) -> Any:
        view.addItem(item, ignoreBounds=not isinstance(item, pg.PlotCurveItem))
        self._marks.append((view, item))
        return item

    def _fetch_frame(self) -> None:
        if not (self.stretch and len(self.stretch.frames)):
            return
        number = int(self.stretch.frames[self.slider.value()])
        time_s = self.stretch.frame_times_s[self.slider.value()]
        for cursor in self._cursors:
            cursor.setValue(time_s)

        def show(frame: Array) -> None:
            self.frame.begin(title=f"Frame {number}, at {time_s:.3f} s")
            self.frame.image(frame)
            self.frame.scale_bar(frame.shape)

        self.app_state.tasks.reader.do(
            reading.frame, self._path, number, then=show, failed=self.frame.say, topic="frame"
        )
