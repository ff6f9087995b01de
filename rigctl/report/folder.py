"""Writes items to a report's folder, and the page that shows them."""

import base64
import json
import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import matplotlib

from rigctl.core.threads import one_thread
from rigctl.errors import InputError, explain, suggest
from rigctl.io.export import new_folder
from rigctl.io.writers.tidy import write_csv
from rigctl.model.results import plain

from .items import Failure, Finding, Item, Missing, Plot, Table
from .style import RC, RED, plain_log_ticks

FORMATS = ("png", "svg", "pdf")
# Without a date, the same figure is the same file.
_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 3}},
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
}


def write_folder(
    out: str | os.PathLike[str],
    title: str,
    items: Iterable[Item],
    *,
    simulated: bool = False,
    formats: Sequence[str] = ("png",),
) -> Path:
    """A new folder with report.html, results.json, figures and tables. Gives the report.

    Pass `items` as a generator, so that its figures are made in the report's style.
    """
    formats = checked_formats(formats)
    with new_folder(Path(out)) as draft:
        chapter = ReportWriter(draft, formats, simulated).write("", items)
        write_page(draft, findings([chapter]), title=title, pooled=[chapter], simulated=simulated)
    return Path(out) / "report.html"


def checked_formats(formats: Sequence[str]) -> tuple[str, ...]:
    """The page always needs PNG."""
    listed = formats if isinstance(formats, str) else ",".join(formats)
    names = listed.lower().replace(",", " ").split()
    if wrong := next((name for name in names if name not in FORMATS), None):
        raise InputError(f'There is no figure format "{wrong}". {suggest(wrong, FORMATS)}')
    return tuple(name for name in FORMATS if name == "png" or name in names)


@dataclass
class ReportWriter:
    out: Path
    formats: Sequence[str]
    simulated: bool
    names: set[str] = field(default_factory=set)

    def write(self, title: str, items: Iterable[Item]) -> dict[str, Any]:
        """Gives the chapter as plain JSON."""
        chapter: dict[str, Any] = {"title": title, "figures": [], "findings": []}
        chapter |= {"missing": [], "failures": []}
        with one_thread(), matplotlib.rc_context(RC), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            for item in items:
                match item:
                    case Plot():
                        try:
                            chapter["figures"].append(self._save(item))
                        except (ValueError, ArithmeticError) as error:  # it is drawn only now
                            chapter["failures"].append(f"{item.name}: {explain(error)}")
                    case Table():
                        write_csv(item.rows, self._path("tables", item.name, "csv"))
                    case Finding():
                        found = {"name": item.name, "values": plain(item.values), "text": item.text}
                        chapter["findings"].append(found)
                    case Missing():
                        chapter["missing"].append(item.text)
                    case Failure():
                        chapter["failures"].append(item.text)
        return chapter

    def _save(self, plot: Plot) -> dict[str, str]:
        plain_log_ticks(plot.figure)
        if self.simulated:
            plot.figure.supxlabel("Simulated data", x=0.995, ha="right", fontsize=8, color=RED)
        paths = [self._path("figures", plot.name, suffix) for suffix in self.formats]
        for suffix, path in zip(self.formats, paths, strict=True):
            plot.figure.savefig(path, **_OPTIONS[suffix])
            plot.figure.set_layout_engine("none")  # laid out once, for every format
        return {"file": paths[0].name, "caption": plot.caption}

    def _path(self, folder: str, name: str, suffix: str) -> Path:
        """A name may hold an odor's, and so any character."""
        stem = "".join(c if c.isalnum() or c in "-_." else "-" for c in name)[:80]
        file, n = f"{stem}.{suffix}", 1
        while file.casefold() in self.names:
            file = f"{stem}-{(n := n + 1)}.{suffix}"
        self.names.add(file.casefold())
        (self.out / folder).mkdir(parents=True, exist_ok=True)
        return self.out / folder / file


def findings(chapters: Iterable[dict[str, Any]]) -> dict[str, Any]:
    return {found["name"]: found["values"] for c in chapters for found in c["findings"]}


def write_page(out: Path, results: dict[str, Any], **content: Any) -> None:
    """Figures are read one at a time, as the page is written."""

    def inline(file: str) -> str:
        return base64.b64encode((out / "figures" / file).read_bytes()).decode()

    (out / "results.json").write_text(json.dumps(results, indent=1), encoding="utf-8")
    source = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True).from_string(source)
    template.stream(inline=inline, **content).dump(str(out / "report.html"), encoding="utf-8")
