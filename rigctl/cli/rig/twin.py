from pathlib import Path
from typing import Annotated

from typer import Option

import rigctl
from rigctl.cli.options import RigFile
from rigctl.errors import InputError

from .commission import show


def command(
    rig: RigFile,
    session: Annotated[
        Path | None, Option("--fit", metavar="SESSION", help="Fit to these valve pulses first.")
    ] = None,
    vial: Annotated[str | None, Option(metavar="NAME", help="Whose pulses they are.")] = None,
) -> None:
    """Show what --sim takes from the real rig's commissioning, or fit it to recorded pulses."""
    import tomlkit

    if (session is None) != (vial is None):
        raise InputError("--fit and --vial go together.")
    if session and vial:
        found = rigctl.fit_twin(rig, session, vial)
        show(found.records[0])
        print(f"Wrote {found.report}\n")
    if table := rigctl.twin(rig):
        print(tomlkit.dumps({"simulation": table}))
    else:
        print("Nothing has been measured on the real rig yet, so --sim uses its defaults.")
