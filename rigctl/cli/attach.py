from typing import Annotated

from typer import Option

import rigctl

from . import info
from .bar import progress_bar
from .import_ import Rois
from .options import SessionFolder


def command(
    session: SessionFolder,
    movie: Annotated[str, Option(metavar="FILE", help="One stack, or with * one for each burst.")],
    rois: Rois = None,
    time_axis: Annotated[int | None, Option(metavar="N", help="An array's axis of time.")] = None,
) -> None:
    """Add a movie that other software recorded, timed by the session's exposure pulses."""
    with progress_bar() as on_progress:
        attached = rigctl.attach_movie(
            session, movie, rois=rois, time_axis=time_axis, on_progress=on_progress
        )
    info.show(attached)
