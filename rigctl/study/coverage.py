"""Which animals and cells have which conditions, and the protocol for what they still lack."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas
import tomlkit

from rigctl.config import files
from rigctl.core import registry
from rigctl.errors import RigctlError, explain
from rigctl.model.protocol import MAX_TRIALS, Protocol, Trial
from rigctl.storage.session import Session
from rigctl.storage.stream import refuse_existing

from .finding import find_sessions, short_names


class CoveredStimulus(NamedTuple):
    """Trials count together if their protocols give that condition the same odor."""

    protocol: str
    condition: str
    odor: str | None
    """A digest; None if the protocol is not at hand, and then the name alone decides."""


class Who(NamedTuple):
    animal: str
    cell: str
    simulated: bool

    @property
    def label(self) -> str:
        return " ".join(
            filter(None, [self.animal, self.cell, ("(simulated)" if self.simulated else "")])
        )

    @property
    def advice(self) -> str:
        """A session that names another subject, or none, would not count."""
        cell = f" and subject.cell to {self.cell!r}" if self.cell else ""
        return f"To run it, --set subject.id to {self.animal!r}{cell}."


class Design:
    """What a protocol asks for in all."""

    def __init__(self, protocol: Protocol) -> None:
        self.keys: dict[str, Any] = files.dump_protocol(protocol) | {"already_recorded": {}}
        self.planned: Counter[str] = Counter()
        self.stimuli: dict[str, CoveredStimulus] = {}
        self.blanks: set[str] = set()
        for trial in islice(protocol.trials(np.random.default_rng(0)), MAX_TRIALS):
            self.planned[name := trial.condition] += 1
            if name not in self.stimuli:
                self.stimuli[name] = CoveredStimulus(
                    self.keys["protocol"], name, _odor_digest(trial)
                )
                self.blanks |= {name} if trial.blank else set()


@dataclass
class SessionRecord:
    """What one animal or cell has had."""

    completed: Counter[CoveredStimulus] = field(default_factory=Counter)
    ended: set[CoveredStimulus] = field(default_factory=set)
    """By a protocol's stopping rule."""
    designs: list[Design] = field(default_factory=list)

    def matching(self, stimulus: CoveredStimulus) -> list[CoveredStimulus]:
        unknown = [
            s for s in self.completed if s.odor is None and s.condition == stimulus.condition
        ]
        return [stimulus, *unknown]

    def missing(self, design: Design) -> dict[str, int]:
        return {
            name: max(
                design.planned[name] - sum(self.completed[s] for s in self.matching(stimulus)), 0
            )
            * (stimulus not in self.ended)
            for name, stimulus in design.stimuli.items()
        }


