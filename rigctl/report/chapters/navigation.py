"""What a plume's trials say about location."""

from collections.abc import Iterator

from rigctl.report.items import Item
from rigctl.storage.session import Session

ORDER, TITLE = 28, "Location in the plume"


def items(session: Session) -> Iterator[Item]:
    if any("location" in trial.params for trial in session.trials):
        from rigctl.report.codes import plume_trials

        yield from plume_trials.items(session)
