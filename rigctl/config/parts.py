"""What every driver of a kind has in the rig file. A driver's `Config` adds its own keys."""

import re
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rigctl.model.base import TICK_HZ, Settings
from rigctl.model.streams import Kind

Terminal = Literal["rse", "nrse", "differential", "pseudo-differential"]


def _terminal_name(pattern: str, example: str) -> BeforeValidator:
    def check(value: object) -> str:
        if not re.fullmatch(pattern, text := str(value).strip().lower()):
            raise ValueError(f'"{value}" is not a terminal like "{example}" (leave out the device)')
        return text

    return BeforeValidator(check)


def _rising(limits: tuple[float, float]) -> tuple[float, float]:
    if not -10 <= limits[0] < limits[1] <= 10:
        raise ValueError("must be [low, high], in volts from -10 to 10")
    return limits


InputName = Annotated[str, _terminal_name(r"ai\d+", "ai0")]
OutputName = Annotated[str, _terminal_name(r"ao\d+", "ao0")]
LineName = Annotated[str, _terminal_name(r"port\d+/line\d+", "port0/line0")]
VoltRange = Annotated[tuple[float, float], AfterValidator(_rising)]
Pixels = Annotated[int, Field(ge=8, le=4096)]


class Part(Settings):
    driver: str

    def terminals(self) -> dict[str, str]:
        """What this part occupies, by the key that names it. No two parts may share one."""
        return {}

    def _given(self, *keys: str) -> dict[str, str]:
        return {key: getattr(self, key) for key in keys if getattr(self, key) is not None}


class DaqConfig(Part):
    rate_hz: int = Field(
        20000, ge=TICK_HZ, le=250_000, multiple_of=TICK_HZ, description="Samples per second."
    )
    output_lead_s: float = Field(
        0.25, ge=0.05, le=2, description="How far ahead outputs are queued on the board."
    )
    terminal: Terminal = Field("rse", description="How inputs are wired, unless they say.")


class FlowConfig(Part):
    clocked: ClassVar[bool] = False
    """Whether the setpoint follows the DAQ clock, and so can play waveforms."""

    role: Literal["carrier", "odor"] = Field(description="Clean air, or the line to the vials.")
    full_scale_sccm: float = Field(gt=0, description="The controller's range.")
    idle_sccm: float = Field(gt=0, description="The flow between trials.")
    min_sccm: float | None = Field(
        None, gt=0, description="Least flow that it can hold. Default: 1% of full scale."
    )
    max_sccm: float | None = Field(None, gt=0, description="Most flow. Default: full scale.")

    @property
    def limits_sccm(self) -> tuple[float, float]:
        return self.min_sccm or self.full_scale_sccm / 100, self.max_sccm or self.full_scale_sccm

    @property
    def measured_by_daq(self) -> bool:
        return False

    @model_validator(mode="after")
    def _idle_is_within_limits(self) -> Self:
        low, high = self.limits_sccm
        if high > self.full_scale_sccm:
            raise ValueError(f"max_sccm is above the full scale of {self.full_scale_sccm:g} sccm")
        if not low <= self.idle_sccm <= high:
            raise ValueError(f"idle_sccm is {self.idle_sccm:g}, outside {low:g} to {high:g} sccm")
        return self


class ValveConfig(Part):
    driver: str = "solenoid"
    max_on_s: float = Field(120, gt=0, description="The longest that it may stay energised.")


class SensorConfig(Part):
    kind: ClassVar[Kind] = "other"

    channel: InputName = Field(description="The analog input.")
    range_v: VoltRange = Field((-10, 10), description="The input's range.")
    terminal: Terminal | None = Field(None, description="Default: that of [daq].")

    def terminals(self) -> dict[str, str]:
        return self._given("channel")


class CameraConfig(Part):
    shape_px: tuple[Pixels, Pixels] = Field(description="Rows and columns.")
    rate_hz: float = Field(gt=0, le=TICK_HZ / 4, description="Frames per second.")
    trigger: LineName = Field(description="The clocked line that starts each exposure.")
    exposure: InputName = Field(description="The input that records the camera's exposure output.")

    def terminals(self) -> dict[str, str]:
        return self._given("trigger", "exposure")
