"""Writes the report of one or more sessions."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from rigctl.config.files import Overrides, change_analysis
from rigctl.exchange.labels import rois_for
from rigctl.model.results import headlines
from rigctl.storage.session import Session

from .chapters import Digest, chapters
from .folder import Writer, findings, write_page
from .items import Item, Plot, Table


def write_report(sessions: list[Session], out: Path, overrides: Overrides | None) -> None:
    sections = []
    digests: dict[ModuleType, list[Digest]] = defaultdict(list)
    for number, stored in enumerate(sessions):
        prefix = f"{number + 1}-" if len(sessions) > 1 else ""
        with tempfile.TemporaryDirectory() as scratch:
            session = _analysed(stored, overrides, Path(scratch))
            sections.append(_section(session, out, prefix))
            for chapter in chapters():
                if hasattr(chapter, "digest") and (results := chapter.digest(session)):
                    digests[chapter].append(Digest(sections[-1]["name"], session.subject, results))
    simulated = any(session.simulated for session in sessions)
    pooled = [
        _write(chapter.TITLE, chapter.pooled(found, session.settings), out, "", simulated)
        for chapter, found in digests.items()
    ]
    found = {
        "sessions": [
            {"name": s["name"], "analysis": s["analysis"], **s["info"], **findings(s["chapters"])}
            for s in sections
        ],
        **findings(pooled),
    }
    write_page(
        out, found, title=", ".join(s["name"] for s in sections), sections=sections, pooled=pooled
    )


def _analysed(session: Session, overrides: Overrides | None, scratch: Path) -> Session:
    """The session with complete results. Any that have to be made anew stay outside it."""
    settings = change_analysis(session.settings, overrides)
    if session.derived.complete and settings == session.settings:
        return session
    from rigctl.online.pipeline import analyse_stored

    changed = session.with_settings(settings, rois_for(session, settings))
    return analyse_stored(changed, scratch / "derived")


def _section(session: Session, out: Path, prefix: str) -> dict[str, Any]:
    return {
        "name": session.path.resolve().name,
        "info": session.info(),
        "analysis": session.about["analysis"],
        "headlines": headlines(session.results),
        "chapters": [
            _write(chapter.TITLE, chapter.items(session), out, prefix, session.simulated)
            for chapter in chapters()
            if hasattr(chapter, "items")
        ],
        "trials": session.trials,
        "settings": json.dumps(
            {k: session.about[k] for k in ("protocol", "analysis", "rig")},
            indent=2,
            ensure_ascii=False,
        ),
    }


def _write(
    title: str, items: Iterable[Item], out: Path, prefix: str, simulated: bool
) -> dict[str, Any]:
    named = (replace(i, name=prefix + i.name) if isinstance(i, Plot | Table) else i for i in items)
    return Writer(out, ["png"], simulated).write(title, named)
