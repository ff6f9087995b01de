"""On the scope's sniff trace: the level at which the gate would open the final valve now."""

import time

import pyqtgraph as pg
from PyQt5.QtCore import Qt

from rigctl.analysis.gate import ExhalationGate
from rigctl.core.arrays import Array, block_means
from rigctl.engine.rings import Ring
from rigctl.model.base import TICK_HZ
from rigctl.model.streams import Channel

from ..tasks.queues import TaskQueue
from .theme import YELLOW

_SPAN_S, _EVERY_S = 10, 1.0


def gate_level(signal: Array, rate_hz: float, channel: Channel) -> float | None:
    """None without breaths, and for a sensor whose slope is the trigger."""
    factor = max(round(rate_hz / TICK_HZ), 1)
    gate = ExhalationGate(rate_hz=rate_hz / factor, **channel.details)
    means = block_means(signal, factor)
    gate.feed(means[:-1])
    gate.arm()
    gate.feed(means[-1:])
    return gate.threshold


class SniffLevel:
    def __init__(self, tasks: TaskQueue) -> None:
        pen, label = pg.mkPen(YELLOW, style=Qt.PenStyle.DashLine), {"color": YELLOW, "position": 0}
        label["anchors"] = [(0, 0)] * 2
        self.line = pg.InfiniteLine(angle=0, pen=pen, label="trigger", labelOpts=label)
        self._lane, self._asked_at = tasks, 0.0
        self._source: tuple[Ring, int, Channel] | None = None

    def follow(self, view: pg.ViewBox | None, source: tuple[Ring, int, Channel] | None) -> None:
        if before := self.line.getViewBox():
            before.removeItem(self.line)
        self._source = source
        self.line.hide()
        if view:
            view.addItem(self.line, ignoreBounds=True)

    def refresh(self) -> None:
        source, now = self._source, time.monotonic()
        if not (source and self._lane.idle and now > self._asked_at + _EVERY_S):
            return
        (ring, column, channel), self._asked_at = source, now
        rate_hz = ring.stream.rate_hz or 0

        def find() -> float | None:
            signal = channel.in_unit(ring.latest(round(_SPAN_S * rate_hz))[:, column])
            return gate_level(signal, rate_hz, channel)

        def show(level: float | None) -> None:
            self.line.setVisible(level is not None and source is self._source)
            self.line.setValue(level or 0)

        self._lane.do(find, then=show, failed=lambda text: show(None))
