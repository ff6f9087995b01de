"""The command line. Commands import what they need late, so that `--help` is quick."""

import io
import os
import pkgutil
import signal
import sys
from importlib import import_module

import typer

from rigctl.errors import explain

app = typer.Typer(
    help="Run an olfaction rig, and analyse the recording while it is made.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for found in pkgutil.iter_modules(__path__):
    if command := getattr(import_module(f"{__name__}.{found.name}"), "command", None):
        app.command(found.name.rstrip("_").replace("_", "-"))(command)


def _interrupt_once(*_: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Windows pipe cannot carry every name
    signal.signal(signal.SIGINT, _interrupt_once)
    try:
        app(prog_name="rigctl")
    except Exception as error:
        if os.environ.get("RIGCTL_DEBUG"):
            raise
        print(explain(error), file=sys.stderr)
        sys.exit(1)
