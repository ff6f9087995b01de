"""Shows a run in the terminal, and takes typed commands while it lasts."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from rigctl.errors import RigctlError

if TYPE_CHECKING:
    from rigctl.engine.supervisor.run import Run

KEYS = "Type and press Enter: p pause or continue, s skip, r redo, n TEXT a note. Ctrl-C stops."


@contextmanager
def shown(title: str, out: Path, *, keys: bool = False) -> Iterator[Callable[[Run], None]]:
    """Gives the `on_progress` callback. Ctrl-C becomes one plain message."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    from rigctl.model.alarms import AlarmCode

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    left = TimeRemainingColumn(elapsed_when_finished=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), left
    status = TextColumn("{task.fields[status]}", markup=False)
    alarms_shown: dict[Run, int] = {}
    bar = Progress(*columns, status, console=console, refresh_per_second=4)
    with _plain_interrupt(out), bar:
        task = bar.add_task(title, total=None, status="connecting")

        def update(run: Run) -> None:
            if keys and not alarms_shown and _has_keyboard():
                console.print(KEYS)
                threading.Thread(target=_read_keys, args=(run, console.print), daemon=True).start()
            for alarm in run.alarms[alarms_shown.setdefault(run, 0) :]:
                if alarm.code != AlarmCode.FAULT:  # that one comes as the error
                    console.print(alarm, style="bold red")
                alarms_shown[run] += 1
            text = f"{run.n_settled}/{run.n_planned} trials"
            if run.paused:
                text += ", paused"
            elif run.condition:
                text += f", {run.condition}"
            bar.update(task, total=1, completed=run.progress, status=text)

        try:
            yield update
        finally:
            if not alarms_shown:
                bar.update(task, visible=False)


@contextmanager
def _plain_interrupt(out: Path) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        kept = f" What was recorded is in {out}." if out.exists() else ""
        print(f"Stopped.{kept}", file=sys.stderr)
        raise typer.Exit(130) from None


def carry_out(run: Run, line: str) -> str:
    """Carry out a typed command, and say what was done."""
    key, _, text = line.strip().partition(" ")
    match key.lower(), bool(text):
        case "p", False:
            run.unpause() if run.paused else run.pause()
            return "Pausing after this trial." if run.paused else "Continuing."
        case "s", False:
            run.skip()
            return "Skipping this trial."
        case "r", False:
            run.redo()
            return "Redoing this trial."
        case "n", True:
            run.note(text)
            return "Noted."
    return KEYS


def _has_keyboard() -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    if sys.platform != "win32":
        # A background job that reads the terminal is suspended.
        with suppress(OSError):
            return os.tcgetpgrp(0) == os.getpgrp()
    return sys.platform == "win32"


def _read_keys(run: Run, say: Callable[[str], None]) -> None:
    # Unbuffered, because a thread that holds stdin's buffer at exit aborts the interpreter.
    with suppress(OSError, RigctlError), open(0, "rb", buffering=0, closefd=False) as keyboard:
        while line := keyboard.read(4096):
            for command in line.decode(sys.stdin.encoding, "replace").splitlines():
                say(carry_out(run, command))
