"""How long jobs say where they are."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Takes what is being done, and the share of it that is finished. Raising cancels the job."""


def quiet(what: str, share: float) -> None:
    """For callers that show no progress."""


def part_of(progress: Progress, k: int, n: int) -> Progress:
    """For the k-th of n equal parts of a job."""
    return lambda what, share: progress(what, (k + share) / n)
