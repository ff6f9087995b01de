"""The first screen: which rig, or which session."""

from functools import partial
from pathlib import Path

from PyQt5.QtWidgets import QPushButton, QWidget

from rigctl.api.rig import init
from rigctl.core import registry

from ..state.app_state import AppState
from ..widgets.basic import Choice, Label, boxed, button, column, enable, pick, row
from ..widgets.theme import GREY


class StartScreen(QWidget):
    def __init__(self, app_state: AppState) -> None:
        super().__init__()
        self._app_state = app_state
        kinds = registry.names("starter")
        self.practice = {k: button(f"Simulated {k} rig", partial(self._practise, k)) for k in kinds}
        self.rigs, self.browse = Choice(), button("Browse...", self._browse)
        self.connect_rig = button("Connect", partial(self._connect, False))
        self.simulate = button("Simulate it", partial(self._connect, True), "Rehearse on this rig.")
        self.review = button("Open a session...", lambda: open_session(self, app_state))
        makers = [button(f"New {k} rig...", partial(self._make, k)) for k in kinds]
        for large in (*self.practice.values(), self.connect_rig, self.simulate, self.review):
            large.setMinimumSize(150, 40)
        page = boxed(
            column(
                None,
                *_section("Your rig", "A rig file says which devices there are, and their wiring."),
                row(self.rigs, self.browse, grow=self.rigs),
                row(self.connect_rig, self.simulate, None, *makers),
                *_section("No hardware?", "Everything works on an emulated rig and animal."),
                row(*self.practice.values(), None),
                *_section("Recorded data", "Browse trials, correct, replay, report and export."),
                row(self.review, None),
                None,
                None,
            )
        )
        page.setFixedWidth(620)
        self.setLayout(row(None, page, None))

    def refresh(self) -> None:
        free = not self._app_state.tasks.rig.doing
        self.rigs.offer(self._app_state.rig.recent_paths)
        enable(free, *self.findChildren(QPushButton))
        enable(free and self.rigs.count(), self.connect_rig, self.simulate)

    def choose(self, path: Path) -> None:
        self._app_state.rig.add_to_recent(path)
        self.refresh()
        self.rigs.setCurrentIndex(0)

    def _connect(self, sim: bool) -> None:
        self._app_state.rig.connect_to(Path(self.rigs.currentText()), sim)

    def _practise(self, kind: str) -> None:
        self._app_state.rig.connect_to(self._app_state.preferences.practice_rig(kind), True)

    def _browse(self) -> None:
        near = Path(self.rigs.currentText()).parent
        pick(self, "Open a rig file", near, self.choose, pattern="Rig files (*.toml)")

    def _make(self, kind: str) -> None:
        def made(folder: Path) -> None:
            self.choose(folder / "rig.toml")
            self._app_state.messages.news = (
                f"Edit {folder / 'rig.toml'} to match your wiring before you use it."
            )

        def chosen(folder: Path) -> None:
            self._app_state.tasks.chores.do(init, kind, folder, then=lambda _: made(folder))

        pick(self, "A folder for the rig's files", Path.cwd(), chosen)


def open_session(parent: QWidget, app_state: AppState) -> None:
    def chosen(path: Path) -> None:
        # A session is a folder, so it is easy to step inside it by mistake.
        app_state.view.open(next((p for p in (path, *path.parents) if p.suffix == ".zarr"), path))

    near = app_state.view.stored.path.parent if app_state.view.stored else app_state.folder
    pick(parent, "Open a session (a .zarr folder)", near, chosen)


def _section(title: str, hint: str) -> tuple[Label, Label]:
    return Label(title, "font: bold 13pt; padding: 22px 0 0 -3px"), Label(hint, f"color: {GREY}")
