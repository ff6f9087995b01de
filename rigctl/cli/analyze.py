from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import rigctl

from .options import AnalysisChanges, overrides


def command(
    sessions: Annotated[list[Path], Argument(metavar="SESSION...")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to create.")],
    changes: AnalysisChanges = None,
) -> None:
    """Write a self-contained HTML report, with its figures, tables and results.json."""
    print(f"Wrote {rigctl.analyze(sessions, out, overrides=overrides(changes))}")
