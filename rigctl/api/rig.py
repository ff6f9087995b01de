"""Checking, connecting and running a rig."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from rigctl.config import files, registry
from rigctl.config.files import Overrides, PathLike, SubjectLike
from rigctl.config.rig import Rig
from rigctl.delivery import plan
from rigctl.engine import job, rescue
from rigctl.engine.doctor import Diagnosis, examine
from rigctl.engine.engine import Engine
from rigctl.engine.run import Run
from rigctl.engine.supervision import claim, own_connection
from rigctl.errors import RunError
from rigctl.model.protocol import Protocol
from rigctl.storage.session import Session
from rigctl.storage.stream import refuse_existing

Progress = Callable[[Run], None]


def init(kind: str, folder: PathLike) -> list[Path]:
    """Write a starter rig file and its protocols. `kind` is "fly" or "mouse"."""
    starters = sorted(f for f in registry.load("starter", kind).iterdir() if f.is_file())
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
    sim: bool = False,
) -> plan.Plan:
    """The trials, duration and disk need. Raises if the rig cannot run the protocol."""
    loaded, wired = _load(protocol, rig, overrides)
    wired = wired.as_used(simulated=sim)
    job.analysis_on(wired, loaded.analysis)
    return plan.check(loaded.on_rig(wired), wired, job.choose_seed(seed), max_trials)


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
    subject: SubjectLike = None,
    faults: Sequence[str] = (),
    on_progress: Progress | None = None,
) -> Session:
    """Run a protocol to its end. `overrides` has dotted keys; some start "rig." or "subject."."""
    loaded, wired = _load(protocol, rig, overrides)
    animal = files.load_subject(subject, files.under("subject", overrides))
    todo = job.prepare(
        loaded,
        wired,
        Path(out),
        simulated=sim,
        seed=seed,
        max_trials=max_trials,
        resume=resume,
        subject=animal,
    )
    with Engine(wired, sim=sim, seed=todo.seed, speed=speed, faults=faults) as connected:
        return connected.start_job(todo, animal).wait(on_progress)


def make_safe(rig: PathLike | Rig, *, sim: bool = False) -> None:
    """Shut every valve, stop the odor lines and the light, and leave clean air flowing."""
    wired = files.load_rig(rig)
    if own := own_connection(wired, sim=sim):
        if not own.error():
            own.stop()
            return
        with suppress(RunError):  # its fault is why the rig is being made safe anew
            own.close()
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


def _load(
    protocol: PathLike | Protocol, rig: PathLike | Rig, overrides: Overrides | None
) -> tuple[Protocol, Rig]:
    own = {k: v for k, v in (overrides or {}).items() if not k.startswith(("rig.", "subject."))}
    return files.load_protocol(protocol, own), files.load_rig(rig, files.under("rig", overrides))
