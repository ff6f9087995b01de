"""Small parts that every panel uses. Whatever text they are given stays text."""

import html
from collections.abc import Callable, Iterable
from pathlib import Path

from PyQt5.QtCore import Qt, QUrl
from PyQt5.QtGui import QDesktopServices, QPainter, QPaintEvent, QWheelEvent
from PyQt5.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QDialog,
    QDoubleSpinBox,
    QFileDialog,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMessageBox,
    QPlainTextEdit,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

Part = QWidget | QLayout | str | None
"""A text becomes a label, and None a stretch."""


class Label(QLabel):
    def __init__(self, text: str = "", style: str = "", *, wrap: bool = True) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(wrap)
        self.setText(text)
        if style:
            self.setStyleSheet(style)
        if wrap:  # a long path must not widen its panel
            self.setMinimumWidth(40)
            self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)

    def say(self, text: str) -> None:
        """Show a text. With none, the label takes no room."""
        self.setText(text)
        self.setVisible(bool(text))


class Line(Label):
    """One line, shortened to the room that it has."""

    def __init__(self, text: str = "", style: str = "") -> None:
        super().__init__(text, style, wrap=False)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        room, middle = self.contentsRect(), Qt.TextElideMode.ElideMiddle
        text = self.fontMetrics().elidedText(
            " ".join(self.text().splitlines()), middle, room.width()
        )
        QPainter(self).drawText(room, int(Qt.AlignmentFlag.AlignVCenter), text)


class Text(QPlainTextEdit):
    def __init__(self, hint: str) -> None:
        super().__init__()
        self.setReadOnly(True)
        self.setPlaceholderText(hint)

    def say(self, text: str) -> None:
        """Show a text, and keep the scroll position."""
        if text != self.toPlainText():
            place = self.verticalScrollBar().value()
            self.setPlainText(text)
            self.verticalScrollBar().setValue(place)


class Choice(QComboBox):
    def __init__(self, items: Iterable[str] = (), letters: int = 8) -> None:
        super().__init__()
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(letters)
        self.addItems(list(items))

    def offer(self, items: Iterable[str]) -> None:
        """Change the items, and keep the choice if it is still among them."""
        if (wanted := list(items)) != [self.itemText(k) for k in range(self.count())]:
            chosen = self.currentText()
            self.clear()
            self.addItems(wanted)
            self.setCurrentText(chosen)

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        assert event
        event.ignore()  # scrolling through a panel must not change a setting


class Pages(Choice):
    """A page selector, for data too long to draw whole. It is hidden if there is one page."""

    def __init__(self) -> None:
        super().__init__(letters=10)
        self.make(1)

    def make(self, n: int) -> None:
        self.offer(f"Part {k + 1}" for k in range(n))
        self.setVisible(n > 1)


class Number(QDoubleSpinBox):
    def __init__(self, value: float, low: float, high: float, unit: str, decimals: int = 1) -> None:
        super().__init__()
        self.setDecimals(decimals)
        self.setRange(low, high)
        self.setValue(value)
        self.setSuffix(f" {unit}" if unit else "")
        self.setKeyboardTracking(False)

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        assert event
        event.ignore()


def tip(text: str) -> str:
    """Text as a tooltip, escaped, since Qt guesses whether a tooltip is HTML."""
    return f'<p style="white-space: pre-wrap">{html.escape(text)}</p>' if text else ""


def button(text: str, act: Callable[[], object], hint: str = "", key: str = "") -> QPushButton:
    made = QPushButton(text.replace("&", "&&") + (f" ({key})" if key else ""))
    made.setToolTip(tip(hint))
    made.setProperty("key", key)  # the window presses it, whichever panel is in front
    made.clicked.connect(lambda: act())
    return made


def switch(text: str, act: Callable[[bool], object], hint: str = "") -> QPushButton:
    made = button(text, lambda: act(made.isChecked()), hint)
    made.setCheckable(True)
    return made


def heading(text: str) -> Label:
    return Label(text, "font: bold; padding-top: 4px", wrap=False)


def row(*parts: Part, grow: Part = None) -> QBoxLayout:
    return _fill(QHBoxLayout(), parts, grow)


def column(*parts: Part, grow: Part = None) -> QBoxLayout:
    return _fill(QVBoxLayout(), parts, grow)


def boxed(layout: QLayout) -> QWidget:
    box = QWidget()
    box.setLayout(layout)
    return box


def scrolled(widget: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setWidget(widget)
    return area


def enable(on: object, *widgets: QWidget) -> None:
    for widget in widgets:
        widget.setEnabled(bool(on))


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes > 59 else f"{minutes}:{rest:02}"
    )


def pick(
    parent: QWidget,
    title: str,
    near: Path,
    then: Callable[[Path], object],
    *,
    pattern: str = "",
    new: bool = False,
) -> None:
    """Ask for a file, for a `new` name or, with neither that nor a pattern, for a folder."""
    dialog = QFileDialog(parent.window(), title, str(near), pattern)
    # The system's own dialog would keep Esc and the stop button from us.
    dialog.setOption(QFileDialog.Option.DontUseNativeDialog)
    if new:
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)  # nothing is overwritten
    elif pattern:
        dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    else:
        dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.fileSelected.connect(lambda name: then(Path(name)))
    _show(dialog)


def reveal(made: Path | None) -> None:
    """Open a page or a folder, or else the folder that holds the file."""
    if made:
        shown = made if made.suffix == ".html" or made.is_dir() else made.parent
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(shown.resolve())))


def confirm(parent: QWidget, question: str, answer: str, then: Callable[[], object]) -> None:
    box = QMessageBox(QMessageBox.Icon.Question, "rigctl", "", parent=parent.window())
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(question)
    box.addButton(answer, QMessageBox.ButtonRole.AcceptRole).clicked.connect(lambda: then())
    box.setDefaultButton(box.addButton(QMessageBox.StandardButton.Cancel))
    _show(box)


def _show(dialog: QDialog) -> None:
    """No dialog is modal, so the stop button can always be pressed."""
    dialog.setWindowModality(Qt.WindowModality.NonModal)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.finished.connect(dialog.deleteLater)
    dialog.show()


def _fill(layout: QBoxLayout, parts: Iterable[Part], grow: Part) -> QBoxLayout:
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(5)
    for part in parts:
        if part is None:
            layout.addStretch(1)
        elif isinstance(part, QLayout):
            layout.addLayout(part, int(part is grow))
        else:
            widget = Label(part, wrap=False) if isinstance(part, str) else part
            layout.addWidget(widget, int(part is grow))
    return layout
