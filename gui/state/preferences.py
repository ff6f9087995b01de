"""What the window remembers from one day to the next."""

import json
import shutil
from pathlib import Path
from typing import Any, TypeVar

import platformdirs
from PyQt5.QtCore import QSettings

from rigctl.core import registry

Value = TypeVar("Value")


class Preferences:
    def __init__(self, home: Path | None = None) -> None:
        self.home = home or platformdirs.user_data_path("rigctl", appauthor=False)
        self.settings = QSettings(str(self.home / "window.ini"), QSettings.Format.IniFormat)

    def get(self, key: str, default: Value) -> Value:
        """The stored value, or the default if there is none or it is damaged."""
        try:
            value = json.loads(self.settings.value(key, ""))
        except (TypeError, ValueError):
            return default
        return value if isinstance(value, type(default)) else default

    def put(self, key: str, value: Any) -> None:
        self.settings.setValue(key, json.dumps(value))

    def practice_rig(self, kind: str) -> Path:
        """The user's own copy of a starter, in which protocols can be changed and saved."""
        folder = self.home / "simulated" / kind
        folder.mkdir(parents=True, exist_ok=True)
        for source in filter(Path.is_file, registry.load("starter", kind).iterdir()):
            if source.name == "rig.toml" or not (folder / source.name).exists():
                shutil.copyfile(source, folder / source.name)
        return folder / "rig.toml"

    def is_practice(self, rig: Path) -> bool:
        return self.home.resolve() in rig.resolve().parents
