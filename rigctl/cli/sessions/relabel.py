from typing import Annotated

from typer import Option

from rigctl.cli.options import SessionFolder

from . import info


def command(
    session: SessionFolder,
    unit: Annotated[
        str | None, Option("--from", metavar="UNIT", help="Without it, the spikes are added.")
    ] = None,
    to: Annotated[
        str | None, Option(metavar="UNIT", help="Without it, the spikes are deleted.")
    ] = None,
    at: Annotated[
        list[float] | None, Option(metavar="SECONDS", help="A spike's time. Repeat it for more.")
    ] = None,
    between: Annotated[
        tuple[float, float] | None, Option(metavar="START STOP", help="Every spike in this range.")
    ] = None,
    trial: Annotated[
        int | None, Option(metavar="N", help="Times run from the start of this trial.")
    ] = None,
) -> None:
    """Move spikes between an electrode's units, delete them or add them. The results follow."""
    from rigctl.api.spikes import relabel

    info.show(relabel(session, unit, to, at or None, between_s=between, trial=trial))
