from pathlib import Path
from typing import Annotated

from typer import Option

from rigctl.cli.options import Changes, ProtocolFile, RigFile, overrides


def command(
    protocol: ProtocolFile,
    rig: RigFile,
    out: Annotated[Path | None, Option(metavar="FILE.html", help="A sheet to print.")] = None,
    changes: Changes = None,
) -> None:
    """Split an odor panel into loadings of the rig's vials, and check each."""
    from rigctl.api.panels import plan_loadings

    for loading in plan_loadings(protocol, rig, sheet=out, overrides=overrides(changes)):
        plan = loading.plan
        size = f"{plan.n_trials} trials, {plan.duration_s / 60:.0f} min"
        print(f"Loading {loading.number} (code {loading.code}): {size}")
        for place in loading.places:
            print(f"  {place.valve}: {place.odor or 'not used'}")
    if out:
        print(f"Wrote {out}")
