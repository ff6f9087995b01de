from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import rigctl
from rigctl.cli.options import Faults, RigFile, Sim, Speed
from rigctl.errors import DeviceError, InputError

if TYPE_CHECKING:
    from rigctl.engine.supervisor.commissioning import Procedure
    from rigctl.model.commissioning import Record

_NAMES = "wiring, flow-steps, leak, balance, carry-over, timing, calibration or flush"


def command(
    rig: RigFile,
    procedures: Annotated[
        list[str] | None, Argument(metavar="[PROCEDURE]...", help=f"{_NAMES}. Default: all.")
    ] = None,
    sim: Sim = False,
    speed: Speed = "1",
    fault: Faults = None,
    yes: Annotated[bool, Option("--yes", help="The animal is off the rig: do not ask.")] = False,
) -> None:
    """Check and calibrate a rig, without an animal. Results go beside the rig file."""
    from rigctl.engine.supervisor import commissioning

    if not (yes or sim or sys.stdin.isatty()):
        raise InputError("Commissioning opens every vial. Take the animal off, and add --yes.")
    for unfit in commissioning.procedures(rigctl.load_rig(rig)) if not procedures else ():
        if unfit.lacks:
            print(f"{unfit.name} is left out: it needs {unfit.lacks}.")
    told = set()

    def confirm(procedure: Procedure) -> bool:
        print(f"\n{procedure.name}: {procedure.about}", flush=True)
        if yes or sim or procedure.instructions in told:
            return True
        if ready := typer.confirm(f"{procedure.instructions} Go on?", default=True):
            told.add(procedure.instructions)
        return ready

    found = rigctl.commission(
        rig,
        procedures or (),
        sim=sim,
        speed=speed,
        faults=fault or (),
        confirm=confirm,
        on_record=show,
    )
    if found.report:
        print(f"\nWrote {found.report}")
    if failed := [record.procedure for record in found.records if not record.passed]:
        raise DeviceError(f"The rig failed: {', '.join(failed)}.")


def show(record: Record) -> None:
    for finding in record.findings:
        print(finding, flush=True)
