"""What the protocol would do: the order of its trials, and each one's waveform."""

from typing import Any

import numpy as np

from . import protocol_file
from .charts import Chart, dot_size
from .desk import Desk
from .panel import Panel
from .protocol_file import Waveform
from .theme import CYCLE, GREY, ORANGE, SKY
from .widgets import Line, Number, row


class Preview(Panel):
    title = "Preview"

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.waveform, self.order = Chart("Requested odor"), Chart("Trial order")
        self.trial, self._seed = Number(0, 0, 0, "", 0), Line(style=f"color: {GREY}")
        top = row("Trial", self.trial, self._seed, grow=self._seed)
        self.stack(top, self.waveform.widget, self.order.widget)
        self.order.on_click(lambda x, y: self.trial.setValue(round(x)))
        self._cursor: Any = None

    def refresh(self) -> None:
        desk, plan = self.desk, self.desk.plan
        if self.changed("plan", plan):
            self._show_order()
        trial = round(self.trial.value())
        if self.changed("trial", plan, trial) and plan and desk.draft and desk.engine:
            self._cursor.setValue(trial)
            args = desk.draft, desk.engine.rig, desk.seed, trial
            desk.checker.do(
                protocol_file.waveform,
                *args,
                then=self._show_waveform,
                failed=self.waveform.say,
                topic="waveform",
            )

    def _show_order(self) -> None:
        if not (plan := self.desk.plan):
            self._seed.setText("")
            for chart in (self.waveform, self.order):
                chart.say("A protocol that passes its checks is shown here.")
            return
        self._seed.setText(f"Start runs this order, with seed {self.desk.seed}.")
        self.trial.setMaximum(plan.n_trials - 1)
        rows = {name: k for k, name in enumerate(sorted(plan.conditions))}
        self.order.begin("Trial", "Condition")
        places = np.arange(plan.n_trials), [rows[name] for name in plan.order]
        self.order.dots(*places, SKY, size=dot_size(plan.n_trials))
        self.order.name_rows(list(rows))
        self._cursor = self.order.rule(x=0, colour=ORANGE)

    def _show_waveform(self, found: Waveform) -> None:
        if not self.desk.plan:
            return
        chart, title = self.waveform, f"Requested odor in trial {found.trial}: {found.condition}"
        chart.begin("Time (s)", f"Nominal odor ({found.unit})", title)
        for colour, (vial, levels) in zip(CYCLE, found.levels.items(), strict=False):
            chart.line(found.times_s, levels, colour, vial)
        if not found.levels:
            chart.line(found.times_s[[0, -1]], [0, 0], SKY, "clean air")
        top = max([float(levels.max()) for levels in found.levels.values()], default=0) or 1
        for k, (name, start_s) in enumerate(found.phases[:24]):
            chart.rule(x=start_s)
            chart.text(start_s, top * (1.32 - 0.09 * (k % 3)), name, GREY, (0, 0))
        chart.view.setRange(xRange=(0, found.times_s[-1]), yRange=(0, 1.3 * top), padding=0.03)
