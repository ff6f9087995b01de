"""Commissioning a rig, and making the simulator its twin."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rigctl.analysis import odor_path
from rigctl.config import files, records
from rigctl.config.files import Overrides, PathLike
from rigctl.core import registry
from rigctl.delivery.compile.plumbing import find_vial
from rigctl.delivery.tuning.twin import record_of_pulses
from rigctl.engine.supervisor import commissioning
from rigctl.engine.supervisor.commissioning import Procedure
from rigctl.engine.supervisor.engine import Engine
from rigctl.errors import InputError
from rigctl.model.commissioning import Record
from rigctl.storage.session import Session

from .sessions import open_session


@dataclass(frozen=True)
class Commissioned:
    records: list[Record]
    report: Path | None

    @property
    def passed(self) -> bool:
        return all(record.passed for record in self.records)


def commission(
    rig: PathLike,
    procedures: str | Sequence[str] = (),
    *,
    sim: bool = False,
    seed: int | None = None,
    speed: float | str = 1.0,
    faults: Sequence[str] = (),
    overrides: Overrides | None = None,
    confirm: Callable[[Procedure], bool] = lambda procedure: True,
    on_record: Callable[[Record], None] = lambda record: None,
) -> Commissioned:
    """Measure and calibrate a rig. The records go beside its rig file.

    Parameters
    ----------
    rig : path
        The rig file.
    procedures : str or sequence of str
        Their names. Default: all that suit the rig.
    sim : bool
        Whether to use the simulated rig.
    seed : int, optional
        With `sim`: fixes the noise.
    speed : float or "max"
        With `sim`: how many times real time.
    faults : sequence of str
        With `sim`: failures to rehearse, as "NAME@SECONDS" or "NAME=SIZE@SECONDS".
    overrides : dict, optional
        Keys of the rig file to change.
    confirm : callable, optional
        Called with each procedure before it runs. False skips it.
    on_record : callable, optional
        Called with each record as it is made.

    Returns
    -------
    Commissioned
        With `records`, `passed` and the path of the `report`.
    """
    names = [procedures] if isinstance(procedures, str) else procedures
    wired = files.load_rig(rig, overrides)
    commissioning.procedures(wired, names)
    with Engine(wired, sim=sim, seed=seed, speed=speed, faults=faults) as engine:
        found = engine.commission(names, rig, confirm=confirm, on_record=on_record)
    return Commissioned(found, write_report(Path(rig), wired.name, found))


def fit_twin(rig: PathLike, session: PathLike | Session, vial: str) -> Commissioned:
    """Fit the simulator's tubing for one vial to recorded pulses.

    Parameters
    ----------
    rig : path
        The rig file.
    session : path or Session
        Valve pulses at one concentration with their PID trace, such as an import.
    vial : str
        The vial's name, or that of its odor.

    Returns
    -------
    Commissioned
        With `records`, `passed` and the path of the `report`.
    """
    wired, opened = files.load_rig(rig), open_session(session)
    name = find_vial(wired, vial)
    pid = next((n for n, channel in opened.channels.items() if channel.kind == "stimulus"), None)
    pulses = []
    for segment in opened.segments if pid else ():
        signal = segment.signal(pid or "", 0, segment.duration_s)
        times, valve = np.arange(len(signal)) / opened.rate_hz(pid or ""), np.zeros(len(signal))
        for trial in segment.log.trials:
            if trial.odor_on_s is not None and trial.odor_off_s is not None:
                edges = np.array([trial.odor_on_s, trial.odor_off_s]) - 1e-9
                valve[slice(*np.searchsorted(times, edges))] = 1
        pulses += odor_path.pulses(valve, signal, rate_hz=opened.rate_hz(pid or ""))
    if not (pid and pulses):
        raise InputError(
            f"{opened.path} has no PID trace with valve pulses. Import it with "
            "--stimulus and --valve."
        )
    record = record_of_pulses(wired, name, pulses, opened.rate_hz(pid), simulated=opened.simulated)
    records.store(Path(rig), record)
    return Commissioned([record], write_report(Path(rig), wired.name, [record]))


def twin(rig: PathLike) -> dict[str, Any]:
    """The [simulation] keys that `sim=True` takes from the real rig's commissioning.

    Parameters
    ----------
    rig : path
        The rig file.

    Returns
    -------
    dict
    """
    table: dict[str, Any] = registry.load("backend", "sim").twin(files.load_rig(rig))
    return table


def write_report(rig_file: Path, name: str, found: list[Record]) -> Path | None:
    from rigctl.report.commissioning import items
    from rigctl.report.folder import write_folder

    if not found:
        return None
    out = records.folder(rig_file) / f"{records.stamp(found[0])}_report"
    return write_folder(out, f"Commissioning: {name}", items(found), simulated=found[0].simulated)
