"""The rig's plumbing as it stands now. Odor is orange and thick, clean air blue, no flow grey."""

from itertools import pairwise

from PyQt5.QtCore import QPointF, QRectF, Qt
from PyQt5.QtGui import QColor, QPainter, QPaintEvent, QPen
from PyQt5.QtWidgets import QWidget

from rigctl.config.rig import Rig

from .theme import BASE, DIM, GREY, ORANGE, SKY, TEXT

_STILL, _CLEAN, _ODOR = (DIM, 1), (SKY, 2), (ORANGE, 4)
Stream = tuple[str, int]


class FlowDiagram(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._rig: Rig | None = None
        self._now: dict[str, float] = {}
        self._row = self.fontMetrics().height() + 4

    def show_rig(self, rig: Rig | None) -> None:
        self._rig, self._now = rig, {}
        rows = 0
        if rig:
            rows = 2 * len(rig.with_role("carrier")) + 3 * bool(rig.dilutor)
            rows += sum(max(len(self._vials(line)) + 1, 2) for line in rig.odor_lines)
        self.setFixedHeight(rows * self._row + 20 * bool(rig))

    def show_values(self, now: dict[str, float]) -> None:
        """Each signal's latest value, by its name."""
        if now != self._now:
            self._now = now
            self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        painter = QPainter(self)
        painter.fillRect(self.rect(), QColor(BASE))
        if rig := self._rig:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._paint(painter, rig)

    def _paint(self, painter: QPainter, rig: Rig) -> None:
        step, width = self._row, self.width()
        left, join, y = 0.27 * width, 0.69 * width, 8.0
        taps: list[tuple[float, Stream]] = []
        for name in rig.with_role("carrier"):
            taps.append((y + step, stream := self._controller(painter, name, 6, y, left - 20)))
            _pipe(painter, stream, (left - 14, y + step), (join, y + step))
            y += 2 * step
        for line in rig.odor_lines:
            vials = self._vials(line)
            stream = self._controller(painter, line, 6, y + 4, left - 20)
            opened = next((vial for vial in vials if self._on(f"vials.{vial}")), None)
            for k, vial in sorted(enumerate([None, *vials]), key=lambda pair: pair[1] == opened):
                at, into = y + 4 + (k + 0.5) * step, stream if vial == opened else _STILL
                out = _ODOR if vial and into != _STILL else into
                ends = (left - 14, y + 4 + step), (left - 6, y + 4 + step)
                _pipe(painter, into, *ends, (left - 6, at), (left + 2, at))
                _pipe(painter, out, (join - 12, at), (join, at))
                box = QRectF(left + 2, at - step / 2 + 1, join - left - 14, step - 2)
                _box(
                    painter,
                    box,
                    (vial or "bypass") + (" (open)" if vial and vial == opened else ""),
                    out,
                )
                taps.append((at, out))
            y += max(len(vials) + 1, 2) * step

        # The streams gather upwards, into the first carrier's.
        taps.sort()
        for k, ((upper, _), (lower, _)) in enumerate(pairwise(taps), 1):
            _pipe(painter, _strongest(taps[k:]), (join, lower), (join, upper))
        mixed, top, right = _strongest(taps), taps[0][0], join + 26
        to_animal = self._on("final_valve") or not rig.final_valve
        animal = QRectF(right, top - step / 2, width - right - 6, step)
        _pipe(painter, mixed, (join, top), (right - 12, top))
        _pipe(painter, mixed if to_animal else _STILL, (right - 12, top), (right, top))
        _box(painter, animal, "animal", mixed if to_animal else _STILL)
        if rig.final_valve:
            exhaust, low = _STILL if to_animal else mixed, top + 1.5 * step
            _pipe(painter, exhaust, (right - 12, top), (right - 12, low), (right, low))
            _box(painter, animal.translated(0, 1.5 * step), "exhaust", exhaust)
        if rig.dilutor:
            painter.setPen(QColor(GREY))
            painter.drawText(QPointF(6, y + step), "Dilutor, on the way to the animal")
            for k, name in enumerate(rig.dilutor):
                self._controller(painter, name, 6 + k * left, y + step + 5, left - 20)

    def _controller(self, painter: QPainter, name: str, x: float, y: float, width: float) -> Stream:
        """It shows what it measures or, if it cannot, what it was told."""
        assert self._rig
        sccm = self._now.get(name, self._now.get(f"{name}.command"))
        flowing = sccm is not None and sccm > self._rig.flow[name].limits_sccm[0] / 2
        text = f"{name}\n" + ("?" if sccm is None else f"{max(sccm, 0):.0f} sccm")
        _box(painter, QRectF(x, y, width, 2 * self._row - 2), text, _CLEAN if flowing else _STILL)
        return _CLEAN if flowing else _STILL

    def _vials(self, line: str) -> list[str]:
        assert self._rig
        return [vial for vial in self._rig.vials if self._rig.line_of(vial) == line]

    def _on(self, key: str) -> bool:
        return self._now.get(f"{key}.command", 0) > 0


def _strongest(taps: list[tuple[float, Stream]]) -> Stream:
    return max((stream for _, stream in taps), key=lambda stream: stream[1])


def _pipe(painter: QPainter, stream: Stream, *points: tuple[float, float]) -> None:
    painter.setPen(QPen(QColor(stream[0]), stream[1]))
    for start, end in pairwise(points):
        painter.drawLine(QPointF(*start), QPointF(*end))


def _box(painter: QPainter, box: QRectF, text: str, stream: Stream) -> None:
    painter.setPen(QPen(QColor(stream[0]), 1))
    painter.setBrush(QColor(ORANGE if stream == _ODOR else BASE))
    painter.drawRoundedRect(box, 3, 3)
    painter.setPen(QColor({_ODOR: "black", _CLEAN: TEXT, _STILL: GREY}[stream]))
    metrics, room = painter.fontMetrics(), int(box.width()) - 4
    lines = (metrics.elidedText(t, Qt.TextElideMode.ElideMiddle, room) for t in text.split("\n"))
    painter.drawText(box, int(Qt.AlignmentFlag.AlignCenter), "\n".join(lines))
