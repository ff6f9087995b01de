"""The analysis of camera frames: settles on ROIs, and runs the stages that need them."""

from dataclasses import dataclass

from rigctl.analysis.imaging import rois
from rigctl.core.arrays import Array
from rigctl.model.edits import holds_rois
from rigctl.model.results import Observation, Results
from rigctl.storage.derived import DerivedWriter
from rigctl.storage.session import Session

from .alignment import Aligner
from .camera_frames import CameraFrames
from .glomeruli_stage import GlomeruliStage
from .maps import Maps
from .traces import FrameTraces


@dataclass
class _Track:
    """One set of ROIs, and what follows from it."""

    labels: Array
    stage: GlomeruliStage
    writer: DerivedWriter | None

    def __post_init__(self) -> None:
        self._means = rois.RoiMeans(self.labels) if self.labels.any() else None
        self.ids, self.centres_px = rois.ids(self.labels).tolist(), rois.centres(self.labels)

    def begin(self, movie: CameraFrames, aligner: Aligner) -> None:
        self._traces = FrameTraces(movie, self._means, aligner.reader.segment, self.writer)
        self.stage.begin(aligner, self._traces)

    def advance(self) -> bool:
        return self._traces.advance() | self.stage.advance()


class FramesStage:
    """Automatic ROIs start as those of the resting image, in a draft that stores nothing.

    When the survey has added those that only responses show, all is extracted again.
    """

    def __init__(self, session: Session, writer: DerivedWriter) -> None:
        self._settings, self._writer = session.settings.glomeruli, writer
        self._given = session.given_rois
        edits = [edit for edit in session.edits if holds_rois(edit)]
        ours = edits and edits[-1].values is self._given  # and not those of another file
        self._family = edits[-1].details.get("family") if ours else None
        survey = self._given is None and session.about["kind"] != "recording"
        self._movie = CameraFrames(self._settings.correct_motion)
        self._maps = Maps(
            self._movie, self._settings, survey=survey and self._settings.survey_trials > 0
        )
        self._draft: _Track | None = None
        self._settled: _Track | None = None

    def begin(self, aligner: Aligner) -> None:
        self._aligner = aligner
        self._movie.begin(aligner.reader)
        self._maps.begin(aligner)
        if self._settled:
            self._settled.begin(self._movie, aligner)

    def advance(self) -> bool:
        reader, movie = self._aligner.reader, self._movie
        if not len(movie) and movie.resting is None:
            return False
        if not (self._maps.surveying or self._settled):
            self._settled = self._track(self._settled_rois(), self._writer)
        elif not (self._settled or self._draft or reader.ended):
            self._draft = self._track(self._resting_rois(), None)
        draft, settled = self._draft, self._settled
        if draft and (
            reader.ended or (settled and settled.stage.cursor.taken >= draft.stage.cursor.taken)
        ):
            self._draft = None
        if self._draft and settled:
            # Extracting again takes seconds, so it gives way to the trial that is under way.
            reader.refresh(ended=False)
            settled = None if self._draft.stage.expecting else settled
        busy = [track.advance() for track in (self._draft, settled) if track]
        return any(busy) | self._maps.advance() | (draft is not self._draft)

    @property
    def observations(self) -> list[Observation]:
        return self._settled.stage.observations if self._settled and not self._draft else []

    @property
    def trials_taken(self) -> int:
        if not (track := self._settled or self._draft):
            # Trials before the first frame have nothing to wait for.
            return len(self._aligner.reader.log.trials)
        return min(track.stage.cursor.taken, self._maps.cursor.taken)

    @property
    def news(self) -> int:
        shown = self._draft or self._settled
        return self._maps.news + (shown.stage.news + (shown is self._settled) if shown else 0)

    def report(self, results: Results, *, final: bool) -> None:
        if not (shown := self._draft or self._settled) or self._movie.resting is None:
            results.summary["glomeruli"] = {}
            return
        shown.stage.report(results, final=final)
        imaging = results.summary["imaging"]
        imaging |= {
            "surveying": shown is self._draft,
            "motion_corrected": self._movie.steadied,
            "roi_ids": shown.ids,
            "roi_family": self._family,
        }
        if shown is self._draft and not shown.ids:
            imaging["left_out"] = {}
        results.arrays |= {"resting_image": self._movie.resting, "rois": shown.labels}
        if shown.ids:
            results.arrays["roi_centres_px"] = shown.centres_px
        if conditions := list(results.summary["glomeruli"]):
            results.arrays["response_maps"] = self._maps.of(conditions, final=final)
        if final and (responsive := self._maps.responsive_rois()) is not None:
            results.arrays["responsive_rois"] = responsive
            missed = int(rois.merged(shown.labels, responsive).max() - shown.labels.max())
            imaging["responsive_spots_without_roi"] = missed
            if missed and self._given is None:
                results.summary.setdefault("notices", []).append(
                    f"{missed} of the spots that respond have no ROI. `rigctl rois SESSION --find` "
                    "adds them."
                )

    def _track(self, labels: Array, writer: DerivedWriter | None) -> _Track:
        track = _Track(labels, GlomeruliStage(self._settings, self._movie.rate_hz, writer), writer)
        track.begin(self._movie, self._aligner)
        return track

    def _resting_rois(self) -> Array:
        assert self._movie.resting is not None
        return rois.find_resting(self._movie.resting, diameter_px=self._settings.roi_diameter_px)

    def _settled_rois(self) -> Array:
        if self._given is not None:
            return self._given
        labels = self._draft.labels if self._draft else self._resting_rois()
        responsive = self._maps.responsive_rois() if self._settings.survey_trials else None
        return labels if responsive is None else rois.merged(labels, responsive)
