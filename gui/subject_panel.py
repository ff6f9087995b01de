"""Whom the next session is of, what the vials hold, and where it goes. All of it is remembered."""

from pathlib import Path

from PyQt5.QtWidgets import QLineEdit, QWidget

from rigctl.config.files import load_subject
from rigctl.errors import InputError
from rigctl.model.subject import Subject

from .desk import Desk
from .forms import Form
from .panel import Panel
from .theme import GREY
from .widgets import Label, boxed, button, column, pick, row, scrolled


class SubjectPanel(Panel):
    title = "Subject"

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.form: Form | None = None
        self.folder, self._area = QLineEdit(), scrolled(QWidget())
        browse = button("Browse...", lambda: pick(self, "Record to", desk.folder, self.record_to))
        self.stack(row("Record to", self.folder, browse), self._area, grow=self._area)
        self.folder.textEdited.connect(self._moved)
        self.rig_changed()

    def rig_changed(self) -> None:
        desk = self.desk
        self.setEnabled(bool(desk.engine))
        if not desk.engine:
            return
        self.folder.setText(str(desk.folder))
        schema = Subject.model_json_schema()
        about = {"type": "string", "description": "How it was mixed, its lot, and its date."}
        vials = {name: about | {"caption": name} for name in desk.engine.rig.vials}
        schema["properties"]["vials"] = {"properties": vials}
        known = desk.recall("subject", {})
        known["vials"] = {k: v for k, v in known.get("vials", {}).items() if k in vials}
        self.form = Form(schema, known, self._edited, desk.folder)
        self.form.locate("vials.")
        hint = Label("Stored with each session, and remembered for this rig.", f"color: {GREY}")
        self._area.setWidget(boxed(column(hint, self.form, None)))
        self._edited()

    def record_to(self, folder: Path) -> None:
        self.folder.setText(str(folder))
        self._moved()

    def _moved(self) -> None:
        self.desk.folder = Path(self.folder.text().strip().strip('"')).expanduser()
        self.desk.remember("folder", str(self.desk.folder))

    def _edited(self) -> None:
        assert self.form
        self.desk.subject, problem = self.form.value(), ""
        try:
            load_subject(self.desk.subject)
            self.desk.remember("subject", self.desk.subject)
        except InputError as error:
            problem = str(error)
        self.form.show_errors(problem, "subject")
