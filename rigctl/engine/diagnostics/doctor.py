"""Examines a rig, and reports all that is wrong with it at once."""

import platform
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rigctl.config.rig import Rig
from rigctl.engine import messages
from rigctl.engine.supervisor.engine import Engine
from rigctl.engine.supervisor.supervision import claim
from rigctl.engine.workers import rescue
from rigctl.errors import DeviceError, RigctlError, RunError
from rigctl.model.commissioning import Finding

from . import self_test


@dataclass
class Diagnosis:
    ports: dict[str, str | None]
    """Each serial port, with its adapter's serial number."""
    boards: list[str]
    findings: list[Finding] = field(default_factory=list)

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.ok]

    def record(self, rig: Rig, simulated: bool) -> dict[str, Any]:
        """Everything that someone else would need in order to judge the result."""
        packages = {name: version(name) for name in ("rigctl", "nidaqmx", "pyserial")}
        return asdict(self) | {
            "when": datetime.now().astimezone().isoformat(timespec="seconds"),
            "simulated": simulated,
            "versions": packages | {"python": platform.python_version(), "os": platform.platform()},
            "rig": rig.model_dump(mode="json"),
        }


def examine(
    rig: Rig, *, sim: bool, test: bool, speed: float | str, faults: Sequence[str]
) -> Diagnosis:
    try:
        with ExitStack() as stack:
            backend = claim(stack, rig, sim=sim, seed=0, stepped=True, faults=[])
            survey = rescue.survey(rig, ("sim", backend.address()) if backend else None)
    except (DeviceError, RunError) as error:  # a driver hung or crashed, and its log is needed
        return Diagnosis({}, [], [Finding("rig", False, str(error))])
    diagnosis = Diagnosis(survey.ports, survey.boards, list(_of_devices(survey)))
    if not diagnosis.problems:
        try:
            with (
                TemporaryDirectory() as scratch,
                Engine(rig, sim=sim, speed=speed, faults=faults) as engine,
            ):
                diagnosis.findings += self_test.run(engine, Path(scratch) / "s.zarr", actively=test)
        except RigctlError as error:
            diagnosis.findings.append(Finding("rig", False, str(error)))
    return diagnosis


def _of_devices(survey: messages.Survey) -> Iterator[Finding]:
    failed = {problem.device for problem in survey.problems}
    for place, facts in survey.devices.items():
        if facts and place not in failed:
            told = (f"{key} {value}" for key, value in facts.items() if value not in (None, (), ""))
            yield Finding(place, True, ", ".join(told).replace("_", " "))
    for problem in survey.problems:
        place = problem.device or "rig"
        for line in problem.splitlines():
            yield Finding(place, False, line.removeprefix(f"{place}: "))
