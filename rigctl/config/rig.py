"""The rig file: which devices there are, and how they are wired and plumbed."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializeAsAny,
    field_validator,
    model_validator,
)

from rigctl.core import registry
from rigctl.errors import suggest
from rigctl.model.base import Settings
from rigctl.model.commissioning import Record
from rigctl.model.units import units_of

from .parts import (
    CameraConfig,
    DaqConfig,
    FlowConfig,
    InputName,
    Part,
    PidConfig,
    Role,
    SensorConfig,
    SpikesConfig,
    ValveConfig,
)


def _by_driver(kind: str, default: str | None = None) -> BeforeValidator:
    def validate(data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if (driver := data.get("driver", default)) is None:
            raise ValueError(f'"driver" is missing. Choose from: {", ".join(registry.names(kind))}')
        return registry.load(kind, str(driver)).Config.model_validate(data)

    return BeforeValidator(validate)


AnyValve = Annotated[SerializeAsAny[ValveConfig], _by_driver("valve", "solenoid")]


class Vial(Settings):
    valve: AnyValve = Field(description="Sends the odor line through this vial.")
    headspace_ppm: float | None = Field(
        None, ge=0, le=1e6, description="Nominal concentration leaving the vial; 0 for solvent."
    )
    odor: str | None = Field(None, description="What it holds. Default: the vial's name.")
    flow: str | None = Field(None, description="The odor line, if the rig has several.")
    standard: bool = Field(
        False, description="headspace_ppm is known, so it can calibrate the PID."
    )
    response_factor: float | None = Field(
        None, gt=0, description="The ppm of it that the PID reads as 1 ppm of isobutylene."
    )
    detectable: bool = Field(True, description="False for an odor that the PID cannot see at all.")


class FinalValve(Settings):
    valve: AnyValve = Field(description="Swaps the stream from the exhaust to the animal.")
    loopback: InputName = Field(description="The input that records the valve's line.")
    odor_delay_s: float = Field(0, ge=0, le=2, description="From this valve to the nose.")
    hardware_gate: bool = Field(
        False, description="Its line arms a device of yours, which opens it at an exhalation."
    )


class Quality(Settings):
    """How trials are judged. No verdict looks at the neural response."""

    flow_tolerance: float = Field(
        0.15, gt=0, le=10, description="How far a trial's mean flow may be from its setpoint."
    )
    odor_tolerance: float = Field(
        0.1, ge=0.02, le=0.5, description="How far the PID may read from the expected level."
    )
    detectable_ppm: float | None = Field(
        None, gt=0, description="Trials below this nominal concentration skip the PID's tests."
    )
    max_replacements: int = Field(2, ge=0, le=20, description="Further tries of a bad trial.")
    max_bad_in_a_row: int = Field(5, ge=1, le=1000, description="This many bad trials end a run.")


class Rig(Settings):
    name: str = "rig"
    daq: Annotated[SerializeAsAny[DaqConfig], _by_driver("daq")]
    flow: dict[str, Annotated[SerializeAsAny[FlowConfig], _by_driver("flow")]]
    vials: dict[str, Vial] = Field(default_factory=dict)
    vial_gap_s: float = Field(1.0, ge=0, le=600, description="Clean air between two vials.")
    bypass: dict[str, AnyValve] = Field(
        default_factory=dict,
        description="By odor line: a normally open valve on its clean path, shut with a vial open.",
    )
    final_valve: FinalValve | None = None
    light: AnyValve | None = Field(None, description="Excitation light, on while imaging.")
    sensors: dict[str, Annotated[SerializeAsAny[SensorConfig], _by_driver("sensor")]] = Field(
        min_length=1
    )
    camera: Annotated[SerializeAsAny[CameraConfig], _by_driver("camera")] | None = None
    spikes: Annotated[SerializeAsAny[SpikesConfig], _by_driver("spikes")] | None = None
    outlet_flow: str | None = Field(None, description="A sensor of the flow at the animal's place.")
    quality: Quality = Field(default_factory=Quality)
    simulation: dict[str, Any] = Field(default_factory=dict, description="Used only by --sim.")
    commissioning: tuple[Record, ...] = Field((), description="Read from beside the rig file.")

    def with_role(self, role: Role) -> list[str]:
        return [name for name, flow in self.flow.items() if flow.role == role]

    @property
    def odor_lines(self) -> list[str]:
        return self.with_role("odor")

    @property
    def total_sccm(self) -> float:
        return sum(flow.idle_sccm for flow in self.flow.values())

    @property
    def dilutor(self) -> tuple[str, str] | None:
        """The controller that draws off part of the stream, and the one that adds clean air."""
        vacuums, airs = self.with_role("dilutor-vacuum"), self.with_role("dilutor-air")
        return (vacuums[0], airs[0]) if vacuums and airs else None

    def carrier_of(self, line: str) -> str:
        return self.flow[line].carrier or self.with_role("carrier")[0]

    def line_of(self, vial: str) -> str:
        return self.vials[vial].flow or self.odor_lines[0]

    def odor_of(self, vial: str) -> str:
        return self.vials[vial].odor or vial

    @property
    def pid(self) -> PidConfig | None:
        first = self.sensors.get(self.sensor("stimulus") or "")
        return first if isinstance(first, PidConfig) else None

    @property
    def reference(self) -> str | None:
        return self.pid.reference if self.pid else None

    def commissioned(self, procedure: str) -> dict[str, Any]:
        """What a procedure last measured, if the rig passed it."""
        found = [record for record in self.commissioning if record.procedure == procedure]
        return found[-1].values if found and found[-1].passed else {}

    def with_record(self, record: Record) -> Self:
        light = record.model_copy(update={"graphs": ()})
        return self.model_copy(update={"commissioning": (*self.commissioning, light)})

    def as_used(self, *, simulated: bool) -> Self:
        """The rig with each procedure's latest record only. A real rig uses no simulated record."""
        usable = (record for record in self.commissioning if simulated or not record.simulated)
        latest = {(record.procedure, record.simulated): record for record in usable}
        kept = sorted(latest.values(), key=lambda record: record.when)
        return self.model_copy(update={"commissioning": tuple(kept)})

    def sensor(self, kind: str) -> str | None:
        """The name of the first sensor of a kind."""
        return next((name for name, s in self.sensors.items() if s.kind == kind), None)

    def valves(self) -> dict[str, ValveConfig]:
        """Every switched output by its key in the file, those that let odor through first."""
        valves = {"final_valve": self.final_valve.valve} if self.final_valve else {}
        valves |= {f"vials.{name}": vial.valve for name, vial in self.vials.items()}
        valves |= {f"bypass.{name}": valve for name, valve in self.bypass.items()}
        return valves | ({"light": self.light} if self.light else {})

    def _terminals(self) -> Iterator[tuple[str, str]]:
        parts: dict[str, Part] = {f"flow.{name}": flow for name, flow in self.flow.items()}
        parts |= {f"sensors.{name}": sensor for name, sensor in self.sensors.items()}
        parts |= self.valves()
        parts |= {"camera": self.camera} if self.camera else {}
        parts |= {"spikes": self.spikes} if self.spikes else {}
        for place, part in parts.items():
            yield from ((f"{place}.{key}", used) for key, used in part.terminals().items())
        if self.final_valve:
            yield "final_valve.loopback", self.final_valve.loopback

    @field_validator("simulation")
    @classmethod
    def _simulation_is_valid(cls, table: dict[str, Any]) -> dict[str, Any]:
        if table:
            registry.load("backend", "sim").Config.model_validate(table)
        return table

    @model_validator(mode="after")
    def _plumbing_is_whole(self) -> Self:
        if not (carriers := self.with_role("carrier")) or not self.odor_lines:
            raise ValueError('flow: a rig needs controllers with role = "carrier" and "odor"')
        for line in self.odor_lines:
            named = self.flow[line].carrier
            if named not in carriers and (named or len(carriers) > 1):
                raise ValueError(
                    f'flow.{line}: give its "carrier". {suggest(named or "", carriers)}'
                )
        sides = [len(self.with_role(role)) for role in ("dilutor-vacuum", "dilutor-air")]
        if sides not in ([0, 0], [1, 1]):
            raise ValueError('flow: a dilutor has one "dilutor-vacuum" and one "dilutor-air"')
        lines = {f"bypass.{name}": name for name in self.bypass}
        for name, vial in self.vials.items():
            if vial.flow is None and len(self.odor_lines) > 1:
                raise ValueError(f'vials.{name}: the rig has several odor lines, so give "flow"')
            lines[f"vials.{name}.flow"] = self.line_of(name)
        for place, line in lines.items():
            if line not in self.odor_lines:
                raise ValueError(
                    f'{place}: no odor line is named "{line}". {suggest(line, self.odor_lines)}'
                )
        return self

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        if self.outlet_flow and self.outlet_flow not in self.sensors:
            hint = suggest(self.outlet_flow, self.sensors)
            raise ValueError(f'outlet_flow: no sensor is named "{self.outlet_flow}". {hint}')
        if not self.pid:
            return self
        place, odors = f"sensors.{self.sensor('stimulus')}", [self.odor_of(v) for v in self.vials]
        if (name := self.reference) and name not in self.vials:
            raise ValueError(
                f'{place}.reference: no vial is named "{name}". {suggest(name, self.vials)}'
            )
        for odor in self.pid.ppm_per_v if isinstance(self.pid.ppm_per_v, dict) else ():
            if odor not in odors:
                raise ValueError(
                    f'{place}.ppm_per_v: no vial holds "{odor}". {suggest(odor, odors)}'
                )
        for name, vial in self.vials.items():
            if (vial.standard or name == self.reference) and not vial.headspace_ppm:
                raise ValueError(f"vials.{name}: a standard or reference needs its headspace_ppm")
        return self

    @model_validator(mode="after")
    def _timing_is_possible(self) -> Self:
        manifolds: dict[str, str] = {}
        for key, valve in self.valves().items():
            if valve.by_message and not key.startswith("vials."):
                raise ValueError(f"{key} must be on a line of the board")
            if group := valve.manifold():
                line = self.line_of(key.removeprefix("vials."))
                if manifolds.setdefault(group, line) != line:
                    raise ValueError(f"{key}: the vials of {group} must share one odor line")
        if not self.daq.clocked_outputs and (self.spikes or self.camera):
            raise ValueError(
                f"{'spikes' if self.spikes else 'camera'}: this needs clocked pulses, which the "
                "board cannot give"
            )
        return self

    @model_validator(mode="after")
    def _nothing_is_shared(self) -> Self:
        users: dict[str, str] = {}
        for place, terminal in self._terminals():
            if users.setdefault(terminal, place) != place:
                raise ValueError(f"{place}: {terminal} is already used by {users[terminal]}")
        names = [*self.sensors, *self.flow, "final_valve", "exposure", "camera"]
        names += self.spikes.units if self.spikes else []
        names += [units_of(name)[1] for name, s in self.sensors.items() if s.kind == "electrode"]
        if clash := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f'two signals would be named "{clash}". Rename the sensor or flow')
        return self
