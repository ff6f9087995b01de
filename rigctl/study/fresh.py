"""A session with results that are complete, and of the settings asked for."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rigctl.config.files import Overrides, change_analysis
from rigctl.exchange.labels import rois_for
from rigctl.exchange.progress import Progress
from rigctl.storage.session import Session


@contextmanager
def with_results(
    session: Session, overrides: Overrides | None, progress: Progress
) -> Iterator[Session]:
    """Any that have to be made anew stay outside the session, and last only for the block."""
    settings = change_analysis(session.settings, overrides)
    if session.derived.complete and settings == session.settings:
        yield session
        return
    from rigctl.online.pipeline import analyse_stored

    changed = session.with_settings(settings, rois_for(session, settings))
    with tempfile.TemporaryDirectory() as scratch:
        yield analyse_stored(changed, Path(scratch) / "derived")
