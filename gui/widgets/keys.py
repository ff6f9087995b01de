"""Esc and the stop button, ahead of any dialog, menu or list that would swallow them."""

from collections.abc import Callable

from PyQt5.QtCore import QEvent, QObject, Qt, QTimer
from PyQt5.QtGui import QKeyEvent, QMouseEvent, QShowEvent
from PyQt5.QtWidgets import QApplication, QMessageBox, QWidget

_KEYS = (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress)


class Emergency(QObject):
    """Filters the whole application's events, and lets them all through."""

    def __init__(
        self, button: QWidget, stop: Callable[[], None], say: Callable[[str], None]
    ) -> None:
        super().__init__(button)
        self._button, self._stop, self._say = button, stop, say

    def eventFilter(self, target: QObject | None, event: QEvent | None) -> bool:
        if isinstance(event, QKeyEvent):
            if event.key() == Qt.Key.Key_Escape and event.type() in _KEYS:
                self._stop()
        elif isinstance(event, QMouseEvent) and event.type() == QEvent.Type.MouseButtonPress:
            popup, at = QApplication.activePopupWidget(), event.globalPos()
            beside = popup and not popup.geometry().contains(at)
            if beside and self._button.rect().contains(self._button.mapFromGlobal(at)):
                self._stop()
        elif isinstance(event, QShowEvent) and isinstance(target, QMessageBox):
            # A file dialog's own warning is modal, and would keep clicks from the stop button.
            only_warns = len(target.buttons()) == 1
            if target.isModal() and only_warns:
                self._say(target.text())
                QTimer.singleShot(0, target.close)
        return False
