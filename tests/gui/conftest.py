import time

import pytest
from PyQt5.QtCore import QEvent, QPointF, Qt
from PyQt5.QtGui import QMouseEvent
from PyQt5.QtWidgets import QApplication, QFileDialog, QLineEdit, QMessageBox, QPlainTextEdit

from rigctl.gui.state.rig_state import SimulationOptions
from rigctl.gui.widgets.theme import darken
from rigctl.gui.window import Window


class User:
    """Does what a person can do: click, type, drag and look."""

    def __init__(self, qtbot, folder, **simulation):
        self.qtbot, self.folder = qtbot, folder
        self.window = Window(folder / "home", SimulationOptions(**simulation))
        self.app_state, self.bar = self.window.app_state, self.window.bar
        self.window.showNormal()
        self.window.resize(1366, 700)

    def sees(self, condition):
        """A new complaint ends the wait early, unless it is what was waited for."""
        known, deadline = self.app_state.messages.problem, time.monotonic() + 60
        while not condition():
            if self.app_state.messages.problem not in ("", known):
                deadline = min(deadline, time.monotonic() + 5)
            assert time.monotonic() < deadline, (
                self.app_state.messages.problem,
                self.app_state.messages.alarms,
            )
            self.qtbot.wait(20)

    def lets_pass(self, seconds):
        """On the rig's clock."""
        ring = self.app_state.rings["control"]
        until = ring.head + 1000 * seconds
        self.sees(lambda: ring.head > until)

    def click(self, button, then=lambda: True):
        self.sees(lambda: button.isEnabled() and not button.visibleRegion().isEmpty())
        self.qtbot.mouseClick(button, Qt.LeftButton)
        self.sees(then)

    def press(self, key, button):
        self.sees(button.isEnabled)
        with self.qtbot.waitActive(self.window):
            self.window.activateWindow()
        self.qtbot.keyClick(self.window, key)

    def show(self, *titles):
        for title in titles:
            self.window.bring(title)

    def type(self, box, text):
        box.selectAll()
        self.qtbot.keyClick(box, Qt.Key_Delete)
        for number, line in enumerate(str(text).split("\n")):
            if number:
                self.qtbot.keyClick(box, Qt.Key_Return)
            self.qtbot.keyClicks(box, line)

    def fill(self, form, **values):
        for key, text in values.items():
            self.type(form.locate(key)[0].findChild((QLineEdit, QPlainTextEdit)), text)

    def dialog(self, kind):
        self.sees(lambda: any(d.isVisible() for d in self.window.findChildren(kind)))
        return next(d for d in self.window.findChildren(kind) if d.isVisible())

    def pick(self, button, path):
        self.click(button)
        dialog = self.dialog(QFileDialog)
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()

    def answer(self, text):
        box = self.dialog(QMessageBox)
        self.click(next(button for button in box.buttons() if text in button.text()))

    def choose_trial(self, table, row):
        self.sees(lambda: len(table.rows) > row)
        table.scrollTo(cell := table.model().index(row, 0))
        self.qtbot.mouseClick(table.viewport(), Qt.LeftButton, pos=table.visualRect(cell).center())

    def drag(self, chart, *points):
        """In the chart's own units. One point is a click."""
        self.qtbot.wait(100)
        spots = [chart.canvas.mapFromScene(chart.view.mapViewToScene(QPointF(*p))) for p in points]
        left, none, viewport = Qt.LeftButton, Qt.NoButton, chart.canvas.viewport()
        steps = [(QEvent.MouseMove, spots[0], none, none)]
        steps += [(QEvent.MouseButtonPress, spots[0], left, left)]
        steps += [(QEvent.MouseMove, spot, none, left) for spot in spots[1:]]
        for kind, at, *buttons in [*steps, (QEvent.MouseButtonRelease, spots[-1], left, none)]:
            event = QMouseEvent(kind, at, viewport.mapToGlobal(at), *buttons, Qt.NoModifier)
            QApplication.sendEvent(viewport, event)
            self.qtbot.wait(25)

    def connect(self, kind, protocol, **values):
        window = self.window
        self.click(window.start.practice[kind], lambda: window.protocol.files.count())
        self.type(window.subject.folder, self.folder)
        self.choose_protocol(protocol, **values)

    def choose_protocol(self, name, **values):
        panel = self.window.protocol
        self.show("Protocol")
        panel.files.activated.emit(panel.files.findText(name))
        self.sees(lambda: panel.form and self.app_state.draft.path.name == name)
        self.fill(panel.form, **values)

    def leave(self):
        self.window.quit()
        self.sees(lambda: not self.window.isVisible())


@pytest.fixture
def sit_down(qapp, qtbot, tmp_path):
    """Opens a window. Its rig is not in real time, so that it waits for a busy machine."""
    users = []
    darken(qapp)

    def make(speed=4, **simulation):
        users.append(User(qtbot, tmp_path, speed=speed, seed=7, **simulation))
        return users[-1]

    yield make
    for user in users:
        user.leave()
        user.window.deleteLater()
