"""What scripts call. The command line is a thin layer over the same functions."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from .config import files, registry
from .config.files import Overrides, PathLike
from .config.rig import Rig
from .delivery import plan
from .engine import job, rescue
from .engine import replay as replaying
from .engine.connection import claim, parse_speed
from .engine.doctor import Diagnosis, examine
from .engine.engine import Engine
from .engine.run import Run
from .errors import InputError
from .model.protocol import Protocol
from .model.settings import AnalysisSettings
from .storage import verify as verifying
from .storage.create import drafted
from .storage.derived import live_path
from .storage.session import Session
from .storage.stream import refuse_existing

Progress = Callable[[Run], None]


def init(kind: str, folder: PathLike) -> list[Path]:
    """Write a starter rig file and its protocols. `kind` is "fly" or "mouse"."""
    starters = sorted(registry.load("starter", kind).glob("*.toml"))
    targets = [Path(folder) / starter.name for starter in starters]
    for target in targets:
        refuse_existing(target)
    Path(folder).mkdir(parents=True, exist_ok=True)
    return [
        shutil.copyfile(source, target) for source, target in zip(starters, targets, strict=True)
    ]


def check(
    protocol: PathLike | Protocol,
    rig: PathLike | Rig,
    *,
    seed: int = 0,
    max_trials: int | None = None,
    overrides: Overrides | None = None,
) -> plan.Plan:
    """The trials, duration and disk need. Raises if the rig cannot run the protocol."""
    loaded, wired = _load(protocol, rig, overrides)
    job.analysis_on(wired, loaded.analysis)
    return plan.check(loaded, wired, job.choose_seed(seed), max_trials)


def connect(
    rig: PathLike | Rig,
    *,
    sim: bool = False,
    seed: int | None = None,
    speed: float | str = 1.0,
    faults: Sequence[str] = (),
) -> Engine:
    """Connect for manual control, recordings and protocols. Use it in a `with` block."""
    return Engine(files.load_rig(rig), sim=sim, seed=seed, speed=speed, faults=faults)


def run(
    protocol: PathLike | Protocol,
    rig: PathLike | Rig,
    out: PathLike,
    *,
    sim: bool = False,
    seed: int | None = None,
    speed: float | str = 1.0,
    max_trials: int | None = None,
    overrides: Overrides | None = None,
    resume: bool = False,
    faults: Sequence[str] = (),
    on_progress: Progress | None = None,
) -> Session:
    """Run a protocol to its end. `overrides` takes dotted keys; those of the rig start "rig."."""
    loaded, wired = _load(protocol, rig, overrides)
    todo = job.prepare(
        loaded, wired, Path(out), simulated=sim, seed=seed, max_trials=max_trials, resume=resume
    )
    with Engine(wired, sim=sim, seed=todo.seed, speed=speed, faults=faults) as connected:
        return connected.start_job(todo).wait(on_progress)


def make_safe(rig: PathLike | Rig, *, sim: bool = False) -> None:
    """Shut every valve, stop the odor lines and the light, and leave clean air flowing."""
    wired = files.load_rig(rig)
    with ExitStack() as stack:
        backend = claim(stack, wired, sim=sim, seed=0, stepped=None, faults=[])
        rescue.visit("make_safe", wired, ("sim", backend.address()) if backend else None)


def doctor(
    rig: PathLike | Rig,
    *,
    sim: bool = False,
    self_test: bool = False,
    out: PathLike | None = None,
    speed: float | str = 1.0,
    faults: Sequence[str] = (),
) -> Diagnosis:
    """Examine every device. The self-test also steps each flow and opens each vial."""
    wired = files.load_rig(rig)
    if out:
        refuse_existing(Path(out))
        Path(out).parent.mkdir(parents=True, exist_ok=True)
    found = examine(wired, sim=sim, test=self_test, speed=speed, faults=faults)
    if out:
        Path(out).write_text(json.dumps(found.record(wired, sim), indent=1), encoding="utf-8")
    return found


def open_session(path: PathLike) -> Session:
    return Session(path)


def verify(session: PathLike) -> list[str]:
    """What is damaged in a session; empty if nothing is."""
    return verifying.verify(Path(session))


def replay(
    session: PathLike | Session,
    out: PathLike,
    *,
    speed: float | str = "max",
    block_s: float = 0.1,
    overrides: Overrides | None = None,
    on_progress: Progress | None = None,
) -> Session:
    """Play a session through the engine into a new one. `overrides` are analysis settings."""
    source = _open(session)
    settings = files.change_analysis(source.settings, overrides)
    pace = parse_speed(speed)
    return replaying.replay(source, Path(out), settings, pace, block_s, on_progress)


def import_files(
    out: PathLike,
    *,
    stimulus: PathLike | None = None,
    spikes: PathLike | None = None,
    response: PathLike | None = None,
    voltage: PathLike | None = None,
    sniff: PathLike | None = None,
    valve: PathLike | None = None,
    traces: PathLike | None = None,
    rate_hz: float | None = None,
    time_unit: str | None = None,
    condition: str = "odor",
    overrides: Overrides | None = None,
) -> Session:
    """Make a session from text tables, and analyse it. A source is FILE or FILE:COLUMNS."""
    from .exchange import importer
    from .online.pipeline import analyse_stored

    roles = {"stimulus": stimulus, "spikes": spikes, "response": response, "voltage": voltage}
    roles |= {"sniff": sniff, "valve": valve, "traces": traces}
    given = {role: str(source) for role, source in roles.items() if source is not None}
    settings = files.change_analysis(AnalysisSettings(), overrides)
    with drafted(Path(out)) as draft:
        importer.import_files(
            draft, given, importer.Options(rate_hz, time_unit, condition), settings
        )
        analyse_stored(Session(draft), settings, None, live_path(draft))
    return Session(out)


def analyze(
    sessions: PathLike | Session | Sequence[PathLike | Session],
    out: PathLike,
    *,
    overrides: Overrides | None = None,
) -> Path:
    """Write report.html, results.json, figures and tables to a new folder. Gives the report."""
    from .report.build import write_report

    many: Any = (
        sessions if isinstance(sessions, Sequence) and not isinstance(sessions, str) else [sessions]
    )
    if not (opened := [_open(session) for session in many]):
        raise InputError("Give at least one session to analyse.")
    with suppress(OSError):
        Path(out).rmdir()  # only if it is empty
    with drafted(Path(out)) as draft:
        write_report(opened, draft, overrides)
    return Path(out) / "report.html"


def _open(session: PathLike | Session) -> Session:
    return Session(session.path if isinstance(session, Session) else session)


def _load(
    protocol: PathLike | Protocol, rig: PathLike | Rig, overrides: Overrides | None
) -> tuple[Protocol, Rig]:
    changes = dict(overrides or {})
    of_rig = {k.removeprefix("rig."): changes.pop(k) for k in list(changes) if k.startswith("rig.")}
    return files.load_protocol(protocol, changes), files.load_rig(rig, of_rig)
