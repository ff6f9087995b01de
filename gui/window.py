"""The main window: the run bar above, and dockable panels below."""

from functools import partial
from pathlib import Path

from PyQt5.QtCore import QByteArray, Qt, QTimer
from PyQt5.QtGui import QCloseEvent, QKeySequence
from PyQt5.QtWidgets import (
    QApplication,
    QDialog,
    QDockWidget,
    QMainWindow,
    QPushButton,
    QShortcut,
    QStackedWidget,
    QTabWidget,
    QWidget,
)

from .panels.analysis_panel import analysis_panels
from .panels.base import Panel
from .panels.commission import CommissionPanel
from .panels.preview import Preview
from .panels.protocol_panel import ProtocolPanel
from .panels.review import Review
from .panels.rig_panel import RigPanel
from .panels.roi_editor import RoiEditor
from .panels.run_bar import RunBar
from .panels.run_panel import RunPanel
from .panels.scope import Scope
from .panels.spike_editor import SpikeEditor
from .panels.start import StartScreen, open_session
from .panels.subject_panel import SubjectPanel
from .panels.trial_view import TrialView
from .state.app_state import AppState
from .state.preferences import Preferences
from .state.rig_state import SimulationOptions
from .widgets.basic import Line, boxed, column, confirm
from .widgets.keys import Emergency
from .widgets.theme import GREY

FRAME_MS = 30
_REFRESH_FRAMES = 3
_LAYOUT_VERSION = 1


