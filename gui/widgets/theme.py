"""Colours for a dark room. They are Okabe and Ito's, which colour-blind eyes can tell apart."""

from PyQt5.QtGui import QColor, QPalette
from PyQt5.QtWidgets import QApplication

ORANGE, SKY, GREEN, YELLOW = "#E69F00", "#56B4E9", "#009E73", "#F0E442"
BLUE, VERMILION, PINK = "#0072B2", "#D55E00", "#CC79A7"
TEXT, GREY, DIM, WINDOW, BASE = "#dcdde0", "#9a9da3", "#55585e", "#24262a", "#17181b"
RED, ERROR = "#b3261e", "#ff9d73"
CYCLE = (SKY, ORANGE, GREEN, PINK, YELLOW, VERMILION, BLUE, TEXT)

_STYLE = f"""
QTabBar::tab {{ padding: 4px 11px; background: {WINDOW}; color: {GREY} }}
QTabBar::tab:selected {{ background: #3a3d42; color: white; border-bottom: 2px solid {SKY} }}
QPushButton:checked {{ background: {BLUE}; color: white }}
QCheckBox::indicator {{ border: 1px solid {GREY}; background: {BASE} }}
QCheckBox::indicator:checked {{ background: {SKY} }}
QToolTip {{ background: {BASE}; color: {TEXT}; border: 1px solid {DIM} }}
"""


def darken(app: QApplication) -> None:
    app.setStyle("Fusion")
    palette, role = QPalette(QColor("#3a3d42"), QColor(WINDOW)), QPalette.ColorRole
    for text in (role.Text, role.WindowText, role.ButtonText):
        palette.setColor(text, QColor(TEXT))
        palette.setColor(QPalette.ColorGroup.Disabled, text, QColor("#74777d"))
    palette.setColor(role.Base, QColor(BASE))
    palette.setColor(role.Highlight, QColor(BLUE))
    palette.setColor(role.PlaceholderText, QColor(GREY))
    app.setPalette(palette)
    app.setStyleSheet(_STYLE)
