"""The simulated glomeruli's true onsets, to set beside the latencies."""

from dataclasses import dataclass

import numpy as np

from rigctl.analysis.imaging.rois import centres
from rigctl.core.arrays import Array
from rigctl.report.truth import stored
from rigctl.storage.session import Session

_SAME_GLOMERULUS = 0.2  # of the distance between neighbours


@dataclass(frozen=True)
class TrueOnsets:
    onsets_s: Array
    """Of every glomerulus, or NaN."""
    glomerulus: Array
    """The one that each ROI sits on, or -1."""

    def by_roi(self) -> Array:
        return np.where(self.glomerulus >= 0, self.onsets_s[self.glomerulus], np.nan)

    def hits(self, primacy_set: list[int], size: int) -> int:
        """How many of the true first `size` glomeruli the set holds."""
        first = np.argsort(self.onsets_s)[: min(size, np.isfinite(self.onsets_s).sum())]
        return len(np.intersect1d(first, self.glomerulus[primacy_set]))


def glomeruli_of(session: Session, rois: Array) -> Array | None:
    """The glomerulus that each ROI sits on, or -1."""
    where, moved = (stored(session, 0, name) for name in ("glomerulus_centres_px", "motion_px"))
    if where is None:
        return None
    # ROIs lie on the resting image, which is of the first frames.
    offset = 0 if moved is None or not len(moved) else moved.read(0, 50)[:, 1:].mean(axis=0)
    distances = np.linalg.norm(centres(rois)[:, None] - where.read() - offset, axis=2)
    near = distances.min(axis=1) <= _SAME_GLOMERULUS * rois.shape[0] / np.sqrt(len(where))
    return np.where(near, distances.argmin(axis=1), -1)


def onsets(session: Session, condition: str) -> TrueOnsets | None:
    """From the first sniff of odor in each trial of a condition, without trial-to-trial jitter."""
    if session.rois is None or (glomerulus := glomeruli_of(session, session.rois)) is None:
        return None
    rows = []
    for segment in session.segments:
        sniffs = stored(session, segment.index, "onsets")
        table = np.empty((0, 1)) if sniffs is None else sniffs.read()
        for trial in segment.log.trials:
            if trial.condition == condition and trial.status == "completed":
                during = table[
                    (table[:, 0] >= (trial.odor_on_s or 0)) & (table[:, 0] < trial.stop_s)
                ]
                rows += list(during[:1, 1:])
    if not rows:
        return None
    typical = np.median(np.nan_to_num(rows, nan=np.inf), axis=0)
    return TrueOnsets(np.where(np.isfinite(typical), typical, np.nan), glomerulus)
