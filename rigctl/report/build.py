"""Writes the report of one or more sessions."""

import base64
import json
import tempfile
import warnings
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2
import matplotlib

from rigctl.config.files import Overrides, change_analysis
from rigctl.exchange.labels import rois_for
from rigctl.model.results import headlines
from rigctl.storage.session import Session

from . import glomeruli, lnp, signals, tables
from .style import RC, Plot


def write_report(sessions: list[Session], out: Path, overrides: Overrides | None) -> None:
    for folder in ("figures", "tables"):
        (out / folder).mkdir(parents=True)
    sections = []
    for number, session in enumerate(sessions):
        prefix = f"{number + 1}-" if len(sessions) > 1 else ""
        with tempfile.TemporaryDirectory() as scratch:
            sections.append(_section(_analysed(session, overrides, Path(scratch)), out, prefix))
    found = {
        "sessions": [{"name": s["name"], "analysis": s["analysis"], **s["info"]} for s in sections]
    }
    (out / "results.json").write_text(json.dumps(found, indent=1), encoding="utf-8")
    source = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    page = jinja2.Environment(autoescape=True).from_string(source).render(sections=sections)
    (out / "report.html").write_text(page, encoding="utf-8")


def _analysed(session: Session, overrides: Overrides | None, scratch: Path) -> Session:
    """The session with complete results. Any that have to be made anew stay outside it."""
    settings = change_analysis(session.settings, overrides)
    if session.derived.complete and settings == session.settings:
        return session
    from rigctl.online.pipeline import analyse_stored

    rois = rois_for(session, settings)
    analyse_stored(session, settings, rois, scratch / "derived")
    return session.reanalysed(scratch / "derived", settings, rois)


def _section(session: Session, out: Path, prefix: str) -> dict[str, Any]:
    makers = (signals.first_trial, lnp.plots, signals.rasters, glomeruli.plots)
    with matplotlib.rc_context(RC), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        plots = chain.from_iterable(make(session) for make in makers)
        figures = [
            _save(plot, out / "figures" / f"{prefix}{plot.name}.png", session) for plot in plots
        ]
    for name, table in tables.tables(session):
        tables.write_csv(table, out / "tables" / f"{prefix}{name}.csv")
    return {
        "name": session.path.resolve().name,
        "info": session.info(),
        "analysis": session.about["analysis"],
        "headlines": headlines(session.results),
        "figures": figures,
        "trials": session.trials,
        "settings": json.dumps(
            {k: session.about[k] for k in ("protocol", "analysis", "rig")},
            indent=2,
            ensure_ascii=False,
        ),
    }


def _save(plot: Plot, path: Path, session: Session) -> dict[str, str]:
    if session.simulated:
        plot.figure.supxlabel("Simulated data", x=0.995, ha="right", fontsize=8, color="#D55E00")
    plot.figure.savefig(path, pil_kwargs={"compress_level": 3})
    return {"png": base64.b64encode(path.read_bytes()).decode(), "caption": plot.caption}
