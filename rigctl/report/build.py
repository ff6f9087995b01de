"""Runs the chapters. One that fails is named, and the rest of the report stands."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from rigctl.core.logs import explain_and_log
from rigctl.core.progress import Progress
from rigctl.model.results import Results
from rigctl.model.settings import AnalysisSettings
from rigctl.online.headlines import headlines
from rigctl.report.items import Digest
from rigctl.storage.session import Session

from .chapters import chapters
from .folder import ReportWriter
from .items import Failure, Item


def write_section(session: Session, writer: ReportWriter, progress: Progress) -> dict[str, Any]:
    """The figures and tables of one session. Gives its part of the page, as plain JSON."""
    having = [chapter for chapter in chapters() if chapter.items]
    written = []
    for k, chapter in enumerate(having):
        progress(chapter.title, k / len(having))
        assert chapter.items
        written.append(writer.write(chapter.title, _guarded(chapter.items, session)))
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
            results = chapter.digest(session) if chapter.digest else None
        except Exception as error:
            failures.append(f"{chapter.title} leaves it out of the pool. {explain_and_log(error)}")
        else:
            if results:
                yield chapter.name, results


def write_pooled(
    digests: dict[str, list[Digest]],
    settings: AnalysisSettings,
    writer: ReportWriter,
    progress: Progress,
) -> list[dict[str, Any]]:
    having = [chapter for chapter in chapters() if chapter.name in digests]
    written = []
    for k, chapter in enumerate(having):
        progress(f"Pooling: {chapter.title}", k / len(having))
        assert chapter.pooled
        items = _guarded(chapter.pooled, digests[chapter.name], settings)
        written.append(writer.write(chapter.title, items))
    return written


def _guarded(make: Callable[..., Iterable[Item]], *args: Any) -> Iterator[Item]:
    try:
        yield from make(*args)
    except Exception as error:
        if os.environ.get("RIGCTL_DEBUG"):
            raise
        yield Failure(explain_and_log(error))
