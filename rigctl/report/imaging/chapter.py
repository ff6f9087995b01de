"""Sniffs and glomerular responses."""

from collections.abc import Iterator

import pandas

from rigctl.analysis.imaging import rois
from rigctl.report.items import Item, Table
from rigctl.storage.session import Session

from . import glomeruli, quality


def items(session: Session) -> Iterator[Item]:
    yield from quality.plots(session)
    yield from glomeruli.plots(session)
    if (labels := session.rois) is not None and labels.any():
        yield Table("rois", pandas.DataFrame(rois.described(labels)))
    if trials := session.results.get("imaging", {}).get("trials"):
        yield Table("imaging-trials", pandas.DataFrame(trials).drop(columns="primacy_set"))
