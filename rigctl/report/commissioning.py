"""Figures of commissioning records."""

from collections.abc import Iterable, Iterator

from rigctl.model.commissioning import Record

from .graphs import draw_graphs
from .items import Finding, Item, Plot


def items(records: Iterable[Record]) -> Iterator[Item]:
    for record in records:
        found = record.model_dump(mode="json", exclude={"graphs"}) | {"passed": record.passed}
        yield Finding(record.procedure, found, record.verdict)
        if record.graphs:
            figure = draw_graphs(record.graphs)
            caption = " ".join(f"{f.place}: {f.text.rstrip('.')}." for f in record.findings)
            yield Plot(record.procedure, figure, f"{record.verdict} {caption}")
