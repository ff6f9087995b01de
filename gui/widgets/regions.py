"""ROIs on a picture. Only the screen's pixels are coloured, so a large image costs no more."""

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import QRectF, Qt
from PyQt5.QtGui import QColor, QFont, QImage, QPainter

from rigctl.analysis.imaging import rois
from rigctl.core.arrays import Array

_NUMBERED = 120


class Regions(pg.GraphicsObject):  # type: ignore[misc]
    def __init__(
        self,
        labels: Array,
        ids: Array,
        colour: str,
        *,
        only: Array | None = None,
        fills: Array | None = None,
    ) -> None:
        """Outlines and numbers each ROI, or boldly outlines those whose numbers are in `only`.

        `fills` holds each one's RGBA bytes.
        """
        super().__init__()
        self._labels, self._ids, self._only = labels, ids, only
        self._edge, self._fills = QColor(colour).getRgb(), np.zeros((len(ids) + 1, 4), np.uint8)
        self._fills[1:] = 0 if fills is None else fills

    def boundingRect(self) -> QRectF:
        return QRectF(0, 0, *self._labels.shape[::-1])

    def paint(self, painter: QPainter, *_: object) -> None:
        seen = self.boundingRect() & self.viewRect()
        if (box := painter.transform().mapRect(seen).toRect()).isEmpty():
            return
        rows = seen.top() + (np.arange(box.height()) + 0.5) * seen.height() / box.height()
        columns = seen.left() + (np.arange(box.width()) + 0.5) * seen.width() / box.width()
        labels = self._labels[rows.astype(int)[:, None], columns.astype(int)]
        numbers = np.searchsorted(self._ids, labels, "right")  # from 1, and 0 is no ROI
        pixels = self._fills.take(numbers, axis=0)
        if self._only is None:
            pixels[_borders(numbers)] = self._edge
        else:
            edges = _borders(numbers * np.isin(numbers, self._only + 1))
            edges[1:, 1:] |= edges[:-1, :-1]
            pixels[edges] = self._edge
        painter.resetTransform()
        painter.drawImage(
            box, pg.functions.ndarray_to_qimage(pixels, QImage.Format.Format_RGBA8888)
        )
        if self._only is None:
            painter.translate(box.topLeft())
            _number(painter, numbers[::2, ::2])


def _borders(numbers: Array) -> Array:
    """The pixels that differ from the one below, or from the one to the right."""
    edges = np.zeros(numbers.shape, bool)
    edges[:-1] = numbers[1:] != numbers[:-1]
    edges[:, :-1] |= numbers[:, 1:] != numbers[:, :-1]
    return edges


def _number(painter: QPainter, every_other: Array) -> None:
    if len(numbers := rois.ids(every_other) - 1) > _NUMBERED:
        return  # until the user zooms in
    painter.setFont(QFont(painter.font().family(), 8))
    painter.setPen(QColor("white"))
    centred = int(Qt.AlignmentFlag.AlignCenter)
    for text, (y, x) in zip(map(str, numbers), 2 * rois.centres(every_other), strict=True):
        place = painter.boundingRect(QRectF(x, y, 1, 1), centred, text)
        painter.fillRect(place.adjusted(0, 2, 0, -2), QColor(0, 0, 0, 130))  # glomeruli are bright
        painter.drawText(place, centred, text)
