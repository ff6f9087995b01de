"""A session as NWB. Its segments are laid end to end on one clock."""

import json
import uuid
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from rigctl.core.progress import Progress
from rigctl.io.readers.opening import library
from rigctl.io.writers.tidy import tables_of
from rigctl.model.subject import Subject
from rigctl.storage.derived import INHALATIONS
from rigctl.storage.session import Session

from . import imaging, restore, signals
from .draft import NwbDraft, safe_name, safe_text
from .hdf5_output import hdf5_output

_RESULTS = ("lnp", "kernels", "conditions", "latencies", "trial-latencies")


def write(session: Session, out: Path, progress: Progress) -> None:
    pynwb = library("pynwb", "nwb")
    draft = NwbDraft(session, _file(pynwb, session))
    tables = tables_of(session)
    signals.add(draft)
    imaging.add(draft)
    _add_intervals(draft, tables)
    _add_units(draft)
    if len(breaths := session.inhalation_times()):
        about = {"unit": "n.a.", "continuity": "instantaneous", "description": "Each onset."}
        draft.module("behavior").add(
            pynwb.TimeSeries(
                name=INHALATIONS, data=np.ones(len(breaths), "u1"), timestamps=breaths, **about
            )
        )
    for name in (name for name in _RESULTS if name in tables):
        table = pynwb.core.DynamicTable.from_dataframe(
            _plain(tables[name]), name, table_description=f"rigctl's table of {name}."
        )
        draft.file.add_analysis(table)
    with (
        restore.packed(draft),
        hdf5_output(out) as output,
        library("h5py", "nwb").File(output, "w") as file,
        pynwb.NWBHDF5IO(file=file, mode="w") as io,
    ):

        def on_progress(what: str, share: float) -> None:
            output.check()
            progress(what, share)

        io.write(draft.file)
        draft.fill(on_progress)


def _file(pynwb: Any, session: Session) -> Any:
    about = session.about
    texts = {key: safe_text(value) for key, value in session.subject if isinstance(value, str)}
    subject = session.subject.model_copy(update=texts)
    protocol = (about["protocol"] or {}).get("protocol", about["kind"])
    starts = np.cumsum([0.0, *(segment.duration_s for segment in session.segments)])
    notes = [f"{starts[n.segment] + n.time_s:.3f} s: {n.text}" for n in session.notes]
    origin = "Simulated, not from an animal" if session.simulated else "An olfaction recording"
    return pynwb.NWBFile(
        session_description=f"{origin}: {protocol}, {session.finish_reason}.",
        identifier=str(uuid.uuid4()),
        session_id=session.path.resolve().stem,
        session_start_time=datetime.fromisoformat(session.segments[0].about["started"]),
        experiment_description=protocol,
        experimenter=subject.experimenter,
        keywords=["olfaction", protocol] + (["simulated"] if session.simulated else []),
        protocol=json.dumps(about["protocol"]) if about["protocol"] else None,
        data_collection=json.dumps({key: about[key] for key in ("rig", "analysis", "seed")}),
        notes=safe_text("\n".join(notes)) or None,
        was_generated_by=[["rigctl", version("rigctl")]],
        subject=_subject(pynwb, subject),
    )


def _subject(pynwb: Any, subject: Subject) -> Any:
    """The NWB subject. An unknown age is written as "from birth on"."""
    details = [f"Cell or field: {subject.cell}." if subject.cell else "", subject.notes or ""]
    return pynwb.file.Subject(
        subject_id=safe_name(subject.id or "unknown"),
        species=subject.species,
        genotype=subject.genotype,
        sex=subject.sex[0].upper(),
        age="P0D/" if subject.age_days is None else f"P{subject.age_days:.10g}D",
        description=" ".join(details).strip() or None,
    )


def _add_intervals(draft: NwbDraft, tables: dict[str, pandas.DataFrame]) -> None:
    starts = draft.starts_s
    segments = pandas.DataFrame({"start_time": starts[:-1], "stop_time": starts[1:]})
    segments["started"] = [segment.about["started"] for segment in draft.session.segments]
    renamed = {"time_s": "start_time", "start_s": "start_time", "stop_s": "stop_time"}
    renamed |= {"odor_on_s": "odor_on_time", "odor_off_s": "odor_off_time"}
    for name, table, description in (
        ("trials", tables["trials"].drop(columns="index"), "Every trial, whatever its status."),
        ("invalid_times", tables.get("gaps"), "Gaps in a stream."),
        ("puffs", tables.get("puffs"), "Odor outside any trial, for the PID and for tuning."),
        ("epochs", segments, "Unbroken runs of the clock. No time passes between them here."),
    ):
        if table is not None and len(table):
            rows = table.rename(columns=renamed)
            for time in (
                rows.columns.intersection(list(set(renamed.values()))) if "segment" in rows else ()
            ):
                rows[time] = rows[time].astype(float) + starts[rows["segment"]]
            rows = _plain(rows[list(dict.fromkeys(["start_time", "stop_time", *rows]))])
            columns = [{"name": c, "description": c.replace("_", " ")} for c in rows.columns[2:]]
            intervals = draft.pynwb.epoch.TimeIntervals.from_dataframe(
                rows, name, columns=columns, table_description=description
            )
            if name == "puffs":
                draft.file.add_time_intervals(intervals)
            else:
                setattr(draft.file, name, intervals)


def _add_units(draft: NwbDraft) -> None:
    session = draft.session
    if not session.units:
        return
    rates = [session.rate_hz(n) for n, c in session.channels.items() if c.kind == "electrode"]
    units = draft.pynwb.misc.Units(
        name="units", description="Spikes.", resolution=1 / max(rates) if rates else -1.0
    )
    units.add_column("unit_name", "Its name in rigctl.")
    for name in session.units:
        units.add_row(spike_times=np.sort(session.spike_times(name)), unit_name=safe_text(name))
    draft.file.units = units


def _plain(table: pandas.DataFrame) -> pandas.DataFrame:
    """Each column all numbers or all text, under a name that HDF5 takes."""
    columns = {}
    for name, cells in table.infer_objects().items():
        numeric = cells.dtype.kind in "fiub"
        columns[safe_name(str(name))] = (
            cells if numeric else cells.fillna("").astype(str).map(safe_text).astype(object)
        )
    return pandas.DataFrame(columns)
