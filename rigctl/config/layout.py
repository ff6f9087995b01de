"""The columns of a command row: flows in sccm, then valves and the camera as 0 or 1."""

import numpy as np

from rigctl.core.arrays import Array
from rigctl.model.streams import Channel

from .rig import Rig


class Layout:
    def __init__(self, rig: Rig) -> None:
        self.flows = {name: column for column, name in enumerate(rig.flow)}
        self.valves = {key: len(self.flows) + k for k, key in enumerate(rig.valves())}
        self.vials = {name: self.valves[f"vials.{name}"] for name in rig.vials}
        self.final_valve = self.valves.get("final_valve")
        self.camera = len(self.flows) + len(self.valves)
        self.idle = np.zeros(self.camera + 1, dtype=np.float32)
        self.idle[: len(self.flows)] = [flow.idle_sccm for flow in rig.flow.values()]
        self.safe = self.idle.copy()
        # With no flow through the vials, even a valve that is stuck open gives no odor.
        self.safe[[self.flows[line] for line in rig.odor_lines]] = 0
        self.supply = [self.flows[name] for name, flow in rig.flow.items() if flow.idle_sccm]
        self.dilutor = [self.flows[name] for name in rig.dilutor or ()]
        self.unclocked = [self.flows[name] for name, flow in rig.flow.items() if not flow.clocked]
        """The columns that are not queued ahead, but acted on as they fall due."""
        self.unclocked += [
            self.valves[key]
            for key, v in rig.valves().items()
            if v.by_message or key == "final_valve"
        ]
        if rig.camera and rig.camera.by_counter:
            self.unclocked.append(self.camera)
        if not rig.daq.clocked_outputs:
            self.unclocked = list(range(len(self.idle)))
        self.manifolds = {
            line: [column for name, column in self.vials.items() if rig.line_of(name) == line]
            for line in rig.odor_lines
        }

    def with_followers(self, rows: Array) -> Array:
        """Make each bypass follow its vials, and the light follow the camera."""
        for line, columns in self.manifolds.items():
            if (bypass := self.valves.get(f"bypass.{line}")) is not None:
                rows[..., bypass] = rows[..., columns].any(axis=-1)
        if (light := self.valves.get("light")) is not None:
            rows[..., light] = rows[..., self.camera]
        return rows

    def share(self, rows: Array, line: str) -> Array:
        """How much of the stream at the animal has come through an odor line."""
        total = rows[:, self.supply].sum(axis=1)
        share: Array = rows[:, self.flows[line]] / total
        if self.dilutor:
            vacuum, air = rows[:, self.dilutor].T
            share *= (total - vacuum) / (total - vacuum + air)
        return share

    def leaders(self, column: int) -> list[int]:
        """The columns to clear in order to switch a column off."""
        lines = [line for line in self.manifolds if self.valves.get(f"bypass.{line}") == column]
        if lines:
            return self.manifolds[lines[0]]
        return [self.camera if column == self.valves.get("light") else column]

    def channels(self) -> list[Channel]:
        flows = [
            Channel(name=f"{name}.command", kind="command", unit="sccm") for name in self.flows
        ]
        switches = [*self.valves, "camera"]
        return flows + [
            Channel(name=f"{key}.command", kind="command", unit="on") for key in switches
        ]
