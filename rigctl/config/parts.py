"""What every driver of a kind has in the rig file. A driver's `Config` adds its own keys."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, model_validator

from rigctl.model.base import TICK_HZ, Settings
from rigctl.model.streams import Kind

Role = Literal["carrier", "odor", "dilutor-vacuum", "dilutor-air"]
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
TriggerName = Annotated[str, _terminal_name(r"port\d+/line\d+|ctr\d+", "ctr0")]
PinName = Annotated[str, _terminal_name(r"pfi\d+", "pfi0")]
PortName = Annotated[
    str, Field(min_length=1, description="Such as COM3, or the USB adapter's serial number.")
]
Pixels = Annotated[int, Field(ge=8, le=4096)]
FrameShape = Annotated[tuple[Pixels, Pixels], Field(description="Rows and columns.")]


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
    start_trigger: PinName | None = Field(None, description="An edge here starts each recording.")

    @property
    def clocked_outputs(self) -> bool:
        """If not, outputs are written as they fall due, which is too coarse for waveforms."""
        return True


class FlowConfig(Part):
    clocked: ClassVar[bool] = False
    """Whether the setpoint follows the DAQ clock, and so can play waveforms."""

    role: Role = Field(description="Clean air, the line to the vials, or a side of the dilutor.")
    carrier: str | None = Field(None, description="An odor line's carrier, if there are several.")
    full_scale_sccm: float = Field(gt=0, description="The controller's range.")
    idle_sccm: float = Field(0, ge=0, description="The flow between trials.")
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
        if self.role.startswith("dilutor"):
            if self.idle_sccm:
                raise ValueError("a dilutor rests between trials, so leave out idle_sccm")
        elif not low <= self.idle_sccm <= high:
            raise ValueError(f"idle_sccm is {self.idle_sccm:g}, outside {low:g} to {high:g} sccm")
        return self


class ValveConfig(Part):
    by_message: ClassVar[bool] = False
    """Whether it is switched over a serial port, and not by a line of the board."""

    driver: str = "solenoid"
    max_on_s: float = Field(120, gt=0, description="The longest that it may stay energised.")

    def manifold(self) -> str | None:
        """The name of a group in which the device itself opens only one valve at a time."""
        return None


class SensorConfig(Part):
    kind: ClassVar[Kind] = "other"

    channel: InputName = Field(description="The analog input.")
    range_v: VoltRange = Field((-10, 10), description="The input's range.")
    terminal: Terminal | None = Field(None, description="Default: that of [daq].")

    def terminals(self) -> dict[str, str]:
        return self._given("channel")


class PidConfig(SensorConfig):
    kind: ClassVar[Kind] = "stimulus"

    gain: float = Field(1, gt=0, description="The setting of its gain switch, such as 1, 5 or 10.")
    reference: str | None = Field(
        None, description="A vial of known headspace, puffed now and then to track the lamp."
    )
    ppm_per_v: PositiveFloat | dict[str, PositiveFloat] | None = Field(
        None, description="Your own calibration at this gain: one number, or one for each odor."
    )
    zero_v: float = Field(0, description="The reading in clean air, used with ppm_per_v.")

    def stated(self, odor: str | None) -> float | None:
        """An odor's ppm per volt, as far as the rig file tells."""
        return (
            self.ppm_per_v.get(odor or "") if isinstance(self.ppm_per_v, dict) else self.ppm_per_v
        )


def at_unit_gain(ppm_per_v: float | dict[str, float] | None, gain: float) -> Any:
    """A PID's calibration as it would be at a gain of 1, which its switch does not change."""
    if isinstance(ppm_per_v, dict):
        return {odor: round(value * gain, 9) for odor, value in ppm_per_v.items()}
    return ppm_per_v and round(ppm_per_v * gain, 9)


class CameraConfig(Part):
    shape_px: FrameShape | None = None
    """None if other software keeps the frames."""
    rate_hz: float = Field(gt=0, le=TICK_HZ / 4, description="Frames per second.")
    trigger: TriggerName = Field(description="The counter or clocked line that starts exposures.")
    trigger_pin: PinName | None = Field(None, description="Default: the counter's own.")
    exposure: InputName = Field(description="The input that records the camera's exposure output.")

    @property
    def by_counter(self) -> bool:
        return self.trigger.startswith("ctr")

    def terminals(self) -> dict[str, str]:
        return self._given("trigger", "trigger_pin", "exposure")


class SpikesConfig(Part):
    sync: LineName = Field(description="The clocked line whose pulses the other system records.")
    units: dict[str, Any]

    def terminals(self) -> dict[str, str]:
        return self._given("sync")
