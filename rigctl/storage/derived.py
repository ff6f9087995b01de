"""What the analysis derives from a session: spike and breath times, ROI traces and results."""

import shutil
from contextlib import ExitStack
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from rigctl.core.arrays import Array
from rigctl.model.results import Results
from rigctl.model.settings import AnalysisSettings
from rigctl.model.streams import Stream

from . import nodes
from .array import StoredArray
from .stream import StreamWriter, save_array

INHALATIONS, TRACES, EPOCHS = "inhalations", "traces", "epochs"


def live_path(session: Path) -> Path:
    return session / "derived" / "live"


def edited_path(session: Path, n_segments: int, n_edits: int) -> Path:
    return session / "derived" / f"segments-{n_segments}-edits-{n_edits}"


class DerivedWriter:
    """Starts afresh: all that it replaces can be derived again from the raw data."""

    def __init__(self, path: Path, settings: AnalysisSettings) -> None:
        self._path = path
        self._about = {"analysis": settings.model_dump(mode="json"), "rigctl": version("rigctl")}
        self._writers: dict[str, StreamWriter] = {}
        if path.exists():
            shutil.rmtree(path)
        nodes.write_group(path.parent)
        self._write_summary(Results(), complete=False)

    def append(self, segment: int, stream: Stream, rows: Array) -> None:
        if stream.name not in self._writers:
            nodes.write_group(self._path / str(segment))
            path = self._path / str(segment) / stream.name
            self._writers[stream.name] = StreamWriter.create(path, stream)
        self._writers[stream.name].append(rows)

    def end_segment(self) -> None:
        with ExitStack() as stack:
            while self._writers:
                stack.callback(self._writers.popitem()[1].close)

    def save(self, results: Results, *, complete: bool) -> None:
        """Arrays are stored only with the complete results."""
        for writer in self._writers.values():
            writer.flush()
        if complete:
            nodes.write_group(self._path / "results")
            for name, values in results.arrays.items():
                save_array(self._path / "results" / name, values)
        self._write_summary(results, complete=complete)

    def _write_summary(self, results: Results, *, complete: bool) -> None:
        arrays = list(results.arrays) if complete else []
        found = {"results": results.summary, "arrays": arrays, "complete": complete}
        nodes.write_group(self._path, self._about | found)


class Derived:
    """Read when first used, since a large panel's summary is tens of MB."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._streams: dict[int, dict[str, StoredArray]] = {}

    @cached_property
    def _about(self) -> dict[str, Any]:
        return nodes.read_node(self.path)["attributes"] if nodes.exists(self.path) else {}

    @property
    def summary(self) -> dict[str, Any]:
        found: dict[str, Any] = self._about.get("results", {})
        return found

    @property
    def complete(self) -> bool:
        """False if the analysis was cut short, and `summary` is only its last refresh."""
        return bool(self._about.get("complete"))

    def array(self, name: str) -> Array | None:
        if name not in self._about.get("arrays", ()):
            return None
        return StoredArray(self.path / "results" / name).read()

    def arrays(self) -> dict[str, StoredArray]:
        """Those of the results, unread."""
        return {n: StoredArray(self.path / "results" / n) for n in self._about.get("arrays", ())}

    def results(self) -> Results:
        return Results(self.summary, {name: a.read() for name, a in self.arrays().items()})

    def streams(self, segment: int) -> dict[str, StoredArray]:
        if segment not in self._streams:
            found = sorted((self.path / str(segment)).glob(f"*/{nodes.METADATA}"))
            self._streams[segment] = {node.parent.name: StoredArray(node.parent) for node in found}
        return self._streams[segment]

    def joined(self, name: str, n_segments: int) -> Array | None:
        """One stream's rows from every segment that has it."""
        found = (self.streams(segment).get(name) for segment in range(n_segments))
        parts = [array.read() for array in found if array is not None]
        return np.concatenate(parts) if parts else None
