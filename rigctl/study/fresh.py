"""A session with results that are complete, and of the settings asked for."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rigctl.config.files import Overrides, change_analysis
from rigctl.core.progress import Progress
from rigctl.io.inputs.labels import rois_for
from rigctl.storage.session import Session

_ONLY_FOR_POOLING = {"order_code", "navigation"}


@contextmanager
def with_results(
    session: Session, overrides: Overrides | None, progress: Progress
) -> Iterator[Session]:
    """Any that have to be made anew stay outside the session, and last only for the block."""
    settings = change_analysis(session.settings, overrides)
    new, old = (s.model_dump(exclude=_ONLY_FOR_POOLING) for s in (settings, session.settings))
    if session.derived.complete and new == old:
        yield session.with_settings(settings, session.given_rois)
        return
    from rigctl.online.pipeline import analyse_stored, progress_of

    changed = session.with_settings(settings, rois_for(session, settings))
    with tempfile.TemporaryDirectory() as scratch:
        yield analyse_stored(changed, Path(scratch) / "derived", progress_of(changed, progress))
