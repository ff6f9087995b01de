"""Ties a movie's frames to exposure pulses by counting. Nothing is ever shifted to fit."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError
from rigctl.model.events import Burst
from rigctl.model.results import counted

from .movie_file import MovieFile
from .sampling import GAP_STEPS


def frame_rate(exposures_s: Array) -> float | None:
    """The mean rate within bursts. A median step would keep the error of a coarse clock."""
    if not len(steps := np.diff(exposures_s)):
        return None
    return float(f"{1 / steps[steps < 1.5 * np.median(steps)].mean():.6g}")


def bursts_of(exposures_s: Array, segment: int) -> list[Burst]:
    """The unbroken runs of exposures, as yet without frames."""
    step_s = 1 / (frame_rate(exposures_s) or 1)
    breaks = 1 + np.flatnonzero(np.diff(exposures_s) > GAP_STEPS * step_s)
    return [
        Burst(
            segment=segment,
            time_s=exposures_s[first] - step_s / 2,
            start_s=exposures_s[first] - step_s / 2,
            stop_s=exposures_s[last - 1] + step_s / 2,
            first_frame=0,
            n_frames=0,
            first_exposure=first,
            n_exposures=last - first,
            external=True,
        )
        for first, last in pairwise([0, *breaks.tolist(), len(exposures_s)])
        if last > first
    ]


def share(movies: list[MovieFile], pulses: list[int]) -> list[int]:
    """How many frames each burst gets, given how many pulses it has.

    With a file for each burst, one that does not match spoils that burst alone.
    """
    frames = [len(movie) for movie in movies]
    if len(frames) == len(pulses) and np.equal(frames, pulses).any():
        return frames
    if sum(frames) == sum(pulses):
        return pulses
    name = f"{movies[0].path}{' and the rest' if len(movies) > 1 else ''}"
    raise InputError(
        f"{name}: there are {counted(sum(frames), 'frame')} in {counted(len(frames), 'file')}, but "
        f"{counted(sum(pulses), 'exposure pulse')} in {counted(len(pulses), 'burst')}. Frames get "
        "times only where the counts agree. With a file for each burst, the bursts that do agree "
        "are kept."
    )


def filled(bursts: Iterable[Burst], counts: Iterator[int]) -> list[Burst]:
    """One segment's bursts, each with the next count of frames."""
    done: list[Burst] = []
    for burst in bursts:
        first = done[-1].first_frame + done[-1].n_frames if done else 0
        done.append(
            burst.model_copy(
                update={"first_frame": first, "n_frames": next(counts), "external": False}
            )
        )
    return done
