import sys
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import rigctl
from rigctl.cli import progress
from rigctl.cli.options import (
    Changes,
    Faults,
    MaxTrials,
    NewSession,
    ProtocolFile,
    RigFile,
    Sim,
    Speed,
    overrides,
)
from rigctl.cli.sessions import info


def command(
    protocol: ProtocolFile,
    rig: RigFile,
    out: NewSession,
    sim: Sim = False,
    seed: Annotated[
        int | None, Option(metavar="N", help="Default: a new one, which is stored.")
    ] = None,
    speed: Speed = "1",
    max_trials: MaxTrials = None,
    fault: Faults = None,
    changes: Changes = None,
    subject: Annotated[
        Path | None, Option(metavar="FILE", help="The animal's details; or --set subject.id=NAME.")
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Run the trials that --out still lacks.")
    ] = False,
) -> None:
    """Run a protocol, and record it."""
    with progress.shown("Simulating" if sim else "Recording", out, keys=True) as update:
        session = rigctl.run(
            protocol,
            rig,
            out,
            sim=sim,
            seed=seed,
            speed=speed,
            max_trials=max_trials,
            overrides=overrides(changes),
            resume=resume,
            subject=subject,
            faults=fault or (),
            on_progress=update,
        )
    info.show(session)
    if session.finish_reason != "completed":
        print(f"The run is not complete. {session.finish_message}", file=sys.stderr)
        raise Exit(3)
