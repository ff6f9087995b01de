from __future__ import annotations

import json
from typing import Annotated

from typer import Option

import rigctl
from rigctl.cli.options import SessionFolder

_MOST_LISTED = 10


def command(
    session: SessionFolder,
    as_json: Annotated[bool, Option("--json", help="Print everything, for programs.")] = False,
) -> None:
    """Say what a session holds, and what was found in it."""
    from rigctl.core.locks import is_being_recorded

    opened = rigctl.Session(session)
    live = opened.finish_reason == "interrupted" and is_being_recorded(session)
    if as_json:
        print(json.dumps(opened.info() | {"live": live}, indent=1))
    else:
        show(opened, live=live)


def show(session: rigctl.Session, *, live: bool = False) -> None:
    from rigctl.model.results import counted
    from rigctl.online.headlines import headlines

    info = session.info()
    what = [info["protocol"] or info["kind"]] + (["simulated"] if info["simulated"] else [])
    if info["replay_of"]:
        what.append(f"replay of {info['replay_of']}")
    if info["seed"] is not None:
        what.append(f"seed {info['seed']}")
    ending = "being recorded" if live else f"{info['finish_reason']}. {info['finish_message']}"
    print(f"{session.path} ({', '.join(what)}): {ending}".rstrip())
    sizes = [
        f"{info['duration_s']:.1f} s",
        f"{counted(info['trials_completed'], 'trial')} completed",
    ]
    if info["frames"]:
        sizes.append(f"{info['frames']} frames")
    print(f"  {', '.join(sizes)}, {counted(len(info['gaps']), 'gap')}")
    signals = [f"{name} ({c.unit})" for name, c in session.channels.items() if c.kind != "command"]
    if signals:
        more = ["..."] if len(signals) > _MOST_LISTED else []
        print(f"  Signals: {', '.join(signals[:_MOST_LISTED] + more)}")
    if error := info["waveform_error"]:
        print(f"  Odor within {error['median']:.1%} RMS of its peak; {error['worst']:.1%} at worst")
    for lines in (
        [
            f"Trial {t['trial']} {t['status']}. {'; '.join(t['problems'])}"
            for t in info["trials_left_out"]
        ],
        [f"Gap in {g['stream']} at {g['start_s']:.2f} s: {g['reason']}" for g in info["gaps"]],
        [f"{d['condition']} ended at trial {d['trial']}: {d['reason']}" for d in info["decisions"]],
        [f"Note at {note['time_s']:.1f} s: {note['text']}" for note in info["notes"]],
    ):
        more = [f"... and {len(lines) - _MOST_LISTED} more"] if len(lines) > _MOST_LISTED else []
        for line in lines[:_MOST_LISTED] + more:
            print(f"  {line}".rstrip())
    for line in headlines(session.results):
        print(f"  {line}")
    if not (info["results_complete"] or live):
        print("  These results are incomplete. `rigctl analyze` makes them anew.")
