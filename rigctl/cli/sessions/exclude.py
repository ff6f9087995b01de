from typing import Annotated

from typer import Argument, Option

import rigctl
from rigctl.cli.options import SessionFolder
from rigctl.errors import InputError

from . import info


def command(
    session: SessionFolder,
    trial: Annotated[int, Argument(metavar="TRIAL", help="Its index, from 0.")],
    reason: Annotated[str | None, Option(metavar="TEXT", help="Why it is left out.")] = None,
    undo: Annotated[bool, Option("--undo", help="Take it back in.")] = False,
) -> None:
    """Leave a trial out of a session's results. Its data stays."""
    if undo == (reason is not None):
        raise InputError('Give either --reason "why" or --undo.')
    info.show(rigctl.exclude(session, trial, reason))
