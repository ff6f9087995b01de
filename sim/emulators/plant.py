"""What an emulated serial device sees of the physical rig, and can change in it."""

from ..settings.simulation import Quirks
from ..world import World
from .outputs import Outputs


class Controller:
    def __init__(self, world: World, outputs: Outputs, name: str) -> None:
        self._world, self._outputs, self._name = world, outputs, name
        self.quirks = world.settings.devices.get(name, Quirks())
        self.full_scale_sccm = self.quirks.full_scale_sccm or world.rig.flow[name].full_scale_sccm

    @property
    def measured_sccm(self) -> float:
        return self._world.airflow.flows_sccm[self._name]

    @property
    def total_scc(self) -> float:
        return self._world.airflow.totals_scc[self._name]

    @property
    def setpoint_sccm(self) -> float:
        return self._world.serial_setpoints.get(self._name, self.ramped_sccm)

    @property
    def ramped_sccm(self) -> float:
        """The setpoint that the valve is following just now."""
        followed = self._world.followed_sccm[self._name]
        ramps = self.quirks.ramp_sccm_per_s
        return followed if ramps else self._world.serial_setpoints.get(self._name, followed)

    def set(self, sccm: float) -> None:
        self._world.serial_setpoints[self._name] = sccm
        self._outputs.set(f"flow.{self._name}", sccm, self._world.tick)

    def hold(self, held: bool) -> None:
        """A held valve stays where it is, whatever the setpoint."""
        (self._world.held_flows.add if held else self._world.held_flows.discard)(self._name)
