"""Every panel that the data sets allow, and what the others need."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from rigctl.report.items import Finding, Item, Missing, Plot, Table

from . import decoding, mixtures, nulls, space, waves
from .drawing import Found
from .pooling import Dataset


def items(datasets: Sequence[Dataset]) -> Iterator[Item]:
    """A panel is missing only if no data set can draw it."""
    results: list[Found] = []
    missing: Counter[str] = Counter()
    for number, data in enumerate(datasets, 1):
        results.append({"settings": asdict(data.study.options)})
        prefix, heading = "order-", ""
        if len(datasets) > 1:
            prefix = f"order-{number}-"
            heading = f"Data set {number} ({', '.join(a.name for a in data.study.animals)}). "
        for item in _of(data, results[-1]):
            match item:
                case Plot():
                    yield replace(item, name=prefix + item.name, caption=heading + item.caption)
                case Table():
                    yield replace(item, name=prefix + item.name)
                case Missing():
                    missing[item.text] += 1
    yield from (Missing(text) for text, n in missing.items() if n == len(datasets))
    if results:
        text = "Panels are numbered as in Samoilova et al., Order code in the olfactory system."
        yield Finding("order_code", results, text)


def _of(data: Dataset, found: Found) -> Iterator[Item]:
    yield from space.items(data, found)
    if not data.study.timed:
        yield Missing("Figs. 2J-L, 3B-F, 4, 5, S2 and S3 need latencies, from imaging sessions.")
        return
    for part in (waves, decoding, nulls, mixtures):
        yield from part.items(data, found)
