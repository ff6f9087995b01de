"""The frames, ROIs and traces of an NWB file."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from rigctl.core.arrays import Array
from rigctl.io.writers.tidy import ranges
from rigctl.model.streams import FRAMES
from rigctl.storage.array import StoredArray
from rigctl.storage.derived import TRACES

from .draft import NwbDraft

_UNTIMED = "Frames that could not be matched to exposure pulses. Their times mean nothing."


def add(draft: NwbDraft) -> None:
    """Frames with times are one series, and any without are another."""
    session, pynwb = draft.session, draft.pynwb
    if not len(frames := session.frames):
        return
    segments = [segment for segment in session.segments if FRAMES in segment.arrays]
    times = [draft.starts_s[s.index] + s.frame_times_s() for s in segments]
    timed = [np.isfinite(part) for part in times]
    times_s = np.concatenate(times)[np.concatenate(timed)]
    rate_hz = segments[0].arrays[FRAMES].stream.frame_rate_hz
    plane = draft.file.create_imaging_plane(
        name="field",
        description="Axes are (row, column). rigctl does not know the optics.",
        device=draft.file.create_device(name="camera", description="See data_collection."),
        optical_channel=pynwb.ophys.OpticalChannel(
            name="emission", description="The camera's.", emission_lambda=np.nan
        ),
        excitation_lambda=np.nan,
        indicator=session.subject.genotype or "unknown",
        location=session.subject.cell or "unknown",
    )
    clocks = {
        True: {"timestamps": times_s, "description": "Times are mid-exposure."},
        False: {"rate": rate_hz, "description": _UNTIMED},
    }
    targets: dict[bool, Any] = {}
    traces: dict[bool, Any] = {}
    names, rois = {}, _rois(draft, plane)
    for kind, n in ((True, len(times_s)), (False, len(frames) - len(times_s))):
        if n:
            suffix = "" if kind else "_without_times"
            names[kind] = draft.name(FRAMES + suffix)
            targets[kind] = draft.empty((n, *frames.shape[1:]), frames.dtype)
            series = pynwb.ophys.OnePhotonSeries(
                name=names[kind],
                data=targets[kind],
                imaging_plane=plane,
                unit="counts",
                **clocks[kind],
            )
            draft.file.add_acquisition(series)
            if rois is not None:
                traces[kind] = draft.empty((n, len(rois)), "float32")
                draft.module("ophys")["Fluorescence"].create_roi_response_series(
                    name="roi_traces" + suffix,
                    data=traces[kind],
                    rois=rois.create_roi_table_region("All.", region=list(range(len(rois)))),
                    unit="counts",
                    **clocks[kind] | ({"timestamps": series} if kind else {}),
                )
    used = dict.fromkeys(targets, 0)
    for segment, has_time in zip(segments, timed, strict=True):
        pieces, turns = [], (1 + np.flatnonzero(np.diff(has_time))).tolist()
        for start, stop in pairwise([0, *turns, len(has_time)] if len(has_time) else []):
            kind = bool(has_time[start])
            pieces.append((f"acquisition/{names[kind]}/data", used[kind], stop - start))
            used[kind] += stop - start
        draft.house(segment.arrays[FRAMES], {"pieces": pieces})
        draft.later(partial(_sorted, segment.arrays[FRAMES], has_time, targets))
        if traces and (means := session.derived.streams(segment.index).get(TRACES)) is not None:
            draft.later(partial(_sorted, means, has_time, traces))


def _rois(draft: NwbDraft, plane: Any) -> Any:
    labels, ophys = draft.session.rois, draft.pynwb.ophys
    if labels is None or not labels.any():
        return None
    from scipy.ndimage import value_indices

    draft.module("ophys").add([segmentation := ophys.ImageSegmentation(), ophys.Fluorescence()])
    rois = segmentation.create_plane_segmentation(
        name="rois", description="In rigctl's order, from 0.", imaging_plane=plane
    )
    for _, (rows, columns) in sorted(value_indices(labels, ignore_value=0).items()):
        rois.add_roi(
            pixel_mask=[(r, c, 1.0) for r, c in zip(rows.tolist(), columns.tolist(), strict=True)]
        )
    return rois


def _sorted(
    array: StoredArray, has_time: Array, targets: dict[bool, Any]
) -> Iterator[list[tuple[Any, Array]]]:
    for start, stop in ranges(array):
        rows = array.read(start, stop)
        yield [(target, rows[has_time[start:stop] == kind]) for kind, target in targets.items()]
