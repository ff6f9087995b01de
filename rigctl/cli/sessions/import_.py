from pathlib import Path
from typing import Annotated, Any

from typer import Option

import rigctl
from rigctl.cli.bar import progress_bar
from rigctl.cli.options import NewSession, overrides

from . import info

Rois = Annotated[
    str | None, Option(metavar="FILE", help="ImageJ ROIs (.zip, .roi), a label image or NWB.")
]


def _source(what: str, metavar: str = "SRC") -> Any:
    return Option(metavar=metavar, help=what)


def _by_source(texts: list[str] | None) -> Any:
    """From VALUE and SOURCE=VALUE."""
    parts = (text.rpartition("=") for text in texts or [])
    return {source.strip().lstrip("-").lower(): value for source, _, value in parts}


def command(
    out: NewSession,
    stimulus: Annotated[str | None, _source("The measured stimulus.")] = None,
    spikes: Annotated[str | None, _source("Spike times, a column for each unit.")] = None,
    response: Annotated[str | None, _source("A firing rate or other graded response.")] = None,
    voltage: Annotated[str | None, _source("Raw voltage, to detect spikes in.")] = None,
    sniff: Annotated[str | None, _source("The sniff signal.")] = None,
    valve: Annotated[
        str | None, _source("The odor valve, or its times. Each makes a trial.")
    ] = None,
    traces: Annotated[str | None, _source("Raw fluorescence, a column for each ROI.")] = None,
    movie: Annotated[str | None, _source("A TIFF stack, or a 3D array.", "FILE")] = None,
    rois: Rois = None,
    exposures: Annotated[str | None, _source("The camera's pulses, or frame times.")] = None,
    conditions: Annotated[str | None, _source("A table with each trial's condition.")] = None,
    nwb: Annotated[Path | None, _source("A whole session that rigctl exported.", "FILE")] = None,
    rate: Annotated[list[str] | None, _source("For files without times.", "HZ")] = None,
    time_unit: Annotated[list[str] | None, _source("For times with no unit.", "s|ms|us")] = None,
    time_column: Annotated[list[str] | None, _source("Where the times are.", "NAME")] = None,
    time_axis: Annotated[list[str] | None, _source("An array's axis of time, from 1.", "N")] = None,
    movie_start: Annotated[float | None, _source("When the movie began.", "SECONDS")] = None,
    condition: Annotated[str, _source("The condition of every trial.", "NAME")] = "odor",
    subject: Annotated[
        Path | None, _source("The animal; or --set subject.id=NAME.", "FILE")
    ] = None,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help='Change an analysis setting, or "subject.KEY".'),
    ] = None,
) -> None:
    """Make a session from a lab's files, and analyse it.

    SRC is FILE or FILE:COLUMN[,COLUMN...], of text, a spreadsheet, ABF, NumPy, MATLAB, HDF5 or
    NWB. A quoted FILE with * takes each match in turn. --rate and the --time options may be
    repeated, each for one source, as in --rate voltage=20000.
    """
    with progress_bar() as on_progress:
        session = rigctl.import_files(
            out,
            stimulus=stimulus,
            spikes=spikes,
            response=response,
            voltage=voltage,
            sniff=sniff,
            valve=valve,
            traces=traces,
            movie=movie,
            rois=rois,
            exposures=exposures,
            conditions=conditions,
            nwb=nwb,
            rate_hz=_by_source(rate),
            time_unit=_by_source(time_unit),
            time_column=_by_source(time_column),
            time_axis=_by_source(time_axis),
            movie_start_s=movie_start,
            condition=condition,
            subject=subject,
            overrides=overrides(changes),
            on_progress=on_progress,
        )
    info.show(session)
