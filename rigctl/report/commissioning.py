"""Figures of commissioning records."""

from collections.abc import Iterable, Iterator
from itertools import cycle

from rigctl.model.commissioning import Record

from .items import Finding, Item, Plot
from .style import BLUE, GREEN, GREY, ORANGE, RED, grid


def items(records: Iterable[Record]) -> Iterator[Item]:
    for record in records:
        found = record.model_dump(mode="json", exclude={"graphs"}) | {"passed": record.passed}
        yield Finding(record.procedure, found, record.verdict)
        if graphs := record.graphs:
            columns = min(len(graphs), 3)
            figure, axes = grid(-(-len(graphs) // columns), columns)
            for axis in axes.flat[len(graphs) :]:
                axis.remove()
            for axis, graph in zip(axes.flat, graphs, strict=False):
                labels = dict.fromkeys(curve.label for curve in graph.curves)
                colours = dict(zip(labels, cycle((BLUE, ORANGE, GREEN, RED, GREY, "black"))))
                for curve in graph.curves:
                    style, label = ("o", None) if curve.points else ("-", curve.label)
                    axis.plot(
                        curve.x, curve.y, style, color=colours[curve.label], label=label, ms=4
                    )
                if any(curve.points for curve in graph.curves):
                    axis.set(xlim=0, ylim=0)
                axis.set(title=graph.title, xlabel=graph.x_label, ylabel=graph.y_label)
                if len(labels) > 1:
                    axis.legend()
            caption = " ".join(f"{f.place}: {f.text.rstrip('.')}." for f in record.findings)
            yield Plot(record.procedure, figure, f"{record.verdict} {caption}")
