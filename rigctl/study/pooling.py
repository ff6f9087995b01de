"""One report on many sessions, taken one at a time."""

import json
import shutil
import tempfile
import zipfile
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any, cast

from rigctl.config.files import Overrides
from rigctl.core.arrays import Array
from rigctl.core.progress import Progress
from rigctl.errors import InputError, explain
from rigctl.model.results import Results
from rigctl.model.settings import AnalysisSettings
from rigctl.model.subject import Subject
from rigctl.report.build import write_pooled
from rigctl.report.folder import ReportWriter, findings, write_page
from rigctl.report.items import Digest
from rigctl.storage.verify import verify

from . import cache, runners
from .finding import FoundSessions, short_names
from .work import SECTION, PackedArrays, Task, code_version


def write_report(
    found: FoundSessions,
    out: Path,
    overrides: Overrides,
    formats: tuple[str, ...],
    scheduler: str | None,
    progress: Progress,
) -> tuple[list[str], bool]:
    """Gives what went wrong, with the session that it concerns, and whether any is intact."""
    paths = found.paths
    names = short_names(paths)
    tasks = [Task(path.resolve(), dict(overrides), formats, code_version()) for path in paths]
    with tempfile.TemporaryDirectory() as scratch:
        zips = [Path(scratch) / f"{number}.zip" for number in range(len(tasks))]
        failed = _work(tasks, zips, scheduler, progress)
        if len(failed) == len(tasks):
            reasons = dict.fromkeys(failed[n] for n in sorted(failed))
            raise InputError("\n".join(reasons))
        problems = [f"{names[n]} is left out. {failed[n]}" for n in sorted(failed)]
        problems += found.problems
        sections, digests = [], defaultdict(list)
        for number in (number for number in range(len(tasks)) if number not in failed):
            prefix = f"{number + 1}-" if len(tasks) > 1 else ""
            sections.append(section := _unpack(zips[number], out, prefix))
            section["name"] = names[number]
            problems += [f"{names[number]}: {text}" for text in _failures(section)]
            subject = Subject.model_validate(section["info"]["subject"])
            own_digests = section.pop("digests")
            if original := found.copies.get(paths[number]):
                problems.append(f"{names[number]} is not pooled: {original} is the same recording.")
                continue
            for chapter, (summary, arrays) in own_digests.items():
                lazy = cast(dict[str, Array], PackedArrays(zips[number], chapter, arrays))
                digests[chapter].append(Digest(names[number], subject, Results(summary, lazy)))
        writer = ReportWriter(
            out, formats, any(section["info"]["simulated"] for section in sections)
        )
        writer.names = {path.name.casefold() for path in out.glob("*/*")}
        settings = AnalysisSettings.model_validate(sections[-1]["analysis"])
        pooled = write_pooled(digests, settings, writer, progress)
    problems += [f"All sessions: {text}" for text in _failures({"chapters": pooled})]
    results = {
        "sessions": [
            {"name": s["name"], "analysis": s["analysis"], **s["info"], **findings(s["chapters"])}
            for s in sections
        ],
        "left_out": [{"name": names[n], "reason": failed[n]} for n in sorted(failed)],
        "problems": problems,
        **findings(pooled),
    }
    title = names[0] if len(names) == 1 else f"{len(sections)} sessions"
    write_page(out, results, title=title, sections=sections, pooled=pooled, problems=problems)
    return problems, not all(section["damage"] for section in sections)


def _work(
    tasks: list[Task], zips: list[Path], scheduler: str | None, progress: Progress
) -> dict[int, str]:
    """Fill `zips`, from the cache where it can. Gives the reason for each that stays empty."""
    failed, keys = {}, {}
    for number, task in enumerate(tasks):
        progress("Looking for finished work", number / len(tasks))
        try:
            key = task.key()
            # The key goes by sizes and times, which a failing disk leaves as they were.
            if not cache.fetch(key, zips[number]) or verify(task.session):
                keys[number] = key
        except Exception as error:
            failed[number] = explain(error)
    todo = {number: tasks[number] for number in keys}
    outcomes = (
        runners.run_on_dask(todo, scheduler, progress)
        if scheduler
        else runners.run_here(todo, progress)
    )
    for number, outcome in outcomes:
        if isinstance(outcome, str):
            failed[number] = outcome
            continue
        zips[number].write_bytes(outcome)
        with zipfile.ZipFile(zips[number]) as archive:
            if not _failures(json.loads(archive.read(SECTION))):  # the cause may pass
                cache.keep(keys[number], zips[number])
    return failed


def _failures(section: dict[str, Any]) -> list[str]:
    broken = [
        f"{c['title']} is incomplete. {t}" for c in section["chapters"] for t in c["failures"]
    ]
    damage = [
        f"{text} (`rigctl verify` lists all the damage.)" for text in section.get("damage", ())
    ]
    return [*damage, *broken, *section.get("failures", ())]


def _unpack(work: Path, out: Path, prefix: str) -> dict[str, Any]:
    with zipfile.ZipFile(work) as archive:
        for member in map(PurePosixPath, archive.namelist()):
            if member.parent.name in ("figures", "tables"):
                (folder := out / member.parent.name).mkdir(exist_ok=True)
                with (
                    archive.open(str(member)) as source,
                    (folder / (prefix + member.name)).open("wb") as target,
                ):
                    shutil.copyfileobj(source, target)
        section: dict[str, Any] = json.loads(archive.read(SECTION))
    for chapter in section["chapters"]:
        for figure in chapter["figures"]:
            figure["file"] = prefix + figure["file"]
    return section
