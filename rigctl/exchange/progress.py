"""How long jobs say where they are."""

import time
from collections.abc import Callable

from rigctl.storage.session import Session

Progress = Callable[[str, float], None]
"""Takes what is being done, and the share of it that is finished. Raising cancels the job."""


def quiet(what: str, share: float) -> None:
    """For callers that show no progress."""


def part_of(progress: Progress, k: int, n: int) -> Progress:
    """For the k-th of n equal parts of a job."""
    return lambda what, share: progress(what, (k + share) / n)


def analysing(session: Session, progress: Progress) -> Callable[[], None]:
    """A step callback for the analysis of a stored session, which goes by the bytes read."""
    arrays = [array for segment in session.segments for array in segment.arrays.values()]
    sizes = [array.stream.row_bytes for array in arrays]
    total = sum(len(array) * size for array, size in zip(arrays, sizes, strict=True))
    due = 0.0

    def on_step() -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + 0.1
            read = sum(array.reached * size for array, size in zip(arrays, sizes, strict=True))
            progress("Analysing", read / max(total, 1))

    return on_step
