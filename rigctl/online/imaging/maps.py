"""Each condition's response as an image, and the survey that finds ROIs in the first of them."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from rigctl.analysis.imaging import rois
from rigctl.core.arrays import Array
from rigctl.model.events import Opening, TrialRecord
from rigctl.model.settings.bulb import GlomeruliSettings

from .alignment import Aligner, NotYet, TrialCursor, Unusable
from .camera_frames import CameraFrames

_REST_S = 0.25
_LATE_FROM_S = 0.1
_LEAST_SURVEY = 3
_LIVE_PIXELS = 1 << 20  # of all the maps together


@dataclass
class _Mean:
    image: Array
    n: int = 1

    def plus(self, image: Array) -> "_Mean":
        return _Mean(self.image + (image - self.image) / (self.n + 1), self.n + 1)


def _added(mean: _Mean | None, image: Array) -> _Mean:
    return mean.plus(image) if mean else _Mean(image)


class Maps:
    def __init__(self, movie: CameraFrames, settings: GlomeruliSettings, *, survey: bool) -> None:
        self._movie, self._settings, self.surveying = movie, settings, survey
        self._early: dict[str | None, _Mean] = {}  # None holds the blanks
        self._late: dict[str, _Mean] = {}  # more sensitive, and for finding ROIs only
        self._preview: tuple[Opening, _Mean] | None = None
        self._shown: dict[str | None, tuple[_Mean, int, Array]] = {}
        self.cursor, self.news = TrialCursor(self._take), 0

    def begin(self, aligner: Aligner) -> None:
        self._aligner, self.cursor.taken = aligner, 0

    def advance(self) -> bool:
        reader = self._aligner.reader
        if self._preview and self._preview[0] is not self._aligner.opening():
            self._preview = None
        if self.cursor.advance(reader):
            return True
        if self.cursor.taken < len(reader.log.trials):
            return False
        if reader.ended and self.surveying:
            self.surveying = False
            return True
        if not self._preview and (early := self._aligner.under_way()):
            with suppress(NotYet, Unusable):
                image = self._images(early[1], under_way=True)[0]
                self._preview = early[0], _added(self._early.get(early[0].condition), image)
                self.news += 1
        return False

    def responsive_rois(self) -> Array | None:
        if not self._late:
            return None
        maps = [mean.image for mean in self._late.values()]
        return rois.find_responsive(maps, diameter_px=self._settings.roi_diameter_px)

    def of(self, conditions: list[str], *, final: bool) -> Array:
        """(condition, row, column) dF/F less the blanks. Live, large sets of them are binned."""
        assert self._movie.resting is not None
        shape, means = self._movie.resting.shape, dict(self._early)
        if self._preview:
            means[self._preview[0].condition] = self._preview[1]
        k = 1 if final else int(np.ceil(np.sqrt(len(conditions) * np.prod(shape) / _LIVE_PIXELS)))
        rows, columns = (n // k for n in shape)
        for name, mean in means.items():
            if (was := self._shown.get(name)) is None or was[0] is not mean or was[1] != k:
                blocks = mean.image[: rows * k, : columns * k].reshape(rows, k, columns, k)
                self._shown[name] = mean, k, mean.image if k == 1 else blocks.mean(axis=(1, 3))
        maps = np.zeros((len(conditions), rows, columns), np.float32)
        for image, name in zip(maps, conditions, strict=True):
            if name in means:
                image[:] = self._shown[name][2] - (self._shown[None][2] if None in means else 0)
        return maps

    def _take(self, trial: TrialRecord) -> None:
        # A trial that is excluded later still shows where the ROIs are, so they keep their numbers.
        if trial.status not in ("completed", "excluded"):
            return
        early, late = self._images(self._aligner.zero(trial)[0], under_way=False)
        name = None if trial.blank else trial.condition
        if trial.status == "completed":
            self._early[name] = _added(self._early.get(name), early)
        if name is not None:
            self._late[name] = _added(self._late.get(name), late)
            seen = sum(mean.n for mean in self._late.values())
            if self.surveying and seen > len(self._late) and seen >= _LEAST_SURVEY:
                found = self.responsive_rois()
                self.surveying = found is None or not found.any()
            self.surveying &= seen < self._settings.survey_trials

    def _images(self, zero_s: float, *, under_way: bool) -> tuple[Array, Array]:
        settings, movie = self._settings, self._movie
        start_s, stop_s = -min(_REST_S, settings.baseline_s), settings.epoch_s[1]
        first, times = movie.between(zero_s + start_s, zero_s + stop_s, under_way=under_way)
        windows = [(start_s, 0), settings.map_window_s, (_LATE_FROM_S, stop_s)]
        inside = np.array([(times >= zero_s + a) & (times < zero_s + b) for a, b in windows])
        if not inside[0].any():
            raise Unusable("the frame rate is too low")
        for row, window in zip(inside, windows, strict=True):
            row[np.abs(times - zero_s - np.mean(window)).argmin()] = True
        assert movie.resting is not None
        sums = np.zeros((3, *movie.resting.shape), np.float32)
        n = int(np.flatnonzero(inside[: 3 - under_way].any(axis=0))[-1]) + 1
        for wanted, frame in zip(inside.T, movie.frames(first, first + n), strict=False):
            for k in np.flatnonzero(wanted):
                sums[k] += frame
        rest, early, late = sums / inside.sum(axis=1).astype(np.float32)[:, None, None]
        # Outside the tissue there is too little light to divide by.
        light = np.maximum(rest, max(0.1 * float(rest.mean()), 1e-9))
        return (early - rest) / light, (late - rest) / light
