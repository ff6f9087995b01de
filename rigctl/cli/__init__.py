"""The command line. Commands import what they need late, so that `--help` is quick."""

import io
import os
import pkgutil
import signal
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

import rigctl
from rigctl.core import termination

app = typer.Typer(
    help="Run an olfaction rig, and analyse the recording while it is made.",
    epilog="Start with `rigctl demo`. The manual begins at README.md, in rigctl's folder.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for found in pkgutil.walk_packages(__path__, f"{__name__}."):
    if command := getattr(import_module(found.name), "command", None):
        name = found.name.rpartition(".")[2].rstrip("_")  # import_.py holds `rigctl import`
        summary = (command.__doc__ or "").partition("\n")[0]  # or the list would cut it short
        app.command(name, short_help=summary)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"rigctl {rigctl.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
    log_traffic: Annotated[
        bool, typer.Option("--log-traffic", help="Log every message to and from the devices.")
    ] = False,
) -> None:
    if log_traffic:
        from rigctl.core.logs import TRAFFIC_VARIABLE

        os.environ[TRAFFIC_VARIABLE] = "1"  # which the workers inherit


def _interrupt_once(*_: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise KeyboardInterrupt


def _terminate_once(number: int) -> None:
    """So that the command cleans up, as it does after Ctrl-C."""
    termination.on_signals(lambda number: None)
    sys.exit(128 + number)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Windows pipe cannot carry every name
    signal.signal(signal.SIGINT, _interrupt_once)
    termination.on_signals(_terminate_once)
    # Left to itself on Windows, typer expands even a quoted "trial*.tif" into several arguments.
    args = [str(Path(a).expanduser()) if a[:2] in ("~/", "~\\") else a for a in sys.argv[1:]]
    try:
        app(args, prog_name="rigctl")
    except Exception as error:
        if os.environ.get("RIGCTL_DEBUG"):
            raise
        from rigctl.core.logs import explain_and_log

        print(explain_and_log(error), file=sys.stderr)
        sys.exit(1)
