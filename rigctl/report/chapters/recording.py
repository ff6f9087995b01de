"""What was recorded."""

from collections.abc import Iterator

from rigctl.io.writers.tidy import tables_of
from rigctl.report import signals
from rigctl.report.items import Item, Table
from rigctl.storage.session import Session

ORDER, TITLE = 0, "Recording"


def items(session: Session) -> Iterator[Item]:
    yield from signals.first_trial(session)
    yield from (Table(name, rows) for name, rows in tables_of(session).items())
