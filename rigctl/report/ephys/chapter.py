"""Spikes and LNP models."""

from collections.abc import Iterator

from rigctl.report.items import Item
from rigctl.storage.session import Session

from . import lnp, rasters, sorting


def items(session: Session) -> Iterator[Item]:
    yield from sorting.plots(session)
    yield from lnp.plots(session)
    yield from rasters.plots(session)
