"""Chooses, edits and saves a protocol file."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PyQt5.QtCore import QTimer
from PyQt5.QtWidgets import QMenu, QPushButton, QWidget

from rigctl.core import registry
from rigctl.delivery.plan import Plan
from rigctl.model.results import counted

from ..state import protocol_file
from ..state.app_state import AppState
from ..state.protocol_file import ProtocolDraft
from ..widgets.basic import (
    Choice,
    Label,
    boxed,
    button,
    column,
    confirm,
    enable,
    pick,
    row,
    scrolled,
)
from ..widgets.forms import Form, Schema
from ..widgets.theme import ERROR, GREY, SKY
from .base import Panel

_TOML = "Protocol files (*.toml)"


class ProtocolPanel(Panel):
    title = "Protocol"

    def __init__(self, app_state: AppState) -> None:
        super().__init__(app_state)
        self.form: Form | None = None
        self.files, self._paths = Choice(), list[Path]()
        self.new, self.kinds = QPushButton("New"), QMenu(self)
        self.new.setMenu(self.kinds)
        for kind in registry.names("protocol"):
            self.kinds.addAction(kind.replace("&", "&&")).setData(kind)
        self.open = button("Open...", self._pick)
        self.save = button("Save", self._save, "Write the changes, and keep the file's comments.")
        self.save_as = button("Save as...", self._save_as)
        self.error, self.summary = Label(style=f"color: {ERROR}"), Label()
        self._area, self._help = scrolled(QWidget()), Label(style=f"color: {SKY}")
        self._state = Label(style=f"color: {GREY}", wrap=False)
        self.stack(
            row(self.files, self.open, self.new, grow=self.files),
            self._area,
            self._help,
            self.error,
            self.summary,
            row(self._state, None, self.save, self.save_as),
            grow=self._area,
        )
        self._typing = QTimer(self)
        self._typing.setSingleShot(True)
        self._typing.timeout.connect(self._check)
        self.files.activated.connect(lambda k: self.load(self._paths[k]))
        self.kinds.triggered.connect(
            lambda action: self._fetch(
                protocol_file.blank, action.data(), app_state.rig.path.parent
            )
        )
        self._show(None)

    def rig_changed(self) -> None:
        def listed(paths: list[Path]) -> None:
            self._paths = paths
            if (last := Path(self.app_state.rig.recall("protocol", ""))).is_file():
                self.load(last)
            elif len(paths) == 1:
                self.load(paths[0])
            else:
                self._list()

        self._paths = []
        self._show(None)
        if self.app_state.rig.engine:
            self.app_state.tasks.checker.do(
                protocol_file.beside, self.app_state.rig.path, then=listed
            )

    def load(self, path: Path) -> None:
        self._fetch(protocol_file.read, path)

    def refresh(self) -> None:
        if self.changed("focus", self.form, self.window().focusWidget()):
            self._help.say(self.form.about_focus() if self.form else "")

    def refresh_controls(self) -> None:
        app_state = self.app_state
        if self.changed(
            "inputs",
            app_state.seed,
            app_state.folder,
            id(app_state.rig.engine and app_state.rig.engine.rig),
        ):
            self._typing.start(0)
        # A slip of the finger can ask for millions of trials. Do not wait for those.
        app_state.tasks.checker.abandon("check", "load")
        enable(app_state.rig.engine, self.files, self.open, self.new)
        enable(app_state.draft, self.save_as)
        enable(app_state.unsaved, self.save)
        self._state.setText("Start runs these values." if app_state.unsaved else "")

    def _fetch(self, source: Callable[..., tuple[ProtocolDraft, Schema]], *args: Any) -> None:
        def failed(text: str) -> None:
            self._show(None)  # so that Start cannot run the protocol from before
            self.error.say(text)
            self.app_state.wanted.emit(self.title)

        def go() -> None:
            self._show(None)
            self.app_state.tasks.checker.do(
                source, *args, then=self._show, failed=failed, topic="load"
            )

        self._list()
        if self.app_state.unsaved:
            confirm(self, "The protocol has changes that are not saved.", "Discard them", go)
        else:
            go()

    def _show(self, loaded: tuple[ProtocolDraft, Schema] | None) -> None:
        app_state = self.app_state
        app_state.draft, app_state.plan, self.form = None, None, None
        self.error.say("")
        self.summary.say("")
        page: QWidget = Label(
            "Choose a protocol above." if app_state.rig.engine else "Connect a rig first.",
            f"color: {GREY}",
        )
        if loaded and app_state.rig.engine:
            draft, schema = loaded
            keys = {key: value for key, value in draft.keys.items() if key != "protocol"}
            self.form = Form(schema, keys, self._edited, draft.path.parent, ranked=True)
            about = Label(" ".join(schema.get("description", "").split()), f"color: {GREY}")
            page = boxed(column(about, self.form, None))
            page.setContentsMargins(0, 0, 4, 0)
            app_state.draft = draft
            self._saved(draft)
            self._check()
        self._area.setWidget(page)
        self._list()

    def _list(self) -> None:
        draft = self.app_state.draft
        if draft and draft.path not in self._paths:
            self._paths.append(draft.path)
        self.files.offer(path.name for path in self._paths)
        self.files.setCurrentIndex(self._paths.index(draft.path) if draft else -1)

    def _edited(self) -> None:
        if self.form and (draft := self.app_state.draft):
            keys = {"protocol": draft.keys["protocol"]} | self.form.value()
            if repr(keys) != repr(draft.keys):  # 1 is not true, nor 1.0
                self.app_state.draft, self.app_state.plan = replace(draft, keys=keys), None
                self._typing.start(300)

    def _check(self) -> None:
        app_state = self.app_state
        if not (app_state.rig.engine and (draft := app_state.draft)):
            return

        def answered(problem: str, plan: Plan | None = None, free_bytes: int = 0) -> None:
            if self.form and app_state.draft and app_state.draft.keys == draft.keys:
                app_state.plan = plan
                self.error.say(self.form.show_errors(problem, str(draft.path)))
                self.summary.say(_summary(plan, free_bytes) if plan else "This cannot run yet.")

        self.summary.say("Checking...")
        app_state.tasks.checker.do(
            protocol_file.check,
            draft,
            app_state.rig.engine.rig,
            app_state.seed,
            app_state.folder,
            then=lambda found: answered("", *found),
            failed=answered,
            topic="check",
        )

    def _pick(self) -> None:
        pick(self, "Open a protocol", self.app_state.rig.path.parent, self.load, pattern=_TOML)

    def _save(self) -> None:
        if draft := self.app_state.draft:
            self.write(draft.path) if draft.saved else self._save_as()

    def _save_as(self) -> None:
        if draft := self.app_state.draft:
            pick(self, "Save the protocol", draft.path, self.write, pattern=_TOML, new=True)

    def write(self, path: Path) -> None:
        if self.form and self.app_state.draft:
            path = path if path.suffix == ".toml" else path.with_name(f"{path.name}.toml")
            self.form.move_to(path.parent)
            self._edited()
            draft, written = (
                self.app_state.draft,
                partial(self._written, self.form, self.app_state.draft),
            )
            self.app_state.tasks.chores.do(protocol_file.save, draft, path, then=written)

    def _written(self, form: Form, asked: ProtocolDraft, saved: ProtocolDraft) -> None:
        if form is self.form and (draft := self.app_state.draft):
            # The form must not pass for saved while its file says something else.
            if saved.keys != asked.keys and draft.keys == asked.keys:
                self._show(None)
                self.load(saved.path)
                self.app_state.messages.news = (
                    f"{saved.path.name} had other changes, which the form now shows."
                )
            else:
                self._saved(saved)

    def _saved(self, saved: ProtocolDraft) -> None:
        if (draft := self.app_state.draft) and saved.saved:
            self.app_state.draft = replace(draft, path=saved.path, saved=saved.saved)
            self.app_state.rig.remember("protocol", str(saved.path))
            self._list()


def _summary(plan: Plan, free_bytes: int) -> str:
    """The plan's summary, without the conditions: those would fill the panel."""
    lines = [f"{counted(plan.n_trials, 'trial')}, of {counted(len(plan.conditions), 'condition')}"]
    for line in plan.describe()[1:]:
        free = f", of {free_bytes / 1e9:.1f} GB free" if line.startswith("Disk") else ""
        lines.append(" ".join(line.split()) + free)
    return "\n".join(lines)
