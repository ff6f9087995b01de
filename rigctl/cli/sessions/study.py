from __future__ import annotations

import json
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import rigctl

if TYPE_CHECKING:
    from rigctl.study.coverage import StudyCoverage


def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="Sessions, at any depth.")],
    protocol: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="What everyone is due. Default: the protocols that each began."
        ),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write protocols for the missing trials here.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print everything, for programs.")] = False,
) -> None:
    """Show which animals and cells have which conditions, and what is still missing."""
    study = rigctl.open_study(folder, protocols=protocol or ())
    written = study.write_missing(out) if out else {}
    if as_json:
        tables = {"sessions": study.sessions, "coverage": study.coverage}
        found = {
            name: json.loads(table.to_json(orient="records")) for name, table in tables.items()
        }
        print(
            json.dumps(
                found | {"problems": study.problems, "written": list(map(str, written))}, indent=1
            )
        )
        return
    _show(study, hint=not out)
    for copy, original in study.copies.items():
        print(f"{copy} does not count: {original} is the same recording.")
    for path, who in written.items():
        print(f"Wrote {path}. {who.advice}")
    for problem in study.problems:
        print(problem, file=sys.stderr)


def _show(study: StudyCoverage, *, hint: bool) -> None:
    from rigctl.model.results import counted
    from rigctl.study.coverage import Who

    rows, sessions = study.coverage, study.sessions
    animals = counted(sessions["animal"].nunique(), "animal")
    print(f"{counted(len(sessions), 'session')} of {animals}. Completed trials, of those planned:")
    rows["who"] = [Who(*who).label for who in rows[list(Who._fields)].to_numpy()]
    planned = ("/" + rows["planned"].astype("string")).fillna("")
    rows["trials"] = (
        rows["completed"].astype(str) + planned + rows["missing"].map(lambda n: " *" if n else "  ")
    )
    if len(rows):
        table = (
            rows.groupby(["protocol", "condition", "who"])["trials"]
            .agg(", ".join)
            .unstack(fill_value="-  ")
        )
        text = table.rename_axis(columns=None).to_string(
            line_width=shutil.get_terminal_size().columns
        )
        print(f"\n{text}\n")
    missing = int(rows["missing"].sum())
    advice = " --out DIR writes the protocols for them." if hint else ""
    print(
        f"* {counted(missing, 'trial')} still missing.{advice}"
        if missing
        else "No trial is missing."
    )
