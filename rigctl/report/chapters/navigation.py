"""What a plume's trials say about location."""

from collections.abc import Iterator

from rigctl.model import trial_marks
from rigctl.report.items import Item
from rigctl.storage.session import Session

ORDER, TITLE = 28, "Location in the plume"


def items(session: Session) -> Iterator[Item]:
    if any(map(trial_marks.is_in_plume, session.trials)):
        from rigctl.report.codes import plume_trials

        yield from plume_trials.items(session)
