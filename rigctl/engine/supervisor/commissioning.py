"""Runs commissioning procedures on a connected rig, under the same interlocks as any protocol."""

from __future__ import annotations

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field

from rigctl.config import records
from rigctl.config.rig import Rig
from rigctl.core import registry
from rigctl.engine.messages import STOPPED_BY_USER
from rigctl.errors import InputError, RunError, suggest
from rigctl.model.commissioning import Finding, Record
from rigctl.model.events import FinishReason
from rigctl.model.graphs import Graph
from rigctl.model.protocol import DeliverySettings, Protocol, Trial
from rigctl.model.subject import Subject
from rigctl.storage.session import Session

from . import job
from .connection import State, Stopped

if TYPE_CHECKING:
    from .engine import Engine


@dataclass
class Outcome:
    findings: list[Finding] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)
    graphs: list[Graph] = field(default_factory=list)


class Procedure(ABC):
    """Its docstring says what it checks."""

    order: ClassVar[int] = 100
    needs_fresh_vials: ClassVar[bool] = False
    """Whether its instructions ask for a refill, which a simulated rig then gets."""
    instructions: ClassVar[str] = "Take the animal off, and put the PID's inlet in its place."

    def __init__(self, name: str, rig: Rig) -> None:
        self.name, self.rig = name, rig

    @property
    def about(self) -> str:
        return self.__doc__ or ""

    @property
    def lacks(self) -> str | None:
        """What the rig would need for this, if it does not have it."""
        return None

    @abstractmethod
    def run(self, engine: Engine, scratch: Path) -> Outcome: ...


def play(engine: Engine, trials: Sequence[Trial], out: Path) -> Session:
    """Each trial once, with nominal flows, whatever its verdict."""

    class Commissioning(Protocol):
        delivery: DeliverySettings = Field(DeliverySettings(tuning=False, reference=False))

        def trials(self, rng: np.random.Generator) -> Sequence[Trial]:
            return trials

    rig = engine.rig
    todo = job.prepare(
        Commissioning(), rig, out, simulated=engine.simulated, seed=0, max_trials=None, resume=False
    )
    return ended(engine.start_job(replace(todo, measures_rig=True), Subject()).wait())


def ended(session: Session) -> Session:
    if session.finish_reason == FinishReason.ABORTED:
        raise Stopped(STOPPED_BY_USER)
    return session


def procedures(rig: Rig, names: Sequence[str] = ()) -> list[Procedure]:
    """In the order in which they should run. With no names, all of them."""
    known = registry.names("procedure")
    if wrong := next((name for name in names if name not in known), None):
        raise InputError(f'There is no procedure "{wrong}". {suggest(wrong, known)}')
    found = [registry.load("procedure", name)(name, rig) for name in set(names) or known]
    return sorted(found, key=lambda procedure: procedure.order)


def commission(
    engine: Engine, names: Sequence[str], rig_file: Path, confirm: Callable[[Procedure], bool]
) -> Iterator[Record]:
    chosen = procedures(engine.rig, names)
    if names and (unfit := next((each for each in chosen if each.lacks), None)):
        raise InputError(f"{unfit.name} needs {unfit.lacks}.")
    for procedure in chosen:
        if procedure.lacks or not confirm(procedure):
            continue
        if procedure.needs_fresh_vials:
            engine.refill_simulated_vials()
        with tempfile.TemporaryDirectory() as scratch:
            try:
                outcome = procedure.run(engine, Path(scratch) / "session.zarr")
            except RunError as error:
                if isinstance(error, Stopped) or engine.state != State.IDLE:
                    raise
                outcome = Outcome([Finding("rig", False, str(error).splitlines()[0])])
        record = Record(
            procedure=procedure.name,
            when=datetime.now().astimezone(),
            simulated=engine.simulated,
            findings=tuple(outcome.findings),
            values=outcome.values,
            graphs=tuple(outcome.graphs),
        )
        records.store(rig_file, record)
        engine.rig = engine.rig.with_record(record).as_used(simulated=engine.simulated)
        yield record
