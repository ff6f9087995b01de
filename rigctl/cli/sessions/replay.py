from typing import Annotated

from typer import Option

import rigctl
from rigctl.cli import progress
from rigctl.cli.options import AnalysisChanges, NewSession, SessionFolder, Speed, overrides

from . import info


def command(
    session: SessionFolder,
    out: NewSession,
    speed: Speed = "max",
    block: Annotated[float, Option(metavar="SECONDS", help="How much arrives at a time.")] = 0.1,
    changes: AnalysisChanges = None,
) -> None:
    """Play a session through the engine and the online analysis, into a new session."""
    with progress.shown("Replaying", out) as update:
        copy = rigctl.replay(
            session,
            out,
            speed=speed,
            block_s=block,
            overrides=overrides(changes),
            on_progress=update,
        )
    info.show(copy)
