from pathlib import Path
from typing import Annotated

from typer import Argument

import rigctl


def command(
    kind: Annotated[str, Argument(metavar="fly|mouse", help="Which starter rig.")],
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder to write to.")],
) -> None:
    """Write a starter rig file and its protocols."""
    for path in rigctl.init(kind, folder):
        print(f"Wrote {path}")
