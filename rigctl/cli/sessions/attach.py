from typing import Annotated

from typer import Option

import rigctl
from rigctl.cli.bar import progress_bar
from rigctl.cli.options import SessionFolder

from . import info
from .import_ import Rois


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
