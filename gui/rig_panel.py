"""The flow path, manual control, and the health of each device."""

import time
from collections.abc import Callable
from functools import partial

from rigctl.engine import health
from rigctl.engine.engine import Engine

from .desk import Desk
from .flow_diagram import FlowDiagram
from .panel import Panel
from .tables import Row, TextTable
from .theme import ERROR
from .widgets import (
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

_HEALTH_EVERY = 10


class RigPanel(Panel):
    title = "Rig"

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.diagram = FlowDiagram()
        self.vial, self.seconds = Choice(), Number(0.5, 0.01, 60, "s", 2)
        self.flow, self.sccm = Choice(), Number(0, 0, 1, "sccm")
        self.set = button("Set", self._set_flow, "Until a stop, or the start of a protocol.")
        self.puff = button("Test puff", self._puff, "Give the chosen odor for this long.", "F9")
        self.open = button("Open", self._open_vial, "Send the odor line through this vial.")
        self.shut = button("Shut all", lambda: desk.command(Engine.close_vials))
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
        engine = self.desk.engine
        self.desk.unhealthy = {}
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
        engine = self.desk.engine
        self.diagram.show_values(self.desk.readings)
        self.devices.fill(
            [self._device(engine, place) for place in engine.devices] if engine else []
        )

    def refresh_controls(self) -> None:
        desk = self.desk
        enable(desk.by_hand, self._manual)
        enable(self.vial.count(), self.puff, self.open)
        if time.monotonic() > self._settled_at:
            self.final.setChecked(bool(desk.readings.get("final_valve.command")))
            self.camera.setChecked(bool(desk.readings.get("camera.command")))
        self._ticks += 1
        if (engine := desk.streaming) and desk.side.idle and not self._ticks % _HEALTH_EVERY:
            desk.side.do(health.problems, engine, then=partial(self._judged, engine), failed=str)

    def _judged(self, engine: Engine, problems: dict[str, str]) -> None:
        if engine is self.desk.engine:
            self.desk.unhealthy = problems

    def _device(self, engine: Engine, place: str) -> Row:
        if engine.fault:
            lines = (line.partition(": ") for line in engine.fault.splitlines())
            blamed = next((text for name, _, text in lines if name == place), None)
            return (place, f"FAULT: {blamed}" if blamed else "disconnected"), ERROR
        if problem := self.desk.unhealthy.get(place):
            return (place, f"CHECK: {problem}"), ERROR
        found = engine.devices[place].items()
        facts = (key if value is True else f"{key} {value}" for key, value in found if value)
        return (place, ", ".join(["OK", *facts]).replace("_", " ")), None

    def _show_flow(self) -> None:
        if self.desk.engine and (flow := self.desk.engine.rig.flow.get(self.flow.currentText())):
            self.sccm.setMaximum(flow.limits_sccm[1])
            self.sccm.setValue(flow.idle_sccm)

    def _set_flow(self) -> None:
        self.sccm.interpretText()
        name, sccm = self.flow.currentText(), self.sccm.value()
        self.desk.command(lambda rig: rig.set_flow(name, sccm))

    def _open_vial(self) -> None:
        vial = self.vial.currentText()
        self.desk.command(lambda rig: rig.open_vial(vial))

    def _switch(self, setter: Callable[[Engine, bool], None], on: bool) -> None:
        if engine := self.desk.engine:
            # The button must not spring back while the command waits in the board's queue.
            self._settled_at = time.monotonic() + engine.rig.daq.output_lead_s + 0.5
            self.desk.command(lambda rig: setter(rig, on))

    def _puff(self) -> None:
        self.seconds.interpretText()
        vial, seconds = self.vial.currentText(), self.seconds.value()
        self.desk.record(f"Test puff of {vial}, {seconds:g} s")
        self.desk.command(lambda rig: rig.puff(vial, seconds), f"Test puff of {vial}...")