class Window(QMainWindow):
    def __init__(
        self, home: Path | None = None, simulation: SimulationOptions | None = None
    ) -> None:
        """`home` is where it keeps what it remembers."""
        super().__init__()
        self.app_state = app_state = AppState(Preferences(home), simulation or SimulationOptions())
        self.bar, self.start, self.news = (
            RunBar(app_state),
            StartScreen(app_state),
            Line("", f"color: {GREY}"),
        )
        self.rig, self.subject = RigPanel(app_state), SubjectPanel(app_state)
        self.protocol, self.run, self.review = (
            ProtocolPanel(app_state),
            RunPanel(app_state),
            Review(app_state),
        )
        self.scope, self.preview, self.trial = (
            Scope(app_state),
            Preview(app_state),
            TrialView(app_state),
        )
        self.analyses = dict(analysis_panels(app_state))
        self.spikes, self.rois = SpikeEditor(app_state), RoiEditor(app_state)
        self.commission = CommissionPanel(app_state)
        self._sides: tuple[list[Panel], ...] = (
            [self.rig, self.subject, self.protocol, self.run, self.review],
            [
                self.scope,
                self.preview,
                *self.analyses.values(),
                self.trial,
                self.spikes,
                self.rois,
                self.commission,
            ],
        )
        self.panels = [panel for side in self._sides for panel in side]
        self.docks: dict[str, QDockWidget] = {}
        self._no_bars: dict[QDockWidget, QWidget] = {}
        self._area, self._pages = QMainWindow(), QStackedWidget()
        self._pages.addWidget(self.start)
        self._pages.addWidget(self._area)
        self.news.setContentsMargins(6, 0, 6, 3)
        self.setCentralWidget(boxed(column(self.bar, self._pages, self.news, grow=self._pages)))
        self.setWindowTitle("rigctl")
        self._make_docks()
        self._make_menus()
        self._make_keys()
        self._restore_geometry()

        self._frames, self._leaving = 0, False
        app_state.wanted.connect(self.bring)
        self._timer = QTimer(self)
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._tick)
        self._timer.start(FRAME_MS)
        self._refresh()

    def bring(self, title: str) -> None:
        if title in self.docks:
            self._pages.setCurrentWidget(self._area)
            if not self._sized:  # docks take a size only once they are on the screen
                self._restore_layout()
            self.docks[title].show()
            self.docks[title].raise_()
        elif self.app_state.unsaved:
            question = "The protocol has changes that are not saved."
            confirm(self, question, "Discard them, and disconnect", self._back_to_start)
        else:
            self._back_to_start()

    def quit(self) -> None:
        """Make the rig safe, store what was recorded, and close, without asking."""
        self._leaving = True
        self.app_state.stop()

    def closeEvent(self, event: QCloseEvent | None) -> None:
        assert event
        app_state = self.app_state
        if self._leaving and not (app_state.rig.engine or app_state.tasks.threads_are_busy):
            self._timer.stop()
            self.scope.silence()
            app_state.preferences.settings.setValue("geometry", self.saveGeometry())
            if self._sized:
                app_state.preferences.settings.setValue(
                    "layout", self._area.saveState(_LAYOUT_VERSION)
                )
            self.review.drop_work()
            app_state.close()
            self._app.removeEventFilter(self._emergency)
            for other in (*self.docks.values(), *self.findChildren(QDialog)):
                other.close()
            return
        event.ignore()
        reasons = ["The rig is recording, and will be stopped."] if app_state.recording else []
        if app_state.tasks.slow.doing:
            reasons.append(f'"{app_state.tasks.slow.doing}" will be cancelled.')
        if app_state.unsaved:
            reasons.append("The protocol has changes that are not saved.")
        if self.rois.unapplied:
            reasons.append("Some edited ROIs have not been applied.")
        if reasons and not self._leaving:
            confirm(self, "\n".join(reasons), "Stop and close", self.quit)
        else:
            self.quit()

    def _back_to_start(self) -> None:
        if self.app_state.recording:  # it began while the question was open
            return
        self.app_state.rig.close()
        self._pages.setCurrentWidget(self.start)

    def _tick(self) -> None:
        self._frames += 1
        if not self._frames % _REFRESH_FRAMES:
            self._refresh()
        self.scope.play()
        for panel in filter(_in_sight, self.panels):
            panel.draw()

    def _refresh(self) -> None:
        app_state = self.app_state
        app_state.poll()
        self.bar.refresh()
        self.news.setText(
            app_state.tasks.reader.doing or app_state.tasks.slow.doing or app_state.messages.news
        )
        if self._leaving:
            self._leave()
        self._other_rig.setEnabled(not (app_state.recording or app_state.tasks.rig.doing))
        self._show_title_bars()
        if self.start.isVisible():
            self.start.refresh()
        for panel in self.panels:
            panel.refresh_controls()
            if _in_sight(panel):
                panel.refresh()

    def _leave(self) -> None:
        app_state = self.app_state

        def stay(problem: str) -> None:
            """The user must learn that the rig could not be made safe."""
            self._leaving = False
            app_state.messages.alarm(problem)

        if app_state.rig.engine:
            app_state.rig.close(failed=stay)
        elif not app_state.tasks.threads_are_busy:
            self.close()

    def _make_docks(self) -> None:
        self._area.setWindowFlags(Qt.WindowType.Widget)
        self._area.setDockNestingEnabled(True)
        self._area.setTabPosition(
            Qt.DockWidgetArea.AllDockWidgetAreas, QTabWidget.TabPosition.North
        )
        for panel in self.panels:
            dock = self.docks[panel.title] = QDockWidget(panel.title)
            dock.setObjectName(panel.title)
            dock.setWidget(panel)
            self._no_bars[dock] = boxed(column())
            dock.visibilityChanged.connect(partial(_came_up, panel))
        self.reset_layout()

    def reset_layout(self) -> None:
        firsts = [self.docks[side[0].title] for side in self._sides]
        for dock in self.docks.values():
            dock.setFloating(False)
            self._area.removeDockWidget(dock)
        for first in firsts:
            self._area.addDockWidget(Qt.DockWidgetArea.LeftDockWidgetArea, first)
        self._area.splitDockWidget(firsts[0], firsts[1], Qt.Orientation.Horizontal)
        for first, side in zip(firsts, self._sides, strict=True):
            for panel in side[1:]:
                self._area.tabifyDockWidget(first, self.docks[panel.title])
        for dock in self.docks.values():
            dock.show()
        for first in firsts:
            first.raise_()
        self._size_docks()

    def _size_docks(self) -> None:
        firsts = [self.docks[side[0].title] for side in self._sides]
        self._area.resizeDocks(firsts, [410, self.width() - 420], Qt.Orientation.Horizontal)
        self._sized = self._area.isVisible()

    def _show_title_bars(self) -> None:
        """Hide the title bar of a tabbed panel, since its tab names it already."""
        for dock in self.docks.values():
            bare = not self.movable.isChecked() and bool(self._area.tabifiedDockWidgets(dock))
            if bare != bool(dock.titleBarWidget()):
                dock.setTitleBarWidget(self._no_bars[dock] if bare else None)  # type: ignore[arg-type]

    def _make_menus(self) -> None:
        files, view = (self.menuBar().addMenu(title) for title in ("&File", "&View"))
        files.addAction("&Open a session...", partial(open_session, self, self.app_state), "Ctrl+O")
        self._other_rig = files.addAction("Choose &another rig...", partial(self.bring, "Start"))
        files.addAction("&Quit").triggered.connect(self.close)
        for title in self.docks:
            view.addAction(title, partial(self.bring, title))
        view.addSeparator()
        self.movable = view.addAction("&Move the panels")
        self.movable.setCheckable(True)
        self.movable.toggled.connect(self._show_title_bars)
        view.addAction("&Reset the layout", self.reset_layout)

    def _make_keys(self) -> None:
        for button in self.findChildren(QPushButton):
            if key := button.property("key"):
                shortcut = QShortcut(QKeySequence(key), self, button.click)
                shortcut.setContext(Qt.ShortcutContext.ApplicationShortcut)
                shortcut.setAutoRepeat(False)  # a foot stays on its switch for long
        app = QApplication.instance()
        assert app
        self._app = app
        self._emergency = Emergency(
            self.bar.stop, self.app_state.stop, self.app_state.messages.complain
        )
        app.installEventFilter(self._emergency)

    def _restore_geometry(self) -> None:
        geometry = self.app_state.preferences.settings.value("geometry")
        if not (isinstance(geometry, QByteArray) and self.restoreGeometry(geometry)):
            self.resize(1366, 700)
            self.setWindowState(Qt.WindowState.WindowMaximized)

    def _restore_layout(self) -> None:
        layout = self.app_state.preferences.settings.value("layout")
        if isinstance(layout, QByteArray) and self._area.restoreState(layout, _LAYOUT_VERSION):
            self._sized = True
        else:
            self._size_docks()


def _came_up(panel: Panel, seen: bool) -> None:
    if seen:
        panel.came_up()
        panel.refresh()  # so that it never shows, or acts on, what is no longer so


def _in_sight(panel: Panel) -> bool:
    """Whether a panel can be seen. Qt calls a tab at the back visible too."""
    return not panel.visibleRegion().isEmpty()