class StudyCoverage:
    """The sessions under a folder. `protocols` are due to everyone; by default, each animal or
    cell is due the protocols that it began."""

    def __init__(self, folder: Path, protocols: list[Protocol]) -> None:
        self.problems: list[str] = []
        """The sessions that cannot be read, each with the cause."""
        self._records: dict[Who, SessionRecord] = defaultdict(SessionRecord)
        self._designs: dict[str, Design | None] = {}
        found = find_sessions(folder)
        self.problems += found.problems
        self.copies = found.copies
        """Each copy or replay that does not count, with the session that counts in its place."""
        rows = []
        for path, name in zip(found.paths, short_names(found.paths), strict=True):
            try:
                rows.append(self._take(Session(path), name))
            except Exception as error:
                self.problems.append(f"{name} is left out. {explain(error)}")
        self.sessions = pandas.DataFrame(rows, columns=_SESSION_COLUMNS)
        """A row for each session."""
        wanted = [Design(protocol) for protocol in protocols]
        for record in self._records.values():
            record.designs = wanted or record.designs

    @property
    def coverage(self) -> pandas.DataFrame:
        """A row for each animal or cell and each condition, with its trials."""
        rows = []
        for who, record in self._records.items():
            due: dict[CoveredStimulus, tuple[int, int]] = {}
            for design in record.designs:
                for name, n in record.missing(design).items():
                    stimulus = design.stimuli[name]
                    due[stimulus] = max(due.get(stimulus, (0, 0)), (design.planned[name], n))
            done = {
                stimulus: sum(record.completed[s] for s in record.matching(stimulus))
                for stimulus in due
            }
            counted = {s for stimulus in due for s in record.matching(stimulus)}
            done |= {s: n for s, n in record.completed.items() if s not in counted}
            rows += [(*who, *s[:2], n, *due.get(s, (None, 0))) for s, n in done.items()]
        columns = [*Who._fields, "protocol", "condition", "completed", "planned", "missing"]
        return pandas.DataFrame(rows, columns=columns).astype({"planned": "Int64"})

    def write_missing(self, out: str | os.PathLike[str]) -> dict[Path, Who]:
        """Write to the folder `out` a file for each unfinished protocol of each animal or cell."""
        texts: dict[Path, tuple[Who, str]] = {}
        for who, keys in self._unfinished():
            stem = re.sub(r"\W+", "-", f"{who.label} {keys['protocol']}").strip("-")
            path, n = Path(out) / f"{stem}.toml", 1
            while path in texts:
                path = path.with_name(f"{stem}-{(n := n + 1)}.toml")
            refuse_existing(path)
            title = (
                f"# The trials that {' '.join(who.label.split())} still lacks.\n# {who.advice}\n"
            )
            texts[path] = who, title + tomlkit.dumps(_without_none(keys))
        for path, (_, text) in texts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        return {path: who for path, (who, _) in texts.items()}

    def _unfinished(self) -> Iterator[tuple[Who, dict[str, Any]]]:
        for who, record in self._records.items():
            # What one file will record, the next need not.
            ahead = SessionRecord(Counter(record.completed), record.ended)
            for design in reversed(record.designs):
                missing = ahead.missing(design)
                if any(missing.values()):
                    ahead.completed.update({design.stimuli[name]: n for name, n in missing.items()})
                    # A session's responses are measured against its own blanks.
                    most = max(
                        (n for name, n in missing.items() if name not in design.blanks), default=0
                    )
                    missing |= {name: max(missing[name], most) for name in design.blanks}
                    done = {name: max(design.planned[name] - n, 0) for name, n in missing.items()}
                    yield (
                        who,
                        design.keys | {"already_recorded": {k: n for k, n in done.items() if n}},
                    )

    def _take(self, session: Session, name: str) -> tuple[Any, ...]:
        subject, stored = session.subject, session.about["protocol"] or {}
        kind = stored.get("protocol") or session.about["kind"]
        who = Who(subject.id or name, subject.cell or "", session.simulated)
        trials, decisions, design = session.trials, session.decisions, self._design(stored)
        row: tuple[Any, ...] = (
            name,
            *who,
            kind,
            session.segments[0].about["started"] if session.segments else None,
        )
        row += (
            session.finish_reason.value,
            session.duration_s,
            session.trials_completed,
            str(session.path),
        )

        def stimulus(condition: str) -> CoveredStimulus:
            return (design.stimuli if design else {}).get(
                condition, CoveredStimulus(kind, condition, None)
            )

        record = self._records[who]
        record.completed.update(stimulus(t.condition) for t in trials if t.status == "completed")
        record.ended |= {stimulus(decision.condition) for decision in decisions}
        if design and design not in record.designs:
            record.designs.append(design)
        return row

    def _design(self, stored: dict[str, Any]) -> Design | None:
        keys = {key: value for key, value in stored.items() if key != "already_recorded"}
        if (text := json.dumps(keys, sort_keys=True)) not in self._designs:
            try:
                model = registry.load("protocol", str(keys.pop("protocol", None)))
                self._designs[text] = Design(files.validate(model, keys, "protocol"))
            except RigctlError:  # an import, or a script's own protocol
                self._designs[text] = None
        return self._designs[text]


_SESSION_COLUMNS = [
    "session",
    *Who._fields,
    "protocol",
    "started",
    "finish_reason",
    "duration_s",
    "trials_completed",
    "path",
]


def _odor_digest(trial: Trial) -> str:
    digest = hashlib.sha256()
    for phase in (phase for phase in trial.phases if phase.components):
        digest.update(repr((phase.duration_s, [part.odor for part in phase.components])).encode())
        levels = [level for part in phase.components for level in (part.ppm, part.dilution)]
        for level in [*levels, *phase.modulation.values()]:
            digest.update(np.asarray(np.nan if level is None else level, np.float32).tobytes())
    return digest.hexdigest()


def _without_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return [_without_none(item) for item in value] if isinstance(value, list) else value
