"""Signals in rows over one time axis, and the running min and max that make them quick to draw."""

import html
import math
from typing import Any

import numpy as np
import pyqtgraph as pg

from rigctl.core.arrays import Array
from rigctl.engine.rings import Ring
from rigctl.model.streams import Channel

from .charts import Canvas, axis
from .theme import GREEN, ORANGE, PINK, SKY, TEXT

_COLOURS = {"stimulus": ORANGE, "electrode": SKY, "sniff": GREEN, "valve": PINK}
_MINOR = ("flow", "valve")
_STEP_BYTES = 2 << 20  # a long span fills over several frames


def colour_of(channel: Channel) -> str:
    return _COLOURS.get(channel.kind, TEXT)


class Envelope:
    """The least and the most of each channel in each of the latest bins. A row is read once."""

    def __init__(self, ring: Ring, span_s: float, n_bins: int) -> None:
        rate_hz = ring.stream.rate_hz or 0
        self._ring, self._size = ring, math.ceil(span_s * rate_hz / n_bins)
        self._n = math.ceil(span_s * rate_hz / self._size)
        self._done = 0
        self._bins = np.empty((len(ring.stream.channels), 0, 2), np.float32)
        self._times_s = np.arange(1 - self._n, 1).repeat(2) * self._size / rate_hz

    def update(self) -> bool:
        stop = self._ring.head // self._size
        start = max(self._done, stop - self._n)
        stop = min(stop, start + 1 + _STEP_BYTES // (self._size * self._ring.stream.row_bytes))
        rows = self._ring.read(start * self._size, stop * self._size) if stop > start else None
        if rows is None or len(rows) != (stop - start) * self._size:
            return False
        blocks = np.ascontiguousarray(rows.T).reshape(rows.shape[1], -1, self._size)
        # Each bin starts where the last one ended, so that the line has no needless strokes.
        new = np.stack([blocks.min(axis=2), blocks.max(axis=2)], axis=2)
        odd = slice(1 - start % 2, None, 2)
        new[:, odd] = new[:, odd, ::-1]
        kept = self._bins if start == self._done else self._bins[:, :0]
        self._bins = np.concatenate([kept, new], axis=1, dtype=np.float32)[:, -self._n :]
        self._done = stop
        return True

    def curve(self, column: int) -> tuple[Array, Array]:
        """Times up to 0, and values in the channel's unit."""
        values = self._ring.stream.channels[column].in_unit(self._bins[column].ravel())
        return self._times_s[len(self._times_s) - len(values) :], values


class Rows(Canvas):
    """Rows are kept from one use to the next, since making them is slow."""

    def __init__(self, hint: str) -> None:
        super().__init__(hint)
        self.views: dict[str, Any] = {}
        self.curves: dict[str, Any] = {}
        self._made: list[tuple[Any, Any, Any, Any]] = []
        self.time = axis("bottom", "Time (s)")
        self.grid.layout.setVerticalSpacing(7)

    def lay_out(self, channels: list[Channel], *, linked: bool) -> None:
        """With `linked`, the mouse zooms all rows in time. Otherwise it zooms one in height."""
        for item in list(self.grid.items):
            self.grid.removeItem(item)
        self.views, self.curves = {}, {}
        while len(self._made) < len(channels):
            view, ruler, curve = pg.ViewBox(enableMenu=False), axis("left"), pg.PlotCurveItem()
            ruler.linkToView(view)
            ruler.setWidth(42)
            view.addItem(curve)
            self._made.append((pg.LabelItem(justify="right"), ruler, view, curve))
        for k, (channel, parts) in enumerate(zip(channels, self._made, strict=False)):
            label, _, view, curve = parts
            name = channel.name if len(channel.name) < 15 else channel.name[:13] + "..."
            text = f"{html.escape(name)}<br>({html.escape(channel.unit)})"
            label.setText(text, color=colour_of(channel))
            label.setMinimumHeight(1)
            curve.setData([], [], pen=colour_of(channel), connect="finite")
            view.setMouseEnabled(x=linked, y=not linked)
            view.setXLink(self._made[0][2] if linked and k else None)
            for place, item in enumerate(parts[:3]):
                self.grid.addItem(item, k, place)
            self.grid.layout.setRowStretchFactor(k, 1 if channel.kind in _MINOR else 2)
            self.views[channel.name], self.curves[channel.name] = view, curve
        if channels:
            self.time.linkToView(self._made[0][2])
            self.grid.addItem(self.time, len(channels), 2)
            self.grid.layout.setRowStretchFactor(len(channels), 0)
