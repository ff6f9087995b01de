"""Runs the chapters. One that fails is named, and the rest of the report stands."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any

from rigctl.errors import explain
from rigctl.exchange.progress import Progress
from rigctl.model.results import Results, headlines
from rigctl.model.settings import AnalysisSettings
from rigctl.storage.session import Session

from .chapters import Digest, chapters
from .folder import Writer
from .items import Failure, Item


def write_section(session: Session, writer: Writer, progress: Progress) -> dict[str, Any]:
    """The figures and tables of one session. Gives its part of the page, as plain JSON."""
    having = [chapter for chapter in chapters() if hasattr(chapter, "items")]
    written = []
    for k, chapter in enumerate(having):
        progress(chapter.TITLE, k / len(having))
        written.append(writer.write(chapter.TITLE, _guarded(chapter.items, session)))
    shown = {"index", "condition", "segment", "start_s", "status", "problems"}
    settings = {key: session.about[key] for key in ("protocol", "analysis", "rig")}
    return {
        "info": session.info(),
        "analysis": session.about["analysis"],
        "headlines": headlines(session.results),
        "chapters": written,
        "trials": [trial.model_dump(mode="json", include=shown) for trial in session.trials],
        "settings": json.dumps(settings, indent=2, ensure_ascii=False),
    }


def digests_of(session: Session, failures: list[str]) -> Iterator[tuple[str, Results]]:
    """By the name of the chapter that will pool them."""
    for chapter in chapters():
        try:
            results = chapter.digest(session) if hasattr(chapter, "digest") else None
        except Exception as error:
            failures.append(f"{chapter.TITLE} leaves it out of the pool. {explain(error)}")
        else:
            if results:
                yield _name(chapter), results


def write_pooled(
    digests: dict[str, list[Digest]], settings: AnalysisSettings, writer: Writer, progress: Progress
) -> list[dict[str, Any]]:
    having = [chapter for chapter in chapters() if _name(chapter) in digests]
    written = []
    for k, chapter in enumerate(having):
        progress(f"Pooling: {chapter.TITLE}", k / len(having))
        items = _guarded(chapter.pooled, digests[_name(chapter)], settings)
        written.append(writer.write(chapter.TITLE, items))
    return written


def _name(chapter: ModuleType) -> str:
    return chapter.__name__.rpartition(".")[2]


def _guarded(make: Callable[..., Iterable[Item]], *args: Any) -> Iterator[Item]:
    try:
        yield from make(*args)
    except Exception as error:
        if os.environ.get("RIGCTL_DEBUG"):
            raise
        yield Failure(explain(error))
