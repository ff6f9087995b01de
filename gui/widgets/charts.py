"""Plots with labelled axes, on pyqtgraph. Whatever text they are given stays text."""

import html
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PyQt5.QtCore import QRectF, Qt
from PyQt5.QtGui import QColor, QPainter, QPaintEvent

from rigctl.core.arrays import Array

from .basic import Label, Line, boxed, column, row
from .theme import BASE, GREY, TEXT

pg.setConfigOptions(background=BASE, foreground=GREY, imageAxisOrder="row-major")
_DENSE = 4000


@cache
def colour_map(name: str) -> Any:
    """Use "viridis" or "cividis", whose lightness rises evenly for any eye. "_r" reverses one."""
    made = pg.colormap.get(name.removesuffix("_r"), skipCache=True)
    if name.endswith("_r"):
        made.reverse()
    return made


def faded(colour: str, alpha: int) -> QColor:
    made = QColor(colour)
    made.setAlpha(alpha)
    return made


def axis(side: str, label: str = "") -> Any:
    made = pg.AxisItem(side, maxTickLength=4)
    made.enableAutoSIPrefix(False)
    made.setStyle(maxTickLevel=1, hideOverlappingLabels=True, tickTextOffset=3)
    made.setLabel(html.escape(label) or None)
    return made


