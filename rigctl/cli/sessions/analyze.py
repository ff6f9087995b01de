from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import rigctl
from rigctl.cli.bar import progress_bar
from rigctl.cli.options import AnalysisChanges, matching, overrides

Formats = Annotated[str, Option(metavar="png,svg,pdf", help="Of the figures. PNG always comes.")]


def command(
    sessions: Annotated[list[str], Argument(metavar="SESSION...", help="Or folders of them.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to create.")],
    formats: Formats = "png",
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Work on this Dask cluster.")
    ] = None,
    changes: AnalysisChanges = None,
) -> None:
    """Write a self-contained HTML report, with its figures, tables and results.json."""
    with progress_bar() as on_progress:
        report = rigctl.analyze(
            matching(sessions),
            out,
            overrides=overrides(changes),
            formats=formats,
            scheduler=scheduler,
            on_progress=on_progress,
        )
    print(f"Wrote {report}")
