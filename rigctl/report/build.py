"""Writes the report of one or more sessions."""

import base64
import json
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

import jinja2
import matplotlib

from rigctl.config.files import Overrides, change_analysis
from rigctl.exchange.labels import rois_for
from rigctl.model.results import headlines, plain
from rigctl.storage.session import Session

from . import tables
from .chapters import Digest, chapters
from .items import Finding, Item, Missing, Plot, Table
from .style import RC


def write_report(sessions: list[Session], out: Path, overrides: Overrides | None) -> None:
    for folder in ("figures", "tables"):
        (out / folder).mkdir(parents=True)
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
            {"name": s["name"], "analysis": s["analysis"], **s["info"], **_findings(s["chapters"])}
            for s in sections
        ],
        **_findings(pooled),
    }
    (out / "results.json").write_text(json.dumps(found, indent=1), encoding="utf-8")
    source = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True).from_string(source)
    page = template.render(sections=sections, pooled=pooled)
    (out / "report.html").write_text(page, encoding="utf-8")


def _findings(written: list[dict[str, Any]]) -> dict[str, Any]:
    return {f.name: plain(f.values) for chapter in written for f in chapter["findings"]}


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
    figures, findings, missing = [], [], []
    with matplotlib.rc_context(RC), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        for item in items:
            match item:
                case Plot():
                    path = out / "figures" / f"{prefix}{item.name}.png"
                    figures.append(_save(item, path, simulated))
                case Table():
                    tables.write_csv(item.rows, out / "tables" / f"{prefix}{item.name}.csv")
                case Finding():
                    findings.append(item)
                case Missing():
                    missing.append(item.text)
    return {"title": title, "figures": figures, "findings": findings, "missing": missing}


def _save(plot: Plot, path: Path, simulated: bool) -> dict[str, str]:
    if simulated:
        plot.figure.supxlabel("Simulated data", x=0.995, ha="right", fontsize=8, color="#D55E00")
    plot.figure.savefig(path, pil_kwargs={"compress_level": 3})
    return {"png": base64.b64encode(path.read_bytes()).decode(), "caption": plot.caption}
