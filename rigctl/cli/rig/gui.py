from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rigctl.cli.options import Faults, Sim, Speed


def command(
    session: Annotated[Path | None, Argument(metavar="[SESSION]", help="One to review.")] = None,
    rig: Annotated[Path | None, Option(metavar="RIG", help="A rig file to connect to.")] = None,
    sim: Sim = False,
    speed: Speed = "1",
    fault: Faults = None,
) -> None:
    """Open the window."""
    from rigctl.core import registry

    registry.load("app", "gui")(rig, sim, session, speed, fault or ())
