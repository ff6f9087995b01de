"""Beside the scope: the last spikes, sorted, and a threshold to drag."""

import time

import numpy as np
import pyqtgraph as pg
from PyQt5.QtWidgets import QWidget

from rigctl.engine.rings import Ring

from ..state import spike_reading
from ..state.app_state import AppState
from ..state.spike_reading import TAIL_S, Spikes
from ..widgets.basic import Choice, Line, button, column, enable, row
from ..widgets.charts import Chart
from ..widgets.theme import GREY, ORANGE, SKY, TEXT, YELLOW

COLOURS = {"A": SKY, "B": ORANGE}
THRESHOLD = "analysis.spikes.threshold_sd"
_SPAN_S, _EVERY_S = 5.0, 1.0
_MAX_WAVEFORMS = 25


class SpikeScope(QWidget):
    def __init__(self, app_state: AppState) -> None:
        super().__init__()
        self._app_state = app_state
        self.electrode, self.threshold = Choice(), Line()
        self.reset = button("Reset", self._reset, "Go back to the protocol's threshold.")
        self.trace, self.waveforms = Chart("Filtered"), Chart(f"Spikes of {_SPAN_S:g} s")
        self.lines = [
            pg.InfiniteLine(angle=0, pen=YELLOW, hoverPen=pg.mkPen(TEXT, width=3)) for _ in "+-"
        ]
        for line in self.lines:
            self.trace.view.addItem(line)
            line.sigPositionChangeFinished.connect(self._dragged)
        tools = row(self.electrode, self.threshold, self.reset, grow=self.threshold)
        self.setLayout(column(self.trace.widget, tools, self.waveforms.widget))
        self.found: Spikes | None = None
        self._sources: dict[str, tuple[Ring, int]] = {}
        self._asked_at, self._waiting = 0.0, False

    @property
    def source(self) -> tuple[Ring, int] | None:
        return self._sources.get(self.electrode.currentText())

    def follow(self, sources: dict[str, tuple[Ring, int]]) -> None:
        self._sources, self.found = sources, None
        self.electrode.offer(sources)
        self.electrode.setVisible(len(sources) > 1)
        self._say("Sorting...")

    def refresh(self) -> None:
        app_state = self._app_state
        enable(THRESHOLD in app_state.overrides and app_state.ready, self.reset)
        for line in self.lines:
            line.setMovable(app_state.ready)  # a recording keeps the threshold that it began with
        if self._waiting or time.monotonic() < self._asked_at + _EVERY_S or not self.source:
            return
        (ring, index), settings = self.source, app_state.analysis.spikes
        channel, rate_hz = ring.stream.channels[index], ring.stream.rate_hz or 0
        if ring.head < 2 * TAIL_S * rate_hz:
            return
        voltage = np.nan_to_num(channel.in_unit(ring.latest(round(_SPAN_S * rate_hz))[:, index]))
        self._asked_at, self._waiting = time.monotonic(), True
        app_state.tasks.reader.do(
            spike_reading.live,
            voltage,
            rate_hz,
            settings,
            then=lambda found: self._show(found, channel.unit),
            failed=self._say,
        )

    def _say(self, hint: str) -> None:
        self._waiting = False
        self.trace.say(hint)
        self.waveforms.say(" ")

    def _show(self, found: Spikes, unit: str) -> None:
        self._waiting = False
        if any(line.moving for line in self.lines):
            return
        self.found, sds = found, self._app_state.analysis.spikes.threshold_sd
        self.trace.begin("Time (s)", f"Voltage ({unit})")
        self.trace.line(*found.trace, GREY)
        mark_spikes(self.trace, found, found.times_s > -TAIL_S)
        draw_waveforms(self.waveforms, found, unit)
        known = bool(found.noise_sd > 0)
        for line, sign in zip(self.lines, (1, -1), strict=True):
            line.setVisible(known)
            line.setValue(sign * sds * found.noise_sd if known else 0)
        dragged = " (dragged)" if THRESHOLD in self._app_state.overrides else ""
        self.threshold.setText(f"Threshold: {sds:.1f} SD{dragged}" if known else "No spike yet.")

    def _dragged(self, line: pg.InfiniteLine) -> None:
        if self.found:
            sds = float(np.clip(abs(line.value()) / self.found.noise_sd, 2, 100))
            self._app_state.overrides[THRESHOLD], self._asked_at = round(sds, 1), 0

    def _reset(self) -> None:
        self._app_state.overrides.pop(THRESHOLD, None)
        self._asked_at = 0


def mark_spikes(chart: Chart, found: Spikes, which: object = True) -> None:
    for (label, colour), shape in zip(COLOURS.items(), "ot", strict=True):
        own = (found.labels == label) & which
        chart.dots(found.times_s[own], found.peaks[own], colour, label, 7, shape).setZValue(1)


def draw_waveforms(chart: Chart, found: Spikes, unit: str) -> None:
    chart.begin("Time from the peak (ms)", f"Voltage ({unit})")
    for label, colour in COLOURS.items():
        if len(own := found.waveforms[found.labels == label]):
            name = f"{label}: {len(own) / found.duration_s:.1f} Hz"
            some = own[:: -(-len(own) // _MAX_WAVEFORMS)]
            chart.lines(1000 * found.waveform_times_s, some, colour, name, 120)
    if not len(found.times_s):
        chart.say("No spike crosses the threshold.")
