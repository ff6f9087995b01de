"""Packs the recent logs and the doctor's findings into one file, to send to whoever helps."""

import json
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from rigctl.core import logs
from rigctl.storage.drafts import drafted

_LOGS_BUNDLED = 100


def write_bundle(path: Path, findings: dict[str, Any]) -> None:
    logs.flush()
    with drafted(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("doctor.json", json.dumps(findings, indent=1))
        for log_file in logs.files()[-_LOGS_BUNDLED:]:
            with suppress(FileNotFoundError):  # it has just been rotated
                archive.write(log_file, f"logs/{log_file.name}")
