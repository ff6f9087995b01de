from pathlib import Path
from typing import Annotated

from typer import Option

import rigctl
from rigctl.cli.bar import progress_bar
from rigctl.cli.options import SessionFolder, overrides


def command(
    session: SessionFolder,
    to: Annotated[str, Option(metavar="nwb|csv|mat", help="The format.")],
    out: Annotated[
        Path, Option(metavar="PATH", help="The file, or for csv the folder, to create.")
    ],
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Describe the animal, as subject.sex=female."),
    ] = None,
) -> None:
    """Write a session as NWB, as a MATLAB file, or as tidy CSV tables."""
    with progress_bar() as on_progress:
        rigctl.export(session, out, to=to, overrides=overrides(changes), on_progress=on_progress)
    print(f"Wrote {out}")
    if to.lower() != "nwb" and len(rigctl.Session(session).frames):
        print("It has the ROIs' traces, but not the frames. --to nwb keeps those too.")
