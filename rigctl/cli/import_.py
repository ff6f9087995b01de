from typing import Annotated, Any

from typer import Option

import rigctl

from . import info
from .options import AnalysisChanges, NewSession, overrides


def _source(what: str) -> Any:
    return Option(metavar="SRC", help=what)


def command(
    out: NewSession,
    stimulus: Annotated[str | None, _source("The measured stimulus.")] = None,
    spikes: Annotated[str | None, _source("Spike times, a column for each unit.")] = None,
    response: Annotated[str | None, _source("A firing rate or other graded response.")] = None,
    voltage: Annotated[str | None, _source("Raw voltage, to detect spikes in.")] = None,
    sniff: Annotated[str | None, _source("The sniff signal.")] = None,
    valve: Annotated[str | None, _source("The odor valve; each opening makes a trial.")] = None,
    traces: Annotated[str | None, _source("Raw fluorescence, a column for each ROI.")] = None,
    rate: Annotated[float | None, Option(metavar="HZ", help="For files without times.")] = None,
    time_unit: Annotated[
        str | None, Option(metavar="s|ms|us", help="For times whose header has no unit.")
    ] = None,
    condition: Annotated[str, Option(metavar="NAME", help="The trials' condition.")] = "odor",
    changes: AnalysisChanges = None,
) -> None:
    """Make a session from CSV files, and analyse it.

    SRC is FILE or FILE:COLUMN[,COLUMN...]. A quoted FILE with * takes each match in turn.
    """
    session = rigctl.import_files(
        out,
        stimulus=stimulus,
        spikes=spikes,
        response=response,
        voltage=voltage,
        sniff=sniff,
        valve=valve,
        traces=traces,
        rate_hz=rate,
        time_unit=time_unit,
        condition=condition,
        overrides=overrides(changes),
    )
    info.show(session)
