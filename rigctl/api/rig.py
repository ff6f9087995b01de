"""Checking, connecting and running a rig."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from rigctl.config import files
from rigctl.config.files import Overrides, PathLike, SubjectLike
from rigctl.config.rig import Rig
from rigctl.core import registry
from rigctl.delivery import plan
from rigctl.engine.diagnostics.bundle import write_bundle
from rigctl.engine.diagnostics.doctor import Diagnosis, examine
from rigctl.engine.supervisor import job
from rigctl.engine.supervisor.engine import Engine
from rigctl.engine.supervisor.run import Run
from rigctl.engine.supervisor.supervision import claim, own_connection
from rigctl.engine.workers import rescue
from rigctl.errors import RunError
from rigctl.model.protocol import Protocol
from rigctl.storage.session import Session
from rigctl.storage.stream import refuse_existing

Progress = Callable[[Run], None]


def init(kind: str, folder: PathLike) -> list[Path]:
    """Write a starter rig file and its protocols.

    Parameters
    ----------
    kind : {"fly", "mouse"}
    folder : path
        Where to write them. No file is overwritten.

    Returns
    -------
    list of Path
        The new files.
    """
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
    """Check that a rig can run a protocol, without touching any device.

    Parameters
    ----------
    protocol : path or Protocol
        A protocol file, or a protocol object.
    rig : path or Rig
        The rig file, or what `load_rig` made of it.
    seed : int
        Fixes the protocol's random draws.
    max_trials : int, optional
        Take only this many of the planned trials.
    overrides : dict, optional
        Keys of the protocol file to change, such as {"repeats": 5}. Those that start with "rig." or
        "subject." change the rig file's and the animal's.
    sim : bool
        Whether to go by the simulated rig's commissioning.

    Returns
    -------
    Plan
        With `n_trials`, `conditions`, `duration_s`, `disk_bytes` and `cautions`.

    Raises
    ------
    RigctlError
        If the rig cannot run the protocol.
    """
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
    """Connect to a rig, for manual control, recordings and protocols.

    Parameters
    ----------
    rig : path or Rig
        The rig file, or what `load_rig` made of it.
    sim : bool
        Whether to use the simulated rig.
    seed : int, optional
        Fixes the trial order and the noise, and with `sim` the animal. Default: a new one.
    speed : float or "max"
        With `sim`: how many times real time.
    faults : sequence of str
        With `sim`: failures to rehearse, as "NAME@SECONDS" or "NAME=SIZE@SECONDS".

    Returns
    -------
    Engine
        Use it in a `with` block, which leaves the rig safe.

    Examples
    --------
    >>> with rigctl.connect("rig.toml", sim=True) as rig:
    ...     rig.puff("acetone", 0.5)
    """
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
    """Check a protocol, connect, run it to its end, and disconnect.

    Parameters
    ----------
    protocol : path or Protocol
        A protocol file, or a protocol object.
    rig : path or Rig
        The rig file, or what `load_rig` made of it.
    out : path
        The new session or, with `resume`, the one to complete.
    sim : bool
        Whether to use the simulated rig.
    seed : int, optional
        Fixes the trial order and the noise, and with `sim` the animal. Default: a new one.
    speed : float or "max"
        With `sim`: how many times real time.
    max_trials : int, optional
        Take only this many of the planned trials.
    overrides : dict, optional
        Keys of the protocol file to change, such as {"repeats": 5}. Those that start with "rig." or
        "subject." change the rig file's and the animal's.
    resume : bool
        Run the trials that `out` still lacks.
    subject : path, Subject or dict, optional
        The animal's details.
    faults : sequence of str
        With `sim`: failures to rehearse, as "NAME@SECONDS" or "NAME=SIZE@SECONDS".
    on_progress : callable, optional
        Called with the `Run` ten times a second.

    Returns
    -------
    Session
        Its `finish_reason` is "incomplete" if some planned trials stayed bad.

    Raises
    ------
    RunError
        After a fault, once the rig is safe and the data stored. It is an `UnsafeError` if the rig
        could not be made safe.

    Examples
    --------
    >>> session = rigctl.run("white-noise.toml", "rig.toml", "cell.zarr", sim=True, speed="max")
    """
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
    """Shut every valve, stop the odor lines and the light, and leave clean air flowing.

    Parameters
    ----------
    rig : path or Rig
        The rig file, or what `load_rig` made of it.
    sim : bool
        Whether to use the simulated rig.

    Raises
    ------
    RigctlError
        If a device could not be made safe.
    """
    wired = files.load_rig(rig)
    if own := own_connection(wired, sim=sim):
        if not own.error():
            own.stop()
            return
        with suppress(RunError):  # its fault is why the rig is being made safe anew
            own.close()
    with ExitStack() as stack:
        backend = claim(stack, wired, sim=sim, seed=0, stepped=False, faults=[], join_any=True)
        rescue.make_safe(wired, ("sim", backend.address()) if backend else None)


def doctor(
    rig: PathLike | Rig,
    *,
    sim: bool = False,
    self_test: bool = False,
    out: PathLike | None = None,
    bundle: PathLike | None = None,
    speed: float | str = 1.0,
    faults: Sequence[str] = (),
) -> Diagnosis:
    """Examine every device, and report all that is wrong.

    Parameters
    ----------
    rig : path or Rig
        The rig file, or what `load_rig` made of it.
    sim : bool
        Whether to use the simulated rig.
    self_test : bool
        Also step each flow and open each vial. Take the animal off first.
    out : path, optional
        A new JSON file for the result.
    bundle : path, optional
        A new zip file for the result and the recent logs.
    speed : float or "max"
        With `sim`: how many times real time.
    faults : sequence of str
        With `sim`: failures to rehearse, as "NAME@SECONDS" or "NAME=SIZE@SECONDS".

    Returns
    -------
    Diagnosis
        With `findings`, and the `problems` among them.
    """
    wired = files.load_rig(rig)
    for path in filter(None, (out, bundle)):
        refuse_existing(Path(path))
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    found = examine(wired, sim=sim, test=self_test, speed=speed, faults=faults)
    if out:
        Path(out).write_text(json.dumps(found.record(wired, sim), indent=1), encoding="utf-8")
    if bundle:
        write_bundle(Path(bundle), found.record(wired, sim))
    return found


def _load(
    protocol: PathLike | Protocol, rig: PathLike | Rig, overrides: Overrides | None
) -> tuple[Protocol, Rig]:
    own = {k: v for k, v in (overrides or {}).items() if not k.startswith(("rig.", "subject."))}
    return files.load_protocol(protocol, own), files.load_rig(rig, files.under("rig", overrides))
