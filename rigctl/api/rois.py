"""Finding, editing and registering a session's ROIs. Each change extracts its traces again."""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from rigctl.analysis.imaging import rois
from rigctl.config.files import PathLike, change_analysis
from rigctl.core.arrays import Array
from rigctl.errors import InputError
from rigctl.io.inputs.labels import read_labels
from rigctl.model.edits import ROIS, Edit, holds_rois
from rigctl.storage.session import Session
from rigctl.storage.stream import refuse_existing

from .sessions import amend, open_session

if TYPE_CHECKING:
    import pandas

_LARGEST_ID = 65535  # what a label image's file can hold


def roi_table(session: PathLike | Session) -> pandas.DataFrame:
    """List a session's ROIs.

    Parameters
    ----------
    session : path or Session
        A stored session.

    Returns
    -------
    pandas.DataFrame
        Each ROI's number and id, and its centre and area in pixels.
    """
    import pandas

    return pandas.DataFrame(rois.described(_images(open_session(session))["rois"]))


def find_rois(session: PathLike | Session, *, diameter_px: float | None = None) -> Array:
    """Find an ROI on each spot that responds to any condition. Nothing is stored.

    Parameters
    ----------
    session : path or Session
        A stored session.
    diameter_px : float, optional
        The diameter of new ROIs, in pixels. Default: that of the session's own.

    Returns
    -------
    numpy.ndarray
        A label image: 0 outside the ROIs, and each one's id inside it.
    """
    opened = open_session(session)
    found = _images(opened, diameter_px).get("responsive_rois")
    if found is None:
        raise InputError(f"{opened.path} has no odor trial that could be analysed; see its `info`.")
    return found


def set_rois(session: PathLike | Session, labels: ArrayLike | PathLike) -> Session:
    """Replace a session's ROIs, and extract its traces again.

    Parameters
    ----------
    session : path or Session
        A stored session.
    labels : array or path
        A label image of the frames' size, or a file of ROIs.

    Returns
    -------
    Session
        With the edit, and the results that follow from it.
    """
    opened = open_session(session)
    return amend(opened, Edit(ROIS, {}, _checked(opened, labels)))


def edit_rois(
    session: PathLike | Session,
    *,
    remove: Iterable[int] = (),
    merge: Iterable[Sequence[int]] = (),
    add: Iterable[Sequence[float]] = (),
    find: bool = False,
    clear: bool = False,
    diameter_px: float | None = None,
) -> Session:
    """Change some ROIs. The others keep their ids, but their numbers close up.

    Parameters
    ----------
    session : path or Session
        A stored session.
    remove : iterable of int
        The numbers of ROIs to remove.
    merge : iterable of sequences of int
        Groups of ROI numbers, each to become one ROI.
    add : iterable of (row, column)
        The centres of new discs, in pixels.
    find : bool
        Add a disc wherever a response has no ROI.
    clear : bool
        Remove all ROIs first.
    diameter_px : float, optional
        The diameter of new ROIs, in pixels. Default: that of the session's own.

    Returns
    -------
    Session
        With the edit, and the results that follow from it.
    """
    opened = open_session(session)
    before = _images(opened)["rois"]
    known = rois.ids(before)

    def ids_of(numbers: Iterable[int]) -> Array:
        wanted = list(numbers)
        if wrong := [number for number in wanted if number not in range(len(known))]:
            raise InputError(f"{opened.path} has {len(known)} ROIs, from 0, and no {wrong[0]}.")
        return known.take(np.array(wanted, int))

    labels = np.where(np.isin(before, ids_of(remove)) | clear, 0, before)
    for group in map(ids_of, merge):
        labels[np.isin(labels, group)] = labels[np.isin(before, group)].max(initial=0)
    kept = int(labels.max())
    if diameter_px is not None and not 2 <= diameter_px <= 200:
        raise InputError(f"The diameter must be from 2 to 200 pixels, not {diameter_px:g}.")
    for row, column in add:
        inside = all(0 <= at <= n - 1 for at, n in zip((row, column), labels.shape, strict=True))
        if not inside or labels[round(row), round(column)]:
            where = "in another ROI" if inside else f"outside the frames, of {labels.shape} pixels"
            raise InputError(f"Row {row:g}, column {column:g} is {where}.")
        size = diameter_px or rois.mean_diameter(before)
        labels = rois.with_disc(labels, row, column, size)
    if find:
        labels = rois.merged(labels, find_rois(opened, diameter_px=diameter_px))
    # The id of an ROI that was removed is not given to another.
    earlier = [e.values for e in opened.edits if holds_rois(e) and e.values is not None]
    labels[labels > kept] += max(int(image.max()) for image in [before, *earlier]) - kept
    return opened if np.array_equal(labels, before) else set_rois(opened, labels)


