"""What lets an exported NWB file become its session again.

The signals and frames are read from their NWB series. The rest, which is small, travels in the
file's scratch space as a zip of the session's own files.
"""

import json
import os
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rigctl.config import files
from rigctl.config.files import Overrides, SubjectLike
from rigctl.core.arrays import Array
from rigctl.core.progress import Progress
from rigctl.errors import InputError
from rigctl.io.inputs.labels import rois_for
from rigctl.io.readers.opening import library, reading, require_size
from rigctl.io.writers.tidy import ranges
from rigctl.model.edits import ROIS, Edit
from rigctl.model.streams import Channel
from rigctl.storage import StreamWriter, nodes
from rigctl.storage.array import StoredArray
from rigctl.storage.edits import store_edit
from rigctl.storage.session import Session, read_about

from .draft import NwbDraft
from .signals import COUNTS, is_curved

_ARCHIVE, _INDEX = "rigctl_session", "nwb.json"
_BLOCK_BYTES = 4 << 20


@contextmanager
def packed(draft: NwbDraft) -> Iterator[None]:
    session = draft.session
    in_use = {array.path for segment in session.segments for array in segment.arrays.values()}
    with tempfile.TemporaryFile() as file:
        with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
            index = {"homes": draft.homes, "subject": session.about.get("subject", {})}
            archive.writestr(_INDEX, json.dumps(index))
            for folder, inner, names in os.walk(session.path):
                place = Path(folder).relative_to(session.path)
                if not place.parts:
                    inner[:] = set(inner) - {"derived", "truth"}
                if place.as_posix() == "movies":  # a later one replaces an earlier
                    inner[:] = {
                        path.parts[-3] for path in in_use if path.parents[2] == Path(folder)
                    }
                for name in [nodes.METADATA] if place.as_posix() in draft.homes else names:
                    archive.write(Path(folder) / name, place / name)
        data = draft.empty((file.tell(),), "uint8")
        description = "For `rigctl import --nwb`: a zip of the session, without its long arrays."
        scratch = draft.pynwb.core.ScratchData(name=_ARCHIVE, data=data, description=description)
        draft.file.add_scratch(scratch)

        def filler() -> Iterator[list[tuple[Any, Array]]]:
            file.seek(0)
            while block := file.read(_BLOCK_BYTES):
                yield [(data, np.frombuffer(block, np.uint8))]

        draft.later(filler)
        yield


def restore(
    path: Path,
    out: Path,
    changes: Overrides,
    subject: SubjectLike,
    subject_changes: Overrides,
    progress: Progress,
) -> None:
    with reading(path, "NWB"), library("h5py", "nwb").File(path, "r") as nwb:
        if (data := nwb.get(f"scratch/{_ARCHIVE}")) is None:
            raise InputError(
                f"{path} was not exported by rigctl. Name its parts instead, as in --stimulus "
                f"{path.name}:NAME --spikes {path.name}."
            )
        _unpack(path, data, out)
        index = json.loads((out / _INDEX).read_bytes())
        (out / _INDEX).unlink()
        about = read_about(out)
        arrays = {node.parent.relative_to(out).as_posix() for node in out.rglob(nodes.METADATA)}
        homes = [(StoredArray(out / p), home) for p, home in index["homes"].items() if p in arrays]
        total, done = sum(len(array) * array.stream.row_bytes for array, _ in homes), 0
        for array, home in homes:
            with StreamWriter.on(array.path) as writer:
                for rows in _rows(nwb, array, home):
                    writer.append(rows)
                    done += len(rows) * array.stream.row_bytes
                    progress(f"Importing {path.name}", done / total)
            if writer.length != len(array):
                raise InputError(f"{path}: the length of {array.stream.name} has been changed.")
    session = Session(out)
    settings = files.change_analysis(session.settings, changes)
    if (rois := rois_for(session, settings)) is not session.given_rois:
        store_edit(out, len(session.edits), Edit(ROIS, values=rois))
    animal = files.load_subject(subject or index["subject"], subject_changes)
    about |= {
        "analysis": settings.model_dump(mode="json"),
        "subject": animal.model_dump(mode="json"),
    }
    nodes.write_group(out, about)


def _unpack(path: Path, data: Any, out: Path) -> None:
    require_size(path, len(data))
    with tempfile.TemporaryFile() as file:
        for start in range(0, len(data), _BLOCK_BYTES):
            file.write(data[start : start + _BLOCK_BYTES].tobytes())
        with zipfile.ZipFile(file) as archive:
            require_size(path, sum(member.file_size for member in archive.infolist()))
            archive.extractall(out)


def _rows(nwb: Any, array: StoredArray, home: dict[str, Any]) -> Iterator[Array]:
    stream = array.stream
    for name, first, n in home.get("pieces", ()):
        data, step = nwb[name], max(1, _BLOCK_BYTES // stream.row_bytes)
        for start in range(first, first + n, step):
            yield data[start : min(start + step, first + n)]
    columns = [nwb[name] for name in home.get("columns", ())]
    for start, stop in ranges(array) if columns else ():
        pairs = zip(stream.channels, columns, strict=False)
        yield np.column_stack([_stored(channel, data[start:stop]) for channel, data in pairs])


def _stored(channel: Channel, values: Array) -> Array:
    if not is_curved(channel):
        return values
    order = np.argsort(levels := channel.in_unit(COUNTS))
    counts: Array = np.rint(np.interp(values, levels[order], COUNTS[order])).astype(np.int16)
    return counts
