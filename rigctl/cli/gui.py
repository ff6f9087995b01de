from pathlib import Path
from typing import Annotated

from typer import Option

from .options import Sim


def command(
    rig: Annotated[Path | None, Option(metavar="RIG", help="A rig file to connect to.")] = None,
    sim: Sim = False,
) -> None:
    """Open the window."""
    from rigctl.config import registry

    registry.load("app", "gui")(rig, sim)
