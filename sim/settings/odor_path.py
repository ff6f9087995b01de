"""The [simulation] keys of the odor path, from the flow controllers to the PID."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from rigctl.model.base import Settings

Wall = tuple[Annotated[float, Field(ge=0, lt=1)], Annotated[float, Field(ge=0.001, le=100)]]


class FlowTraits(Settings):
    dead_time_s: float = Field(0.001, ge=0, le=1, description="Before it starts to move.")
    lag_s: float = Field(0.004, gt=0, le=5, description="Its time constant.")
    dead_band: float = Field(0.001, ge=0, le=0.05, description="Of full scale, either way.")
    gain: float = Field(1, gt=0, le=2, description="Its flow over its setpoint.")
    ceiling: float = Field(1, gt=0, le=2, description="Its most flow, over its full scale.")


class OdorTraits(Settings):
    walls: tuple[Wall, ...] | None = Field(
        None, max_length=3, description="Pairs of a share that sticks, and its time in seconds."
    )
    strength: float = Field(1, ge=0, description="Its true headspace, over the nominal one.")
    pid_v_per_ppm: float | None = Field(None, gt=0, description="Default: by response factor.")

    @model_validator(mode="after")
    def _some_gets_through(self) -> Self:
        if sum(share for share, _ in self.walls or ()) >= 1:
            raise ValueError("the shares in walls must add up to less than 1")
        return self


class PathSettings(Settings):
    analog_flow_lag_s: float = Field(0.004, gt=0, le=5, description="Of analog controllers.")
    serial_flow_lag_s: float = Field(0.06, gt=0, le=5, description="Of serial controllers.")
    flows: dict[str, FlowTraits] = Field(default_factory=dict, description="By the flow's name.")
    valve_delay_s: float = Field(0.004, ge=0, le=0.1, description="From a line to its valve.")
    valve_opening_s: float = Field(0.006, ge=0, le=0.1, description="More of that, to open.")
    surge: float = Field(0.12, ge=0, le=2, description="Extra odor as a rested vial opens.")
    surge_s: float = Field(0.36, gt=0, le=10, description="How fast that fades.")
    switch_dip: float = Field(0.3, ge=0, le=1, description="Of the odor line, as a vial switches.")
    vial_capacity_scc: float = Field(3200, gt=0, description="Gas that leaves 1/e of the odor.")
    reference_capacity_scc: float = Field(1000, gt=0, description="The same, for the reference.")
    vial_wander: float = Field(0.01, ge=0, le=0.2, description="SD of a headspace, over its mean.")
    vial_wander_s: float = Field(5, ge=0.2, le=1e4, description="The time constant of that.")
    manifold_lag_s: float = Field(0.15, gt=0, le=5, description="From a vial to a final valve.")
    tubing_delay_s: float = Field(0.010, ge=0, le=2, description="Travel time to the animal.")
    tubing_lag_s: float = Field(0.002, gt=0, le=1, description="Smearing on the way.")
    odors: dict[str, OdorTraits] = Field(default_factory=dict, description="By the odor's name.")
    pid_v_per_ppm: float = Field(0.025, gt=0, description="For acetone, at a gain of 1.")
    pid_noise_v: float = Field(0.01, ge=0, description="SD of each sample.")
    pid_wander_v: float = Field(0.002, ge=0, description="SD of its zero.")
    pid_compression: float = Field(0.03, ge=0, le=2, description="Its shortfall at 200 ppm.")
    lamp_loss_per_10_min: float = Field(0.02, ge=0, lt=1, description="Of its sensitivity.")

    def flow(self, name: str, *, analog: bool) -> FlowTraits:
        usual = {"lag_s": self.analog_flow_lag_s if analog else self.serial_flow_lag_s}
        given = self.flows.get(name, FlowTraits()).model_dump(exclude_unset=True)
        return FlowTraits(**usual | given)

    def odor(self, name: str) -> OdorTraits:
        return self.odors.get(name, OdorTraits())