def levels_of(image: Array) -> tuple[float, float]:
    step = max(1, len(image) // 128)
    values = image[::step, ::step]
    if not len(values := values[np.isfinite(values)]):
        return 0.0, 1.0
    low, high = np.quantile(values, [0.005, 0.998])
    return float(low), float(high if high > low else low + 1)


def dot_size(n: int) -> int:
    """A size at which this many dots do not hide each other."""
    return int(np.clip(100 / np.sqrt(n or 1), 3, 8))


class Canvas(pg.GraphicsView):  # type: ignore[misc]
    """While it has a `hint`, it shows that instead."""

    def __init__(self, hint: str = "") -> None:
        super().__init__()
        self.grid = pg.GraphicsLayout()
        self.grid.setContentsMargins(2, 6, 8, 4)
        self.grid.setSpacing(0)
        self.setCentralItem(self.grid)
        self.setMinimumSize(120, 90)
        self.setCacheMode(self.CacheModeFlag.CacheNone)
        self.hint = ""
        self.say(hint)

    def say(self, hint: str) -> None:
        if hint != self.hint:
            self.hint = hint
            self.grid.setVisible(not hint)
            self.viewport().update()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.hint:
            painter = QPainter(self.viewport())
            painter.setPen(QColor(GREY))
            flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
            painter.drawText(self.viewport().rect().adjusted(12, 0, -12, 0), int(flags), self.hint)


class Chart:
    """`begin`, and then add to it. Scroll or drag to zoom, and double-click to see it all."""

    def __init__(self, title: str, *, picture: bool = False, hint: str = "") -> None:
        self.canvas = Canvas(hint)
        self.view = pg.ViewBox(enableMenu=False, lockAspect=picture, invertY=picture)
        if picture:
            self.view.setDefaultPadding(0.005)
        self.x, self.y = axis("bottom"), axis("left")
        self.items: list[Any] = []
        self.title, self._key = Line(title, "font: bold"), Label(wrap=False)
        self._key.setTextFormat(Qt.TextFormat.RichText)
        self._key.setMinimumWidth(1)
        self._key.setContentsMargins(0, 0, 12, 0)
        self._name = title
        self._names: dict[str, str] = {}
        self._bar: tuple[Any, Any, Any] | None = None
        grid = self.canvas.grid
        grid.addItem(self.view, 0, 1)
        for ruler, place in () if picture else ((self.y, (0, 0)), (self.x, (1, 1))):
            ruler.linkToView(self.view)
            grid.addItem(ruler, *place)
        self.canvas.scene().sigMouseClicked.connect(self._clicked)
        top = row(self.title, self._key, grow=self.title)
        self.widget = boxed(column(top, self.canvas, grow=self.canvas))

    def say(self, hint: str) -> None:
        self.begin()
        self.canvas.say(hint)

    def begin(self, x: str = "", y: str = "", title: str | None = None) -> None:
        self.keep(0)
        self._names.clear()
        self._key.clear()
        self.title.setText(title or self._name)
        for ruler, label in ((self.x, x), (self.y, y)):
            if ruler.labelText != html.escape(label):
                ruler.setLabel(html.escape(label))
        self._show_bar(False)
        self.canvas.say("")

    def keep(self, n: int) -> None:
        """Remove all but the first `n` items, which then need not be made again."""
        while len(self.items) > n:
            self.view.removeItem(self.items.pop())

    def add(self, item: Any, colour: str = "", name: str = "", **options: Any) -> Any:
        self.view.addItem(item, **options)
        self.items.append(item)
        if name:
            self._names[name] = colour
            self._key.setText(
                " &nbsp;".join(
                    f'<span style="color: {c}">{html.escape(n)}</span>'
                    for n, c in self._names.items()
                )
            )
        return item

    def line(
        self, x: ArrayLike, y: ArrayLike, colour: str, name: str = "", *, dashed: bool = False
    ) -> Any:
        xs, ys = np.asarray(x, float), np.asarray(y, float)
        pen = pg.mkPen(colour, style=Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine)
        if len(xs) > _DENSE:
            curve = pg.PlotDataItem(xs, ys, pen=pen, connect="finite", downsampleMethod="peak")
            self.add(curve, colour, name).setDownsampling(auto=True)
            return curve
        curve = pg.PlotCurveItem(xs, ys, pen=pen, connect="finite", antialias=len(xs) < 1200)
        return self.add(curve, colour, name)

    def lines(self, x: ArrayLike, ys: Array, colour: str, name: str = "", alpha: int = 255) -> Any:
        """Many rows as one item, which draws much faster."""
        xs = np.broadcast_to(np.asarray(x, float), ys.shape)
        joined = np.ones(ys.shape, bool)
        joined[:, -1] = False
        curve = pg.PlotCurveItem(
            xs.ravel(), ys.ravel(), connect=joined.ravel(), pen=pg.mkPen(faded(colour, alpha))
        )
        return self.add(curve, colour, name)

    def segments(self, x: Array, y: Array, colour: str, name: str = "", alpha: int = 255) -> None:
        """Each row holds the two ends of one."""
        curve = pg.PlotCurveItem(
            1.0 * x.ravel(), 1.0 * y.ravel(), connect="pairs", pen=faded(colour, alpha)
        )
        self.add(curve, colour, name)

    def ticks(self, x: Array, low: Array, high: Array, colour: str, alpha: int = 255) -> None:
        known = np.isfinite(low + high)
        self.segments(np.c_[x, x][known], np.c_[low, high][known], colour, alpha=alpha)

    def band(self, x: Array, low: Array, high: Array, colour: str) -> None:
        edges = [pg.PlotCurveItem(x, y) for y in (low, high)]
        self.add(pg.FillBetweenItem(*edges, brush=faded(colour, 70)))

    def dots(
        self,
        x: ArrayLike,
        y: ArrayLike,
        colour: str,
        name: str = "",
        size: int = 6,
        shape: str = "o",
    ) -> Any:
        dots = pg.ScatterPlotItem(x, y, pen=None, brush=colour, size=size, symbol=shape)
        return self.add(dots, colour, name)

    def rule(self, *, x: float | None = None, y: float | None = None, colour: str = GREY) -> Any:
        pen = pg.mkPen(colour, style=Qt.PenStyle.DotLine)
        rule = pg.InfiniteLine(x if y is None else y, angle=90 if y is None else 0, pen=pen)
        return self.add(rule, ignoreBounds=True)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        colour: str = TEXT,
        anchor: Sequence[float] = (0.5, 0.5),
    ) -> None:
        self.add(label := pg.TextItem(text, colour, anchor=anchor), ignoreBounds=True)
        label.setPos(x, y)

    def image(
        self,
        values: Array,
        *,
        colours: str = "",
        label: str = "",
        levels: tuple[float, float] | None = None,
        over: tuple[Array, Array] | None = None,
        covering: tuple[int, ...] | None = None,
    ) -> Any:
        """`over` holds the centres of its columns and rows; `covering`, a frame's shape."""
        low, high = levels or levels_of(values)
        high = high if high > low else low + 1
        item = self.add(pg.ImageItem(values, levels=(low, high)))
        if covering:
            item.setRect(QRectF(0, 0, covering[1], covering[0]))
        elif over:
            (x, dx), (y, dy) = ((c[0], c[1] - c[0]) for c in over)
            item.setRect(QRectF(x - dx / 2, y - dy / 2, dx * len(over[0]), dy * len(over[1])))
        if colours:
            item.setColorMap(colour_map(colours))
            self.colour_bar(colours, label, low, high)
        return item

    def colour_bar(self, colours: str, label: str, low: float, high: float) -> None:
        _, ramp, ruler = self._show_bar(True)
        ramp.setColorMap(colour_map(colours))
        ruler.setRange(low, high)
        ruler.setLabel(html.escape(label))

    def scale_bar(self, shape: tuple[int, ...]) -> None:
        """In place of a picture's axes."""
        length, x, y = round(float(f"{shape[1] / 5:.0e}")), 0, 1.03 * shape[0]
        self.segments(np.array([[x, x + length]]), np.array([[y, y]]), TEXT)
        self.text(x + length, y, f"{length} px", GREY, (0, 0.5))
        self.dots([0], [1.07 * shape[0]], BASE, size=0)  # leaves room for the text

    def on_drag(self, act: Callable[[Array], object], *, box: bool) -> None:
        """A drag with the left button no longer pans, but gives its (x, y) points to `act`."""
        pan, points = self.view.mouseDragEvent, list[tuple[float, float]]()
        self.view.addItem(outline := pg.PlotCurveItem(pen=TEXT), ignoreBounds=True)
        outline.setZValue(100)

        def drag(event: Any, axis: int | None = None) -> None:
            if event.button() != Qt.MouseButton.LeftButton or axis is not None:
                pan(event, axis)
                return
            event.accept()
            places = [event.buttonDownScenePos()] if event.isStart() else []
            for at in [*places, event.scenePos()]:
                points.append(((at := self.view.mapSceneToView(at)).x(), at.y()))
            (x0, y0), (x1, y1) = points[0], points[-1]
            drawn = [(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)] if box else points
            outline.setData(*np.transpose(drawn))
            if event.isFinish():
                path = np.array(points)
                points.clear()
                outline.setData([], [])
                act(path)

        self.view.mouseDragEvent = drag

    def on_click(self, act: Callable[[float, float], object]) -> None:
        def clicked(event: Any) -> None:
            inside = self.view.sceneBoundingRect().contains(event.scenePos())
            if inside and event.button() == Qt.MouseButton.LeftButton and not event.double():
                at = self.view.mapSceneToView(event.scenePos())
                act(at.x(), at.y())

        self.canvas.scene().sigMouseClicked.connect(clicked)

    def name_rows(self, names: Sequence[str]) -> None:
        """Label the rows or, if there are many, some of them."""
        short = [name if len(name) < 28 else f"{name[:13]}...{name[-12:]}" for name in names]
        self.y.setTicks([list(enumerate(short))[:: -(-len(names) // 12)]])
        self.view.setYRange(-0.5, len(names) - 0.5, padding=0)

    def _show_bar(self, on: bool) -> Any:
        if on and not self._bar:
            box = pg.ViewBox(enableMenu=False, enableMouse=False, defaultPadding=0)
            box.addItem(ramp := pg.ImageItem(np.arange(256, dtype=np.uint8)[:, None]))
            self._bar = box, ramp, axis("right")
            self.canvas.grid.layout.setColumnSpacing(1, 4)
            self.canvas.grid.addItem(box, 0, 2)
            self.canvas.grid.addItem(self._bar[2], 0, 3)
        if self._bar:
            self._bar[0].setFixedWidth(9 * on)
            self._bar[0].setVisible(on)
            self._bar[2].setVisible(on)
        return self._bar

    def _clicked(self, event: Any) -> None:
        if event.double():
            self.view.enableAutoRange()