def register_rois(sessions: Sequence[PathLike | Session]) -> list[Session]:
    """Give sessions of one animal the same ROIs, with the same numbers and ids.

    The ROIs of all of them are carried to each one's field. Those of the first keep their ids.

    Parameters
    ----------
    sessions : sequence of path or Session
        Two or more, with frames of one size and magnification.

    Returns
    -------
    list of Session
    """
    from rigctl.analysis.imaging import registration

    opened = [open_session(session) for session in sessions]
    if len({session.path.resolve() for session in opened}) < max(len(opened), 2):
        raise InputError("Give two or more different sessions to register.")
    if len(animals := {session.subject.id for session in opened if session.subject.id}) > 1:
        raise InputError(f"The sessions are of different animals: {', '.join(sorted(animals))}.")
    images = [_images(session) for session in opened]
    reference, poses = images[0]["resting_image"], [registration.Pose(0, (0, 0))]
    for session, own in zip(opened[1:], images[1:], strict=True):
        try:
            poses.append(registration.find_pose(reference, own["resting_image"]))
        except InputError as error:
            raise InputError(f"{opened[0].path} and {session.path}: {error}") from None
    common = registration.common_rois(poses, [own["rois"] for own in images])
    common = [_checked(session, labels) for session, labels in zip(opened, common, strict=True)]
    family = hashlib.sha256(reference.tobytes() + common[0].tobytes()).hexdigest()[:12]
    edits = [
        {"family": family, "turn_degrees": float(np.degrees(pose.angle)), "match": pose.match}
        | {"shift_px": list(pose.shift_px), "reference": opened[0].path.resolve().name}
        for pose in poses
    ]
    return [
        amend(session, Edit(ROIS, details, labels))
        for session, details, labels in zip(opened, edits, common, strict=True)
    ]


def save_rois(session: PathLike | Session, out: PathLike) -> None:
    """Write the label image, to edit elsewhere or to use in another run.

    Parameters
    ----------
    session : path or Session
        A stored session.
    out : path
        A new 16-bit TIFF or PNG file.
    """
    from PIL import Image

    if Path(out).suffix.lower() not in (".tif", ".tiff", ".png"):
        raise InputError(f"{out}: the name must end in .tif or .png.")
    refuse_existing(Path(out))
    opened = open_session(session)
    Image.fromarray(_checked(opened, _images(opened)["rois"]).astype(np.uint16)).save(out)


def _images(session: Session, diameter_px: float | None = None) -> dict[str, Array]:
    """What the analysis found in the frames. It runs again if the stored results cannot say."""
    from rigctl.online.pipeline import analyse_stored

    _shape(session)
    names = ("resting_image", "rois", "responsive_rois")
    with tempfile.TemporaryDirectory() as scratch:
        if diameter_px is not None:
            settings = change_analysis(session.settings, {"glomeruli.roi_diameter_px": diameter_px})
            session = session.with_settings(settings, session.given_rois)
        current = session.derived.complete and "roi_ids" in session.results.get("imaging", {})
        if diameter_px is not None or not current:
            session = analyse_stored(session, Path(scratch) / "derived")
        found = {name: session.derived.array(name) for name in names}
    if found["rois"] is None:
        why = " ".join(session.results.get("notices", ()))
        raise InputError(f"{session.path}: its frames were not analysed. {why}".strip())
    return {name: image for name, image in found.items() if image is not None}


def _shape(session: Session) -> tuple[int, ...]:
    if not len(session.frames):
        raise InputError(f"{session.path} has no frames, so it has no ROIs.")
    return session.frames.shape[1:]


def _checked(session: Session, given: ArrayLike | PathLike) -> Array:
    shape = _shape(session)
    labels = np.asarray(read_labels(Path(given), shape) if isinstance(given, str | Path) else given)
    if labels.shape != shape:
        raise InputError(f"The label image is {labels.shape}, but the frames are {shape}.")
    if not ((labels >= 0) & (labels <= _LARGEST_ID) & (labels == np.round(labels + 0))).all():
        raise InputError(f"A label image holds whole numbers from 0 to {_LARGEST_ID}.")
    if not labels.any():
        raise InputError(f"That would leave {session.path} with no ROI, so nothing was changed.")
    return labels.astype(np.int32)
