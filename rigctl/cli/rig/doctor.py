from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Option

import rigctl
from rigctl.cli.options import RigFile, Sim, Speed
from rigctl.errors import DeviceError


def command(
    rig: RigFile,
    sim: Sim = False,
    self_test: Annotated[
        bool,
        Option("--self-test", help="Also step each flow and open each vial. Take the animal off."),
    ] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="Save the result as JSON.")] = None,
    bundle: Annotated[
        Path | None, Option(metavar="FILE", help="Save the result and the recent logs as a zip.")
    ] = None,
    speed: Speed = "1",
) -> None:
    """List ports and boards, connect every device, and report all that is wrong."""
    from rigctl.model.results import counted

    if self_test and out is None:
        out = Path(f"rigctl-self-test-{datetime.now():%Y-%m-%d_%H%M%S}.json")
    found = rigctl.doctor(rig, sim=sim, self_test=self_test, out=out, bundle=bundle, speed=speed)
    ports = [f"{port} ({number})" if number else port for port, number in found.ports.items()]
    whose = " (simulated)" if sim else ""
    print(f"Serial ports{whose}: {', '.join(ports) or 'none'}")
    print(f"Boards{whose}: {', '.join(found.boards) or 'none'}")
    for finding in found.findings:
        print(finding)
    for path in filter(None, (out, bundle)):
        print(f"Wrote {path}")
    if found.problems:
        raise DeviceError(f"Found {counted(len(found.problems), 'problem')}.")
