"""Starts the window."""

import signal
from pathlib import Path

import pyqtgraph
from PyQt5.QtCore import Qt
from PyQt5.QtGui import QColor, QPalette
from PyQt5.QtWidgets import QApplication

from .window import Window


def main(rig: Path | None, sim: bool) -> None:
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_EnableHighDpiScaling)
    app = pyqtgraph.mkQApp("rigctl")
    darken(app)
    window = Window(rig, sim)
    signal.signal(signal.SIGINT, lambda *_: window.quit())
    window.show()
    app.exec()


def darken(app: QApplication) -> None:
    """Rig rooms are dark."""
    app.setStyle("Fusion")
    palette = QPalette(QColor("#3a3d42"), QColor("#24262a"))
    palette.setColor(QPalette.ColorRole.Base, QColor("#17181b"))
    palette.setColor(QPalette.ColorRole.Highlight, QColor("#0072B2"))
    palette.setColor(QPalette.ColorRole.PlaceholderText, QColor("#9a9da3"))
    app.setPalette(palette)
