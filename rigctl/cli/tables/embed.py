from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rigctl.cli.options import AnalysisChanges, matching, overrides
from rigctl.cli.sessions.analyze import Formats


def command(
    sources: Annotated[
        list[str],
        Argument(metavar="TABLE...", help="FILE, FILE:SHEET or FILE:VARIABLE, for each animal."),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to create.")],
    skip: Annotated[
        list[str] | None, Option(metavar="NAME", help="A column that is no odor.")
    ] = None,
    odors_in_rows: Annotated[
        bool, Option("--odors-in-rows", help="The tables have a column for each glomerulus.")
    ] = False,
    changes: AnalysisChanges = None,
    formats: Formats = "png",
) -> None:
    """Find the receptor space and its clusters, from tables of glomerular amplitudes."""
    from rigctl.api.order_code import embed_tables

    report = embed_tables(
        matching(sources),
        out,
        skip=skip or (),
        odors_in_rows=odors_in_rows,
        overrides=overrides(changes),
        formats=formats,
    )
    print(f"Wrote {report}")
