"""Which ROI of one session is which of another."""

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError
from rigctl.model.results import Results
from rigctl.storage.session import Session


def field_of(session: Session) -> Results:
    """What `same_rois` needs of a stored session."""
    arrays = {"resting_image": session.derived.array("resting_image"), "rois": session.rois}
    arrays["trial_latency_s"] = session.derived.array("trial_latency_s")
    return Results({}, {name: values for name, values in arrays.items() if values is not None})


def same_rois(ours: Results, theirs: Results) -> Array:
    """For each of our ROIs, its number among theirs, or -1. Bare traces match by column."""
    n, their_n = (results.arrays["trial_latency_s"].shape[1] for results in (ours, theirs))
    labels, their_labels = (results.arrays.get("rois", np.empty(0)) for results in (ours, theirs))
    if n == their_n and np.array_equal(labels, their_labels):
        return np.arange(n)
    if not all("resting_image" in results.arrays for results in (ours, theirs)):
        raise InputError(f"Its {their_n} ROIs cannot be matched to these {n} without images.")
    from rigctl.analysis.imaging.registration import match_rois

    images = ours.arrays["resting_image"], theirs.arrays["resting_image"]
    try:
        return match_rois(images[0], labels, images[1], their_labels)
    except InputError as error:
        raise InputError(f"Its ROIs cannot be matched, since {error}") from None
