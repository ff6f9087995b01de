"""The flow path, manual control, and the health of each device."""

import time
from collections.abc import Callable
from functools import partial

from rigctl.engine.diagnostics import health
from rigctl.engine.supervisor.engine import Engine

from ..state.app_state import AppState
from ..widgets.basic import (
    Choice,
    Label,
    Number,
    boxed,
    button,
    column,
    enable,
    heading,
    row,
    scrolled,
    switch,
)
from ..widgets.flow_diagram import FlowDiagram
from ..widgets.theme import ERROR
from .base import Panel
from .tables import Row, TextTable

_HEALTH_EVERY = 10


class RigPanel(Panel):
    title = "Rig"

    def __init__(self, app_state: AppState) -> None:
        super().__init__(app_state)
        self.diagram = FlowDiagram()
        self.vial, self.seconds = Choice(), Number(0.5, 0.01, 60, "s", 2)
        self.flow, self.sccm = Choice(), Number(0, 0, 1, "sccm")
        self.set = button("Set", self._set_flow, "Until a stop, or the start of a protocol.")
        self.puff = button("Test puff", self._puff, "Give the chosen odor for this long.", "F9")
        self.open = button("Open", self._open_vial, "Send the odor line through this vial.")
        self.shut = button("Shut all", lambda: app_state.rig.command(Engine.close_vials))
        self.final = switch(
            "To the animal", partial(self._switch, Engine.set_final_valve), "The final valve."
        )
        self.camera = switch(
            "Camera", partial(self._switch, Engine.set_camera), "The camera, and its light."
        )
        self.devices = TextTable({"Device": 15, "State": 10}, wrap=True)
        self.devices.setMinimumHeight(110)
        self._manual = boxed(
            column(
                row("Vial", self.vial, self.open, self.shut, grow=self.vial),
                row("Flow", self.flow, self.sccm, self.set, grow=self.flow),
                row(self.puff, self.seconds, None, self.final, self.camera),
            )
        )
        self._none = Label("No rig is connected. Choose one with Connect.")
        # With many vials the diagram scrolls, and the controls stay in sight.
        self._plumbing = scrolled(self.diagram)
        page = column(self._plumbing, self._manual, heading("Devices"), self.devices)
        page.setStretch(0, 100)
        page.setStretch(3, 1)
        self._page = scrolled(boxed(page))
        self.stack(self._none, self._page, grow=self._page)
        self.flow.currentTextChanged.connect(self._show_flow)
        self._ticks, self._settled_at = 0, 0.0
        self.rig_changed()

    def rig_changed(self) -> None:
        engine = self.app_state.rig.engine
        self.app_state.rig.unhealthy = {}
        self._none.setVisible(not engine)
        self._page.setVisible(bool(engine))
        self.diagram.show_rig(engine.rig if engine else None)
        self._plumbing.setMaximumHeight(self.diagram.height())
        if engine:
            rig = engine.rig
            self.vial.offer(rig.vials)
            scented = (name for name, vial in rig.vials.items() if vial.headspace_ppm != 0)
            self.vial.setCurrentText(next(scented, ""))
            self.flow.offer(rig.flow)
            self.flow.setCurrentText(rig.odor_lines[0])
            self._show_flow()
            self.final.setVisible(bool(rig.final_valve))
            self.camera.setVisible(bool(rig.camera))

    def refresh(self) -> None:
        engine = self.app_state.rig.engine
        self.diagram.show_values(self.app_state.rig.readings)
        self.devices.fill(
            [self._device(engine, place) for place in engine.devices] if engine else []
        )

    def refresh_controls(self) -> None:
        app_state = self.app_state
        enable(app_state.by_hand, self._manual)
        enable(self.vial.count(), self.puff, self.open)
        if time.monotonic() > self._settled_at:
            self.final.setChecked(bool(app_state.rig.readings.get("final_valve.command")))
            self.camera.setChecked(bool(app_state.rig.readings.get("camera.command")))
        self._ticks += 1
        if (
            (engine := app_state.rig.streaming)
            and app_state.tasks.chores.idle
            and not self._ticks % _HEALTH_EVERY
        ):
            app_state.tasks.chores.do(
                health.problems, engine, then=partial(self._judged, engine), failed=str
            )

    def _judged(self, engine: Engine, problems: dict[str, str]) -> None:
        if engine is self.app_state.rig.engine:
            self.app_state.rig.unhealthy = problems

    def _device(self, engine: Engine, place: str) -> Row:
        if engine.fault:
            lines = (line.partition(": ") for line in engine.fault.splitlines())
            blamed = next((text for name, _, text in lines if name == place), None)
            return (place, f"FAULT: {blamed}" if blamed else "disconnected"), ERROR
        if problem := self.app_state.rig.unhealthy.get(place):
            return (place, f"CHECK: {problem}"), ERROR
        found = engine.devices[place].items()
        facts = (key if value is True else f"{key} {value}" for key, value in found if value)
        return (place, ", ".join(["OK", *facts]).replace("_", " ")), None

    def _show_flow(self) -> None:
        if self.app_state.rig.engine and (
            flow := self.app_state.rig.engine.rig.flow.get(self.flow.currentText())
        ):
            self.sccm.setMaximum(flow.limits_sccm[1])
            self.sccm.setValue(flow.idle_sccm)

    def _set_flow(self) -> None:
        self.sccm.interpretText()
        name, sccm = self.flow.currentText(), self.sccm.value()
        self.app_state.rig.command(lambda rig: rig.set_flow(name, sccm))

    def _open_vial(self) -> None:
        vial = self.vial.currentText()
        self.app_state.rig.command(lambda rig: rig.open_vial(vial))

    def _switch(self, setter: Callable[[Engine, bool], None], on: bool) -> None:
        if engine := self.app_state.rig.engine:
            # The button must not spring back while the command waits in the board's queue.
            self._settled_at = time.monotonic() + engine.rig.daq.output_lead_s + 0.5
            self.app_state.rig.command(lambda rig: setter(rig, on))

    def _puff(self) -> None:
        self.seconds.interpretText()
        vial, seconds = self.vial.currentText(), self.seconds.value()
        self.app_state.messages.add_to_log(f"Test puff of {vial}, {seconds:g} s")
        self.app_state.rig.command(lambda rig: rig.puff(vial, seconds), f"Test puff of {vial}...")
