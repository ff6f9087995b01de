"""The receptor space and the odor codes, from all sessions together."""

from collections.abc import Iterator

from rigctl.model.results import Results
from rigctl.model.settings import AnalysisSettings
from rigctl.report.items import Digest, Item, Missing
from rigctl.storage.session import Session

ORDER, TITLE = 35, "Order code"


def digest(session: Session) -> Results | None:
    if not session.results.get("glomeruli"):
        return None
    from rigctl.report.order_code import pooling

    return pooling.digest(session)


def pooled(digests: list[Digest], settings: AnalysisSettings) -> Iterator[Item]:
    from rigctl.report.order_code import build, pooling

    datasets, notes = pooling.datasets(digests, settings)
    yield from build.items(datasets)
    yield from map(Missing, notes)
