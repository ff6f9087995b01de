"""The bar in which the user chooses a rig, a protocol and where to record."""

from datetime import datetime
from itertools import count
from pathlib import Path

from PyQt5.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFileDialog,
    QGridLayout,
    QLabel,
    QLineEdit,
    QPushButton,
    QSizePolicy,
    QWidget,
)

from rigctl.config import registry


class Controls(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.rig, self.protocol = QComboBox(), QComboBox()
        self.simulate = QCheckBox("Simulate")
        self.folder = QLineEdit(str(Path.cwd()))
        self.connect_button, self.start_button = QPushButton("Connect"), QPushButton("Start")
        self.resume_button = QPushButton("Resume...")
        self.stop_button = QPushButton("STOP\n(Esc)")
        self.stop_button.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Expanding)
        self.stop_button.setMinimumWidth(130)
        self.stop_button.setStyleSheet("background: #b3261e; color: white; font: bold 14pt")
        self._browse = [QPushButton("Browse...") for _ in range(3)]
        self._starters: list[Path] = []

        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        rows = (("Rig", self.rig), ("Protocol", self.protocol), ("Record to", self.folder))
        for row, (title, field) in enumerate(rows):
            layout.addWidget(QLabel(title), row, 0)
            layout.addWidget(field, row, 1)
            layout.addWidget(self._browse[row], row, 2)
        layout.addWidget(self.simulate, 0, 3)
        layout.addWidget(self.connect_button, 0, 4)
        layout.addWidget(self.start_button, 1, 4)
        layout.addWidget(self.resume_button, 2, 4)
        layout.addWidget(self.stop_button, 0, 5, 3, 1)
        layout.setColumnStretch(1, 1)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)

        self._browse[0].clicked.connect(lambda: self._pick(self.rig, "Rig file"))
        self._browse[1].clicked.connect(lambda: self._pick(self.protocol, "Protocol file"))
        self._browse[2].clicked.connect(self._pick_folder)
        self.rig.currentIndexChanged.connect(self._rig_changed)
        for name in registry.names("starter"):
            self._starters.append(registry.load("starter", name) / "rig.toml")
            self.rig.addItem(f"Simulated {name} rig", self._starters[-1])

    def choose(self, box: QComboBox, path: Path) -> None:
        box.addItem(str(path), path)
        box.setCurrentIndex(box.count() - 1)

    def new_session(self) -> Path:
        """A name that says what and when, and is not taken."""
        stem = f"{datetime.now():%Y-%m-%d_%H%M%S}_{self.protocol.currentData().stem}"
        folder = Path(self.folder.text().strip().strip('"')).expanduser()
        paths = (folder / f"{stem}{f'-{k}' * (k > 1)}.zarr" for k in count(1))
        return next(path for path in paths if not path.exists())

    def enable(self, *, connected: bool, recording: bool, busy: bool) -> None:
        widget: QWidget
        for widget in (self.rig, self._browse[0]):
            widget.setEnabled(not (connected or busy))
        # A starter's wiring is only an example, so it must never drive real hardware.
        self.simulate.setEnabled(
            not (connected or busy or self.rig.currentData() in self._starters)
        )
        for widget in (self.protocol, self.folder, *self._browse[1:], self.connect_button):
            widget.setEnabled(not (recording or busy))
        self.connect_button.setText("Disconnect" if connected else "Connect")
        for widget in (self.start_button, self.resume_button):
            widget.setEnabled(connected and self.protocol.count() > 0 and not (recording or busy))

    def _rig_changed(self) -> None:
        rig: Path = self.rig.currentData()
        self.simulate.setChecked(rig in self._starters)
        self.protocol.clear()
        for path in sorted(rig.parent.glob("*.toml")):
            if path.name != rig.name:
                self.protocol.addItem(path.name, path)

    def _pick(self, box: QComboBox, title: str) -> None:
        if name := QFileDialog.getOpenFileName(self, title, "", "TOML files (*.toml)")[0]:
            self.choose(box, Path(name))

    def _pick_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Record to", self.folder.text()):
            self.folder.setText(name)
