"""What the imaging analyses add to `Session.results`. None stands for NaN, which JSON lacks."""

from typing import NotRequired, TypedDict


class Sniffs(TypedDict):
    count: int
    polarity: str | None


class ConditionResponse(TypedDict):
    """Each list but `primacy_set` has a value for each ROI. No response gives a latency of None."""

    n_trials: int
    n_responders: int
    median_latency_s: float | None
    primacy_set: list[int]
    """ROI numbers, the earliest first."""
    primacy_confidence: float | None
    """The share of that set that is expected to be right."""
    blank_false_positive_rate: float | None
    latency_s: list[float | None]
    latency_low_s: list[float | None]
    latency_high_s: list[float | None]
    primacy_probability: list[float]
    rank: list[float]
    peak_dff: list[float]


class ImagedTrial(TypedDict):
    trial: int
    condition: str
    blank: bool
    inhalation_s: float
    """Its time zero, on its segment's clock."""
    second_sniff: bool
    brightness: float
    """At rest, over the first trial's."""
    motion_px: float | None
    primacy_set: list[int]


class Imaging(TypedDict):
    method: str
    blank_trials: int
    trials: list[ImagedTrial]
    left_out: dict[str, str]
    """Why each trial that could not be analysed could not."""
    trial_under_way: int | None
    # Only with frames, and not with imported traces.
    surveying: NotRequired[bool]
    motion_corrected: NotRequired[bool]
    roi_ids: NotRequired[list[int]]
    roi_family: NotRequired[str | None]
    responsive_spots_without_roi: NotRequired[int]


class ImagingSummary(TypedDict, total=False):
    sniff: Sniffs
    glomeruli: dict[str, ConditionResponse]
    """By condition."""
    imaging: Imaging


class TrialNovelty(TypedDict):
    trial: int
    condition: str
    novelty: float | None
    """From 1, for a pattern never seen, to 0. None for a blank, or for no response."""


class NoveltyScores(TypedDict):
    n_cells: int
    tag_size: int
    trials: list[TrialNovelty]


class NoveltySummary(TypedDict, total=False):
    novelty: NoveltyScores


class DecodedTrial(TypedDict):
    trial: int
    odor: str
    decoded: str | None
    """None for an odor's first trial."""
    similarity: float | None


class Decoding(TypedDict):
    pattern: str
    trials: list[DecodedTrial]
    n_tested: int
    accuracy: float | None
    history_trials: int


class DecodingSummary(TypedDict, total=False):
    decoding: Decoding
