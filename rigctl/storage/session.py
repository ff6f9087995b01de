"""Reads a stored session."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError, StorageError, suggest
from rigctl.model.delivery_record import DeliveryRecord
from rigctl.model.edits import Edit, excluded, holds_rois
from rigctl.model.events import Decision, FinishReason, Gap, Note, Puff, TrialRecord
from rigctl.model.results import counted
from rigctl.model.settings import AnalysisSettings
from rigctl.model.streams import EXPOSURES, FRAMES, Channel
from rigctl.model.subject import Subject

from . import nodes
from .array import StoredArray
from .create import FORMAT, count_segments
from .delivery_records import read_delivery, read_errors
from .derived import EPOCHS, INHALATIONS, TRACES, Derived, edited_path, live_path
from .edits import attached_movies, read_edits
from .frames import Frames
from .identity import id_from_data
from .segment import Segment

if TYPE_CHECKING:
    import pandas
    import zarr


class Session:
    """A stored recording. Data is read from disk only when it is asked for.

    With `trial`, a method gives that trial's data, and times run from its start. Otherwise the
    segments are laid end to end, and times run from the start of the first.

    Parameters
    ----------
    path : path
        The session's folder.
    proposed : sequence of Edit
        Further edits to apply, though they have not been stored.

    Examples
    --------
    >>> session = rigctl.open_session("cell.zarr")
    >>> pid = session.signal("pid", trial=0)
    """

    def __init__(self, path: str | os.PathLike[str], *, proposed: Sequence[Edit] = ()) -> None:
        self.path = Path(path)
        self.about = read_about(self.path)
        self.edits = read_edits(self.path) + list(proposed)
        n = count_segments(self.path)
        edited = edited_path(self.path, n, len(self.edits))
        self.derived = Derived(edited if nodes.exists(edited) else live_path(self.path))
        left_out, movies = excluded(self.edits), attached_movies(self.path, self.edits)
        self.segments = [Segment(self.path, k, left_out, movies.get(k)) for k in range(n)]

    def __repr__(self) -> str:
        trials = counted(self.trials_completed, "trial")
        return f"<Session {self.path}: {self.finish_reason}, {trials}>"

    @cached_property
    def id(self) -> str:
        """Of the recording. Its copies and replays have the same, wherever they lie."""
        return str(self.about.get("id") or id_from_data(self.about, self.segments))

    @property
    def settings(self) -> AnalysisSettings:
        """The analysis settings that the session was recorded with."""
        return AnalysisSettings.stored(self.about["analysis"])

    @property
    def subject(self) -> Subject:
        """The animal's details."""
        return Subject.model_validate(self.about.get("subject", {}))

    @property
    def simulated(self) -> bool:
        """Whether it comes from the simulated rig."""
        return bool(self.about["simulated"])

    @property
    def results(self) -> dict[str, Any]:
        """What the analysis found, as plain JSON. docs/analysis.md lists the keys."""
        return self.derived.summary

    @property
    def duration_s(self) -> float:
        """The length of all segments together, in seconds."""
        return sum(segment.duration_s for segment in self.segments)

    @property
    def finish_reason(self) -> FinishReason:
        """How the last segment ended, such as "completed" or "fault"."""
        end = self.segments[-1].end if self.segments else None
        return end.reason if end else FinishReason.INTERRUPTED

    @property
    def finish_message(self) -> str:
        """Why the last segment ended, unless it simply came to its end."""
        end = self.segments[-1].end if self.segments else None
        return end.message if end else ""

    @cached_property
    def trials(self) -> list[TrialRecord]:
        """Every trial that began and whose end is on disk, whatever its status."""
        return [trial for segment in self.segments for trial in segment.log.trials]

    @property
    def trials_completed(self) -> int:
        """How many trials count towards the results."""
        return sum(trial.status == "completed" for trial in self.trials)

    @property
    def notes(self) -> list[Note]:
        """The user's notes and rigctl's alarms, with their times."""
        return [note for segment in self.segments for note in segment.log.notes]

    @property
    def decisions(self) -> list[Decision]:
        """The conditions that the protocol's rule ended early."""
        return [decision for segment in self.segments for decision in segment.log.decisions]

    @property
    def puffs(self) -> list[Puff]:
        """The odor that was given outside any trial."""
        return [puff for segment in self.segments for puff in segment.log.puffs]

    @property
    def gaps(self) -> list[Gap]:
        """The stretches of data that are missing."""
        return [gap for segment in self.segments for gap in segment.gaps()]

    @cached_property
    def channels(self) -> dict[str, Channel]:
        """The signals, by name."""
        arrays = [a for s in self.segments[:1] for a in s.arrays.values() if a.stream.rate_hz]
        return {channel.name: channel for array in arrays for channel in array.stream.channels}

    @cached_property
    def units(self) -> list[str]:
        """The names that `spike_times` takes."""
        return list(
            {name: None for segment in self.segments for name in self.spike_arrays(segment)}
        )

    @cached_property
    def frames(self) -> Frames:
        """The movie, as (frame, row, column). It is read only where it is indexed."""
        return Frames([s.arrays[FRAMES] for s in self.segments if FRAMES in s.arrays])

    @property
    def frame_times_s(self) -> Array:
        """The middle of each frame's exposure, in seconds."""
        return self._times(Segment.frame_times_s, None)

    @property
    def exposure_times_s(self) -> Array:
        """The middle of every exposure pulse, also of a camera that other software recorded."""
        return self._times(lambda segment: _read(segment.arrays.get(EXPOSURES)), None)

    @property
    def rois(self) -> Array | None:
        """The label image that the results use."""
        return self.derived.array("rois") if self.given_rois is None else self.given_rois

    @cached_property
    def given_rois(self) -> Array | None:
        if edited := [edit.values for edit in self.edits if holds_rois(edit)]:
            return edited[-1]
        given = self.path / "rois"
        return StoredArray(given).read() if nodes.exists(given) else None

    def rate_hz(self, name: str) -> float:
        """A signal's true sampling rate, in Hz.

        Parameters
        ----------
        name : str
            One of `channels`, or "frames" for the camera's nominal rate.
        """
        if name == FRAMES and self.segments and FRAMES in self.segments[0].arrays:
            return self.segments[0].arrays[FRAMES].stream.frame_rate_hz or 0.0
        self._require(name)
        return self.segments[0].column(name)[0].stream.rate_hz or 0.0

    def signal(self, name: str, trial: int | None = None, *, raw: bool = False) -> Array:
        """A signal in the unit that `channels` gives. Missing samples are NaN.

        Parameters
        ----------
        name : str
            One of `channels`.
        trial : int, optional
            A trial's number, from 0. Default: the whole session.
        raw : bool
            Give a calibrated PID in the volts that were recorded.

        Returns
        -------
        numpy.ndarray
            Sampled at `rate_hz(name)`.
        """
        self._require(name)
        parts = [
            segment.signal(name, *times, raw=raw) for segment, *times in self._stretches(trial)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def delivery(self, trial: int) -> DeliveryRecord | None:
        """A trial's requested and delivered odor, for each millisecond.

        Parameters
        ----------
        trial : int
            The trial's number, from 0.

        Returns
        -------
        DeliveryRecord or None
            None if the trial was recorded without a PID.
        """
        self._stretches(trial)
        return read_delivery(self.path, self.trials[trial].index)

    def spike_times(self, unit: str | None = None, trial: int | None = None) -> Array:
        """A unit's spike times, in seconds.

        Parameters
        ----------
        unit : str, optional
            One of `units`. It may be left out if there is only one.
        trial : int, optional
            A trial's number, from 0. Default: the whole session.
        """
        units = self.units
        name = units[0] if unit is None and len(units) == 1 else str(unit)
        if name not in units:
            raise InputError(f'{self.path} has no unit "{name}". {suggest(name, units)}')
        return self._times(lambda segment: _read(self.spike_arrays(segment).get(name)), trial)

    def inhalation_times(self, trial: int | None = None) -> Array:
        """The onsets of inhalation, in seconds.

        Parameters
        ----------
        trial : int, optional
            A trial's number, from 0. Default: the whole session.
        """
        return self._times(lambda s: _read(self.derived.streams(s.index).get(INHALATIONS)), trial)

    def roi_traces(self) -> Array:
        """Each ROI's mean fluorescence in each of `frames`, as (frame, roi)."""
        traces = self.derived.joined(TRACES, len(self.segments))
        return np.empty((0, 0)) if traces is None else traces

    def epochs(self) -> Array:
        """dF/F as (trial, roi, time), for the trials in `results["imaging"]["trials"]`."""
        epochs = self.derived.joined(EPOCHS, len(self.segments))
        return np.empty((0, 0, 0)) if epochs is None else epochs

    def trial_table(self) -> pandas.DataFrame:
        """A row for each trial, with its times in seconds from the start of its segment."""
        import pandas

        columns = ["index", "condition", "status", "segment", "start_s", "stop_s"]
        columns += ["odor_on_s", "odor_off_s", "blank", "planned"]
        rows = [
            {f"params.{key}": value for key, value in trial.params.items()}
            | {name: getattr(trial, name) for name in columns}
            | {"problems": "; ".join(trial.problems)}
            for trial in self.trials
        ]
        params = sorted({key for row in rows for key in row if key.startswith("params.")})
        return pandas.DataFrame(rows, columns=[*columns, "problems", *params])

    def info(self) -> dict[str, Any]:
        """What `rigctl info --json` prints."""
        about = self.about
        errors = read_errors(self.path, (t.index for t in self.trials if t.status == "completed"))
        return {
            "format": about["rigctl_format"],
            "id": about.get("id"),
            "kind": about["kind"],
            "simulated": self.simulated,
            "replay_of": about.get("replay_of"),
            "protocol": (about["protocol"] or {}).get("protocol"),
            "seed": about["seed"],
            "subject": self.subject.model_dump(exclude_defaults=True),
            "finish_reason": self.finish_reason.value,
            "finish_message": self.finish_message,
            "duration_s": self.duration_s,
            "segments": len(self.segments),
            "trials_completed": self.trials_completed,
            "trials_left_out": [
                {"trial": t.index, "status": t.status, "problems": list(t.problems)}
                for t in self.trials
                if t.status != "completed"
            ],
            "signals": {
                n: {"unit": c.unit, "rate_hz": self.rate_hz(n)} for n, c in self.channels.items()
            },
            "frames": len(self.frames),
            "units": self.units,
            "gaps": [
                {
                    "segment": g.segment,
                    "stream": g.stream,
                    "start_s": g.time_s,
                    "stop_s": g.stop_s,
                    "reason": g.reason,
                }
                for g in self.gaps
            ],
            "notes": [
                {"segment": n.segment, "time_s": n.time_s, "text": n.text} for n in self.notes
            ],
            "waveform_error": {"median": float(np.median(errors)), "worst": max(errors)}
            if errors
            else None,
            "decisions": [
                {"trial": d.trial, "condition": d.condition, "reason": d.reason}
                for d in self.decisions
            ],
            "edits": [{"kind": e.kind, "when": e.when, **e.details} for e in self.edits],
            "results_complete": self.derived.complete,
            "results": self.results,
        }

    def with_settings(self, settings: AnalysisSettings, rois: Array | None) -> Session:
        """This session, to be analysed in another way."""
        other = copy.copy(self)
        other.about = self.about | {"analysis": settings.model_dump(mode="json")}
        other.given_rois = rois
        return other

    def with_results(self, derived: Path) -> Session:
        other = copy.copy(self)
        other.derived = Derived(derived)
        vars(other).pop("units", None)
        return other

    def as_zarr(self) -> zarr.Group:
        import zarr

        return zarr.open_group(self.path, mode="r")

    def _require(self, name: str) -> None:
        if name not in self.channels:
            raise InputError(f'{self.path} has no signal "{name}". {suggest(name, self.channels)}')

    def spike_arrays(self, segment: Segment) -> dict[str, StoredArray]:
        arrays = [*segment.arrays.values(), *self.derived.streams(segment.index).values()]
        return {c.name: a for a in arrays for c in a.stream.channels if c.kind == "spikes"}

    def _stretches(self, trial: int | None) -> list[tuple[Segment, float, float]]:
        if trial is None:
            return [(segment, 0.0, segment.duration_s) for segment in self.segments]
        if not -len(self.trials) <= trial < len(self.trials):
            raise InputError(f"{self.path} has {len(self.trials)} trials, from 0, and no {trial}.")
        record = self.trials[trial]
        return [(self.segments[record.segment], record.start_s, record.stop_s)]

    def _times(self, of: Callable[[Segment], Array], trial: int | None) -> Array:
        parts, elapsed = [np.empty(0)], 0.0
        for segment, start_s, stop_s in self._stretches(trial):
            times = of(segment)
            if trial is not None:
                times = times[slice(*np.searchsorted(times, [start_s, stop_s]))]
            parts.append(times - start_s + elapsed)
            elapsed += stop_s - start_s
        return np.concatenate(parts)


def read_about(path: Path) -> dict[str, Any]:
    """A session's own attributes, if this rigctl can read its format."""
    if not path.exists():
        raise InputError(f"{path}: there is no such session.")
    about: dict[str, Any] = nodes.read_node(path)["attributes"] if nodes.exists(path) else {}
    if "rigctl_format" not in about:
        raise InputError(f"{path} is not a rigctl session. `rigctl import` makes one.")
    if about["rigctl_format"] != FORMAT:
        raise StorageError(
            f"{path} has session format {about['rigctl_format']}, but this rigctl reads format "
            f"{FORMAT}. Upgrade rigctl to open it."
        )
    return about


def _read(array: StoredArray | None) -> Array:
    return np.empty(0) if array is None else array.whole
