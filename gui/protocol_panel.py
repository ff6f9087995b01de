"""Chooses, edits and saves a protocol file."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PyQt5.QtCore import QTimer
from PyQt5.QtWidgets import QMenu, QPushButton, QWidget

from rigctl.config import registry
from rigctl.delivery.plan import Plan
from rigctl.model.results import counted

from . import protocol_file
from .desk import Desk
from .forms import Form, Schema
from .panel import Panel
from .protocol_file import Draft
from .theme import ERROR, GREY, SKY
from .widgets import Choice, Label, boxed, button, column, confirm, enable, pick, row, scrolled

_TOML = "Protocol files (*.toml)"


class ProtocolPanel(Panel):
    title = "Protocol"

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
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
            lambda action: self._fetch(protocol_file.blank, action.data(), desk.rig_path.parent)
        )
        self._show(None)

    def rig_changed(self) -> None:
        def listed(paths: list[Path]) -> None:
            self._paths = paths
            if (last := Path(self.desk.recall("protocol", ""))).is_file():
                self.load(last)
            elif len(paths) == 1:
                self.load(paths[0])
            else:
                self._list()

        self._paths = []
        self._show(None)
        if self.desk.engine:
            self.desk.checker.do(protocol_file.beside, self.desk.rig_path, then=listed)

    def load(self, path: Path) -> None:
        self._fetch(protocol_file.read, path)

    def refresh(self) -> None:
        if self.changed("focus", self.form, self.window().focusWidget()):
            self._help.say(self.form.about_focus() if self.form else "")

    def refresh_controls(self) -> None:
        desk = self.desk
        if self.changed("inputs", desk.seed, desk.folder, id(desk.engine and desk.engine.rig)):
            self._typing.start(0)
        # A slip of the finger can ask for millions of trials. Do not wait for those.
        desk.checker.abandon("check", "load")
        enable(desk.engine, self.files, self.open, self.new)
        enable(desk.draft, self.save_as)
        enable(desk.unsaved, self.save)
        self._state.setText("Start runs these values." if desk.unsaved else "")

    def _fetch(self, source: Callable[..., tuple[Draft, Schema]], *args: Any) -> None:
        def failed(text: str) -> None:
            self._show(None)  # so that Start cannot run the protocol from before
            self.error.say(text)
            self.desk.wanted.emit(self.title)

        def go() -> None:
            self._show(None)
            self.desk.checker.do(source, *args, then=self._show, failed=failed, topic="load")

        self._list()
        if self.desk.unsaved:
            confirm(self, "The protocol has changes that are not saved.", "Discard them", go)
        else:
            go()

    def _show(self, loaded: tuple[Draft, Schema] | None) -> None:
        desk = self.desk
        desk.draft, desk.plan, self.form = None, None, None
        self.error.say("")
        self.summary.say("")
        page: QWidget = Label(
            "Choose a protocol above." if desk.engine else "Connect a rig first.", f"color: {GREY}"
        )
        if loaded and desk.engine:
            draft, schema = loaded
            keys = {key: value for key, value in draft.keys.items() if key != "protocol"}
            self.form = Form(schema, keys, self._edited, draft.path.parent, ranked=True)
            about = Label(" ".join(schema.get("description", "").split()), f"color: {GREY}")
            page = boxed(column(about, self.form, None))
            page.setContentsMargins(0, 0, 4, 0)
            desk.draft = draft
            self._saved(draft)
            self._check()
        self._area.setWidget(page)
        self._list()

    def _list(self) -> None:
        draft = self.desk.draft
        if draft and draft.path not in self._paths:
            self._paths.append(draft.path)
        self.files.offer(path.name for path in self._paths)
        self.files.setCurrentIndex(self._paths.index(draft.path) if draft else -1)

    def _edited(self) -> None:
        if self.form and (draft := self.desk.draft):
            keys = {"protocol": draft.keys["protocol"]} | self.form.value()
            if repr(keys) != repr(draft.keys):  # 1 is not true, nor 1.0
                self.desk.draft, self.desk.plan = replace(draft, keys=keys), None
                self._typing.start(300)

    def _check(self) -> None:
        desk = self.desk
        if not (desk.engine and (draft := desk.draft)):
            return

        def answered(problem: str, plan: Plan | None = None, free_bytes: int = 0) -> None:
            if self.form and desk.draft and desk.draft.keys == draft.keys:
                desk.plan = plan
                self.error.say(self.form.show_errors(problem, str(draft.path)))
                self.summary.say(_summary(plan, free_bytes) if plan else "This cannot run yet.")

        self.summary.say("Checking...")
        desk.checker.do(
            protocol_file.check,
            draft,
            desk.engine.rig,
            desk.seed,
            desk.folder,
            then=lambda found: answered("", *found),
            failed=answered,
            topic="check",
        )

    def _pick(self) -> None:
        pick(self, "Open a protocol", self.desk.rig_path.parent, self.load, pattern=_TOML)

    def _save(self) -> None:
        if draft := self.desk.draft:
            self.write(draft.path) if draft.saved else self._save_as()

    def _save_as(self) -> None:
        if draft := self.desk.draft:
            pick(self, "Save the protocol", draft.path, self.write, pattern=_TOML, new=True)

    def write(self, path: Path) -> None:
        if self.form and self.desk.draft:
            path = path if path.suffix == ".toml" else path.with_name(f"{path.name}.toml")
            self.form.move_to(path.parent)
            self._edited()
            draft, written = self.desk.draft, partial(self._written, self.form, self.desk.draft)
            self.desk.side.do(protocol_file.save, draft, path, then=written)

    def _written(self, form: Form, asked: Draft, saved: Draft) -> None:
        if form is self.form and (draft := self.desk.draft):
            # The form must not pass for saved while its file says something else.
            if saved.keys != asked.keys and draft.keys == asked.keys:
                self._show(None)
                self.load(saved.path)
                self.desk.news = f"{saved.path.name} had other changes, which the form now shows."
            else:
                self._saved(saved)

    def _saved(self, saved: Draft) -> None:
        if (draft := self.desk.draft) and saved.saved:
            self.desk.draft = replace(draft, path=saved.path, saved=saved.saved)
            self.desk.remember("protocol", str(saved.path))
            self._list()


def _summary(plan: Plan, free_bytes: int) -> str:
    """The preview names the conditions, which would fill the panel."""
    lines = [f"{counted(plan.n_trials, 'trial')}, of {counted(len(plan.conditions), 'condition')}"]
    for line in plan.describe()[1:]:
        free = f", of {free_bytes / 1e9:.1f} GB free" * line.startswith("Disk")
        lines.append(" ".join(line.split()) + free)
    return "\n".join(lines)
