"""The label image that the ROI editor holds, with its steps to undo."""

from collections import deque
from pathlib import Path

import numpy as np

from rigctl.analysis.imaging import rois
from rigctl.core.arrays import Array

from .reading import opened

_UNDO_STEPS = 30


class Sketch:
    """A label image under edit. To undo a step, it keeps only the pixels that the step changed."""

    def __init__(self, applied: Array) -> None:
        self.steps: deque[tuple[Array, Array]] = deque(maxlen=_UNDO_STEPS)
        self.edited, self._highest = False, 0
        self.rest_on(applied)

    def rest_on(self, applied: Array) -> None:
        """Take the session's current ROIs. What has been drawn but not applied stays."""
        self._applied, self._highest = applied, max(self._highest, int(applied.max()))
        if not self.edited:
            self.steps.clear()
        self._take(self.labels if self.edited else applied)

    def change(self, labels: Array, *, own_ids: bool = False) -> None:
        """Take new labels.

        An erased ROI's id is never used again, since ids match ROIs across days.
        """
        if len(changed := np.flatnonzero(labels != self.labels)):
            self.steps.append((changed, self.labels.take(changed)))
            if not own_ids:
                new, top = labels.take(changed), self.ids.max(initial=0)
                labels.put(changed, np.where(new > top, new - top + self._highest, new))
            self._take(labels)

    def undo(self) -> None:
        (labels := self.labels.copy()).put(*self.steps.pop())
        self._take(labels)

    def _take(self, labels: Array) -> None:
        self.labels: Array = labels
        self.ids: Array = rois.ids(labels)
        self.edited = not np.array_equal(labels, self._applied)
        self._highest = max(self._highest, int(self.ids.max(initial=0)))


def found(labels: Array, path: Path) -> Array:
    """`labels`, plus the ROIs that the session's responses and its resting image show."""
    session = opened(path)
    resting, responsive = map(session.derived.array, ("resting_image", "responsive_rois"))
    assert resting is not None
    at_rest = rois.find_resting(resting, diameter_px=session.settings.glomeruli.roi_diameter_px)
    return rois.merged(labels if responsive is None else rois.merged(labels, responsive), at_rest)
