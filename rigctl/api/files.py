"""Bringing files in, and sending sessions out."""

from __future__ import annotations

from pathlib import Path

from rigctl.config import files
from rigctl.config.files import Overrides, PathLike
from rigctl.model.settings import AnalysisSettings
from rigctl.storage.create import drafted
from rigctl.storage.derived import live_path
from rigctl.storage.session import Session


def import_files(
    out: PathLike,
    *,
    stimulus: PathLike | None = None,
    spikes: PathLike | None = None,
    response: PathLike | None = None,
    voltage: PathLike | None = None,
    sniff: PathLike | None = None,
    valve: PathLike | None = None,
    traces: PathLike | None = None,
    rate_hz: float | None = None,
    time_unit: str | None = None,
    condition: str = "odor",
    overrides: Overrides | None = None,
) -> Session:
    """Make a session from text tables, and analyse it. A source is FILE or FILE:COLUMNS."""
    from rigctl.exchange import importer
    from rigctl.online.pipeline import analyse_stored

    roles = {"stimulus": stimulus, "spikes": spikes, "response": response, "voltage": voltage}
    roles |= {"sniff": sniff, "valve": valve, "traces": traces}
    given = {role: str(source) for role, source in roles.items() if source is not None}
    settings = files.change_analysis(AnalysisSettings(), overrides)
    with drafted(Path(out)) as draft:
        importer.import_files(
            draft, given, importer.Options(rate_hz, time_unit, condition), settings
        )
        analyse_stored(Session(draft), live_path(draft))
    return Session(out)
