from typing import Annotated

from typer import Argument, Option

from rigctl.cli.options import matching
from rigctl.cli.sessions.analyze import Formats

from .codes import NewFolder


def command(
    sources: Annotated[
        list[str],
        Argument(metavar="SOURCE...", help="A table with a row for each odor, or sessions."),
    ],
    out: NewFolder,
    choose: Annotated[
        int | None, Option(min=2, metavar="N", help="Pick the N most distinct odors.")
    ] = None,
    skip: Annotated[
        list[str] | None, Option(metavar="NAME", help="Leave out a row or a column.")
    ] = None,
    transpose: Annotated[bool, Option("--transpose", help="The odors are columns.")] = False,
    alpha: Annotated[float, Option(metavar="X", help="The model's rate of habituation.")] = 0.05,
    beta: Annotated[float, Option(metavar="X", help="Its rate of recovery.")] = 0.01,
    share: Annotated[float, Option(metavar="X", help="The target's part of a mixture.")] = 0.2,
    seed: Annotated[int, Option(min=0, metavar="N", help="Of the wiring.")] = 0,
    formats: Formats = "png",
) -> None:
    """Hash odors as a fly does: similarity, novelty, habituation, and the most distinct odors."""
    from rigctl.api.codes import hash_report

    report = hash_report(
        matching(sources),
        out,
        choose=choose,
        skip=skip or (),
        transpose=transpose,
        alpha=alpha,
        beta=beta,
        share=share,
        seed=seed,
        formats=formats,
        on_finding=print,
    )
    print(f"Wrote {report}")
