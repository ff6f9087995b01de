"""The rules that every command row must pass, whoever asks for it."""

from collections.abc import Mapping

import numpy as np

from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.core.arrays import Array
from rigctl.errors import InterlockError
from rigctl.model.base import TICK_HZ, ticks

Measured = Mapping[str, float | None]
"""The latest flow in sccm of each controller that can be read; None if that is stale."""


class SwitchRefused(InterlockError):
    """One valve or light, in `column`, may not be on."""

    def __init__(self, message: str, column: int = -1) -> None:
        super().__init__(message)
        self.column = column


class Interlocks:
    """Follows the rows in the order that they will play. A refused block changes nothing."""

    def __init__(self, rig: Rig, layout: Layout) -> None:
        self._rig, self._layout = rig, layout
        self._keys = {column: key for key, column in layout.valves.items()}
        self._longest = {layout.valves[k]: ticks(v.max_on_s) for k, v in rig.valves().items()}
        self._line = {c: line for line, columns in layout.manifolds.items() for c in columns}
        self._limits = np.array([flow.limits_sccm for flow in rig.flow.values()], np.float32).T
        self._gap = ticks(rig.vial_gap_s)
        self.tick = 0
        self._on_since: dict[int, int] = {}
        self._last_vial: dict[str, tuple[int, int]] = {}  # by line: its column, and when it shut

    def admit(self, rows: Array, measured: Measured, *, held: int = 1, keep: bool = True) -> None:
        """Raise unless rows of `held` ticks each are safe.

        Without `keep`, nothing is remembered.
        """
        layout = self._layout
        flows, on = rows[:, : len(layout.flows)], rows[:, len(layout.flows) : layout.camera] > 0
        within = (flows >= 0) & (flows <= self._limits[1])
        if not within.all():
            row, column = np.argwhere(~within)[0]
            raise InterlockError(
                f"flow.{list(layout.flows)[column]}: {flows[row, column]:g} sccm is outside its "
                f"limits, 0 to {self._limits[1, column]:g} sccm."
            )
        if layout.dilutor:
            vacuum, air = flows[:, layout.dilutor].T
            if (vacuum > np.minimum(air, flows[:, layout.supply].sum(axis=1))).any():
                raise InterlockError(
                    "The dilutor may not draw off more than it adds, nor more than comes in."
                )
        on_since, last_vial = dict(self._on_since), dict(self._last_vial)
        changes = np.flatnonzero((on[1:] != on[:-1]).any(axis=1)) + 1
        for start, stop in zip([0, *changes], [*changes, len(rows)], strict=True):
            now, until = self.tick + int(start) * held, self.tick + int(stop) * held
            active = set((np.flatnonzero(on[start]) + len(layout.flows)).tolist())
            self._check_paths(active, flows[start:stop].min(axis=0))
            for column in set(on_since) - active:
                del on_since[column]
                if column in self._line:
                    last_vial[self._line[column]] = column, now
            for column in active:
                if column not in on_since and column in self._line:
                    self._check_opening(column, now, last_vial, measured)
                if until - on_since.setdefault(column, now) > self._longest[column]:
                    raise SwitchRefused(
                        f"{self._keys[column]} would stay on for longer than its max_on_s, "
                        f"{self._longest[column] / TICK_HZ:g} s.",
                        column,
                    )
        if keep:
            self.tick += len(rows) * held
            self._on_since, self._last_vial = on_since, last_vial

    def clear_at(self, row: Array) -> int:
        """The first tick at which the vials of `row` may open, if all are shut from now on."""
        last = self._last_vial | {
            self._line[column]: (column, self.tick)
            for column in self._on_since
            if column in self._line
        }
        waits = [
            shut + self._gap
            for line, (column, shut) in last.items()
            if any(row[other] for other in self._layout.manifolds[line] if other != column)
        ]
        return max(waits, default=0)

    def rewind(self, tick: int) -> None:
        """Forget the rows from `tick` on. Any vial may then have been the last one open."""
        lines = [self._line[column] for column in self._on_since if column in self._line]
        lines += [line for line, (_, shut) in self._last_vial.items() if shut + self._gap > tick]
        self._last_vial = dict.fromkeys(lines, (-1, tick))
        self.tick, self._on_since = tick, {}

    def _check_paths(self, active: set[int], least_flows: Array) -> None:
        for line, columns in self._layout.manifolds.items():
            vials = [self._keys[column] for column in columns if column in active]
            if len(vials) > 1:
                raise InterlockError(
                    f"{' and '.join(vials)} share a line, so only one may be open."
                )
            if not vials and self._layout.valves.get(f"bypass.{line}") in active:
                raise InterlockError(f"bypass.{line} would shut with no vial open: a dead end.")
            for name in (line, self._rig.carrier_of(line)) if vials else ():
                column = self._layout.flows[name]
                if least_flows[column] < self._limits[0, column]:
                    raise InterlockError(
                        f"{vials[0]} may be open only while flow.{name} is set to "
                        f"{self._limits[0, column]:g} sccm or more."
                    )

    def _check_opening(
        self, column: int, now: int, last_vial: dict[str, tuple[int, int]], measured: Measured
    ) -> None:
        key, line = self._keys[column], self._line[column]
        previous, shut = last_vial.get(line, (column, 0))
        if previous != column and now - shut < self._gap:
            raise SwitchRefused(
                f"{key} would open {(now - shut) / TICK_HZ:g} s after another vial shut, but "
                f"vial_gap_s asks for {self._gap / TICK_HZ:g} s of clean air.",
                column,
            )
        for name in (line, self._rig.carrier_of(line)):
            flow = measured.get(name, np.inf)
            if flow is None:
                raise SwitchRefused(f"{key} cannot open: flow.{name} has no fresh reading.", column)
            if not flow > self._limits[0, self._layout.flows[name]] / 2:
                raise SwitchRefused(
                    f"{key} cannot open: flow.{name} reads {flow:.1f} sccm. Check the gas supply.",
                    column,
                )
