"""The parts of a report: one for each module here, and one for each online analysis.

A module here has an `ORDER`, a `TITLE`, and any of the functions that `Chapter` lists. A chapter
that raises is named in the report, which keeps what it had given and goes on.
"""

import pkgutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from types import ModuleType

from rigctl.core import registry
from rigctl.model.results import Results
from rigctl.model.settings import AnalysisSettings
from rigctl.online.headlines import headlines_of
from rigctl.report.graphs import draw_graphs
from rigctl.report.items import Digest, Item, Plot
from rigctl.storage.session import Session


@dataclass(frozen=True)
class Chapter:
    name: str
    order: int
    title: str
    items: Callable[[Session], Iterable[Item]] | None = None
    """What it shows of one session, which may be nothing."""
    digest: Callable[[Session], Results | None] | None = None
    """The little that pooling needs of one session."""
    pooled: Callable[[list[Digest], AnalysisSettings], Iterable[Item]] | None = None
    """What it shows of all the sessions that gave a digest, even if there is only one."""


def chapters() -> list[Chapter]:
    found = []
    for listed in pkgutil.iter_modules(__path__):
        module = import_module(f"{__name__}.{listed.name}")
        found.append(_from_module(listed.name, module.ORDER, module.TITLE, module))
    for name, analysis in registry.online_analyses().items():
        if analysis.chapter is None:
            found.append(Chapter(name, analysis.order, analysis.title, partial(_graphs_of, name)))
        elif analysis.chapter:
            module = import_module(analysis.chapter)
            found.append(_from_module(name, analysis.order, analysis.title, module))
    return sorted(found, key=lambda chapter: chapter.order)


def _from_module(name: str, order: int, title: str, module: ModuleType) -> Chapter:
    functions = {key: getattr(module, key, None) for key in ("items", "digest", "pooled")}
    return Chapter(name, order, title, **functions)


def _graphs_of(name: str, session: Session) -> Iterator[Item]:
    if graphs := registry.online_analyses()[name].graphs(name, session.results):
        yield Plot(name, draw_graphs(graphs), " ".join(headlines_of(name, session.results)))
