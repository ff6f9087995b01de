from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Option

import rigctl
from rigctl.errors import DeviceError

from .options import RigFile, Sim, Speed


def command(
    rig: RigFile,
    sim: Sim = False,
    self_test: Annotated[
        bool,
        Option("--self-test", help="Also step each flow and open each vial. Take the animal off."),
    ] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="Save the result as JSON.")] = None,
    speed: Speed = "1",
) -> None:
    """List ports and boards, connect every device, and report all that is wrong."""
    from rigctl.model.results import counted

    if self_test and out is None:
        out = Path(f"rigctl-self-test-{datetime.now():%Y-%m-%d_%H%M%S}.json")
    found = rigctl.doctor(rig, sim=sim, self_test=self_test, out=out, speed=speed)
    ports = [f"{port} ({number})" if number else port for port, number in found.ports.items()]
    print(f"Serial ports{' (simulated)' * sim}: {', '.join(ports) or 'none'}")
    print(f"Boards{' (simulated)' * sim}: {', '.join(found.boards) or 'none'}")
    for finding in found.findings:
        print(finding)
    if out:
        print(f"Wrote {out}")
    if found.problems:
        raise DeviceError(f"Found {counted(len(found.problems), 'problem')}.")
