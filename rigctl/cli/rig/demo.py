from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import rigctl
from rigctl.cli import progress
from rigctl.cli.sessions import info
from rigctl.errors import InputError, suggest

# The starter protocols, shortened.
DEMOS: dict[str, tuple[str, dict[str, Any]]] = {
    "fly": ("white-noise.toml", {"interval_s": 1}),
    "mouse": (
        "odor-panel.toml",
        {"odors": ["ethyl butyrate", "2-heptanone", "hexanal"], "after_s": 0, "interval_s": 2},
    ),
}


def command(
    kind: Annotated[str | None, Argument(metavar="[fly|mouse]", help="Default: both.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: rigctl-demo.")] = None,
    seed: Annotated[int, Option(metavar="N", help="Another gives other animals.")] = 0,
) -> None:
    """Run a fly and a mouse experiment on the emulated rig, and write their reports."""
    from rigctl.storage.drafts import unused_path
    from rigctl.storage.stream import refuse_existing

    if kind is not None and kind not in DEMOS:
        raise InputError(f'There is no demo "{kind}". {suggest(kind, DEMOS)}')
    root = out or unused_path(Path("rigctl-demo"), "")
    folders = [root / name for name in ([kind] if kind else DEMOS)]
    for folder in folders:
        refuse_existing(folder)
    for folder in folders:
        protocol, changes = DEMOS[folder.name]
        rigctl.init(folder.name, folder)
        with progress.shown(f"Simulating a {folder.name}", folder / "session.zarr") as update:
            session = rigctl.run(
                folder / protocol,
                folder / "rig.toml",
                folder / "session.zarr",
                sim=True,
                seed=seed,
                speed="max",
                overrides=changes,
                on_progress=update,
            )
        info.show(session)
        print(f"Wrote {rigctl.analyze(session, folder / 'report')}")
