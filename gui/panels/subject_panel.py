"""Whom the next session is of, what the vials hold, and where it goes. All of it is remembered."""

from pathlib import Path

from PyQt5.QtWidgets import QLineEdit, QWidget

from rigctl.config.files import load_subject
from rigctl.errors import InputError
from rigctl.model.subject import Subject

from ..state.app_state import AppState
from ..widgets.basic import Label, boxed, button, column, pick, row, scrolled
from ..widgets.forms import Form
from ..widgets.theme import GREY
from .base import Panel


class SubjectPanel(Panel):
    title = "Subject"

    def __init__(self, app_state: AppState) -> None:
        super().__init__(app_state)
        self.form: Form | None = None
        self.folder, self._area = QLineEdit(), scrolled(QWidget())
        browse = button(
            "Browse...", lambda: pick(self, "Record to", app_state.folder, self.record_to)
        )
        self.stack(row("Record to", self.folder, browse), self._area, grow=self._area)
        self.folder.textEdited.connect(self._moved)
        self.rig_changed()

    def rig_changed(self) -> None:
        app_state = self.app_state
        self.setEnabled(bool(app_state.rig.engine))
        if not app_state.rig.engine:
            return
        self.folder.setText(str(app_state.folder))
        schema = Subject.model_json_schema()
        about = {"type": "string", "description": "How it was mixed, its lot, and its date."}
        vials = {name: about | {"caption": name} for name in app_state.rig.engine.rig.vials}
        schema["properties"]["vials"] = {"properties": vials}
        known = app_state.rig.recall("subject", {})
        known["vials"] = {k: v for k, v in known.get("vials", {}).items() if k in vials}
        self.form = Form(schema, known, self._edited, app_state.folder)
        self.form.locate("vials.")
        hint = Label("Stored with each session, and remembered for this rig.", f"color: {GREY}")
        self._area.setWidget(boxed(column(hint, self.form, None)))
        self._edited()

    def record_to(self, folder: Path) -> None:
        self.folder.setText(str(folder))
        self._moved()

    def _moved(self) -> None:
        self.app_state.folder = Path(self.folder.text().strip().strip('"')).expanduser()
        self.app_state.rig.remember("folder", str(self.app_state.folder))

    def _edited(self) -> None:
        assert self.form
        self.app_state.subject, problem = self.form.value(), ""
        try:
            load_subject(self.app_state.subject)
            self.app_state.rig.remember("subject", self.app_state.subject)
        except InputError as error:
            problem = str(error)
        self.form.show_errors(problem, "subject")
