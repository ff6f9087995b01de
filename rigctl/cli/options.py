"""Arguments that several commands share."""

import glob
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

ProtocolFile = Annotated[Path, Argument(metavar="PROTOCOL", help="The protocol file.")]
SessionFolder = Annotated[Path, Argument(metavar="SESSION", help="A session, such as S.zarr.")]
RigFile = Annotated[Path, Option("--rig", metavar="RIG", help="The rig file.")]
NewSession = Annotated[Path, Option("--out", metavar="S.zarr", help="The session to create.")]
Sim = Annotated[bool, Option("--sim", help="Use the emulated rig instead of hardware.")]
MaxTrials = Annotated[int | None, Option(min=1, metavar="N", help="Only the first N trials.")]
Speed = Annotated[str, Option(metavar="X|max", help="How many times faster than real time.")]
Faults = Annotated[
    list[str] | None, Option(metavar="NAME@SECONDS", help="With --sim: make something fail.")
]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help='Change a protocol key, or with "rig." a rig key.'),
]
AnalysisChanges = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change an analysis setting, such as lnp.kernel_s."),
]


def matching(names: list[str]) -> list[str]:
    """Expands each *, which Windows' shells leave to the program."""
    found = ([n] if Path(n).exists() else sorted(glob.glob(n)) or [n] for n in names)  # noqa: PTH207
    return [name for matches in found for name in matches]


def overrides(changes: list[str] | None) -> dict[str, Any]:
    from rigctl.config.files import parse_overrides

    return parse_overrides(changes or [])
