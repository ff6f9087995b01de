"""The work on one session, here or on a cluster. It gives one zip, which can be kept."""

import hashlib
import inspect
import io
import json
import os
import tempfile
import threading
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from rigctl.config.files import change_analysis
from rigctl.core import registry
from rigctl.core.arrays import Array
from rigctl.core.progress import Progress, part_of, quiet
from rigctl.errors import RigctlError, StorageError
from rigctl.io.readers.arrays import split_source
from rigctl.model.results import plain
from rigctl.report.build import digests_of, write_section
from rigctl.report.folder import ReportWriter
from rigctl.storage.nodes import METADATA
from rigctl.storage.session import Session
from rigctl.storage.verify import verify

from .fresh import with_results

SECTION = "section.json"
_ONE_AT_A_TIME = threading.Lock()  # matplotlib's settings belong to the whole process


@dataclass(frozen=True)
class Task:
    session: Path
    overrides: Mapping[str, Any]
    formats: tuple[str, ...]
    code: str

    def key(self) -> str:
        """It changes with the session's data, edits or results, the settings, or rigctl."""
        settings = change_analysis(Session(self.session).settings, self.overrides)
        digest = hashlib.sha256(f"{self.code} {self.formats} {settings.model_dump_json()}".encode())
        for folder, inner, names in os.walk(self.session):
            inner.sort()
            for name in sorted(names):
                path = os.path.join(folder, name)  # noqa: PTH118  # pathlib would take most of the time
                stat = os.stat(path)  # noqa: PTH116
                digest.update(f"{path} {stat.st_size} {stat.st_mtime_ns}".encode(errors="replace"))
                if name == METADATA:
                    digest.update(Path(path).read_bytes())
        if (rois := settings.glomeruli.rois) and (file := split_source(rois)[0]).is_file():
            digest.update(f"{file.stat().st_size} {file.stat().st_mtime_ns}".encode())
        return digest.hexdigest()[:32]

    def run(self, progress: Progress = quiet) -> bytes:
        if self.code != code_version():
            raise RigctlError("A worker has another rigctl than this machine. Install the same.")
        if not (opened := Session(self.session)).segments:
            raise StorageError(f"{self.session} holds no recording.")
        progress("Checking the session", 0)
        damage, packed = verify(self.session), io.BytesIO()
        with (
            _ONE_AT_A_TIME,
            with_results(opened, self.overrides, part_of(progress, 0, 2)) as session,
            tempfile.TemporaryDirectory() as scratch,
            zipfile.ZipFile(packed, "w") as archive,
        ):
            writer = ReportWriter(Path(scratch), self.formats, session.simulated)
            section = write_section(session, writer, part_of(progress, 1, 2))
            section |= {"digests": {}, "failures": [], "damage": damage[:1]}
            for chapter, results in digests_of(session, section["failures"]):
                section["digests"][chapter] = [plain(results.summary), list(results.arrays)]
                for number, values in enumerate(results.arrays.values()):
                    with archive.open(f"{chapter}/{number}.npy", "w", force_zip64=True) as file:
                        np.save(file, values, allow_pickle=False)
            archive.writestr(SECTION, json.dumps(section))
            for path in sorted(Path(scratch).glob("*/*")):
                archive.write(path, path.relative_to(scratch))
        return packed.getvalue()


class PackedArrays(Mapping[str, Array]):
    """A digest's arrays. Each is read when asked for, so that pooling holds only what it keeps."""

    def __init__(self, path: Path, chapter: str, names: list[str]) -> None:
        self._path = path
        self._members = {name: f"{chapter}/{number}.npy" for number, name in enumerate(names)}

    def __getitem__(self, name: str) -> Array:
        with zipfile.ZipFile(self._path) as archive, archive.open(self._members[name]) as file:
            values: Array = np.lib.format.read_array(file, allow_pickle=False)
        return values

    def __contains__(self, name: object) -> bool:
        return name in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)


@cache
def code_version() -> str:
    """Of the source too, since a checkout changes under one version number."""
    digest = hashlib.sha256(version("rigctl").encode())
    root = Path(__file__).parents[1]
    for folder in ("analysis", "core", "io", "model", "online", "report", "storage", "study"):
        for path in sorted((root / folder).rglob("*.py"), key=Path.as_posix):
            digest.update(path.read_text(encoding="utf-8").encode())
    for analysis in registry.online_analyses().values():  # a lab's lie elsewhere
        digest.update(Path(inspect.getfile(analysis)).read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:16]
