from typing import Annotated, Any

import typer
from typer import Option

from rigctl.cli.options import Changes, ProtocolFile, RigFile, overrides


def command(
    protocol: ProtocolFile,
    rig: RigFile,
    loading: Annotated[
        int | None, Option(min=1, metavar="N", help="Its number in `rigctl panel`.")
    ] = None,
    code: Annotated[str | None, Option(help="From the sheet; refuses an outdated one.")] = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask whether they are in place.")] = False,
    changes: Changes = None,
) -> None:
    """Record in the rig file that a loading's vials are now on the rig."""
    from rigctl.api.panels import load_vials

    def confirm(places: list[Any]) -> bool:
        for place in places:
            print(
                f"{place.valve}: {place.odor or 'not used'}{' (change)' if place.changes else ''}"
            )
        return yes or typer.confirm("Are the vials in these places?", abort=True)

    changed = load_vials(
        protocol, rig, loading, code=code, overrides=overrides(changes), confirm=confirm
    )
    print(f"Updated {rig}" if changed else f"{rig} holds this loading already.")
