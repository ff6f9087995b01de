"""What the protocol would do: the order of its trials, and each one's waveform."""

from typing import Any

import numpy as np

from ..state import protocol_file
from ..state.app_state import AppState
from ..state.protocol_file import Waveform
from ..widgets.basic import Line, Number, row
from ..widgets.charts import Chart, dot_size
from ..widgets.theme import CYCLE, GREY, ORANGE, SKY
from .base import Panel


class Preview(Panel):
    title = "Preview"

    def __init__(self, app_state: AppState) -> None:
        super().__init__(app_state)
        self.waveform, self.order = Chart("Requested odor"), Chart("Trial order")
        self.trial, self._seed = Number(0, 0, 0, "", 0), Line(style=f"color: {GREY}")
        top = row("Trial", self.trial, self._seed, grow=self._seed)
        self.stack(top, self.waveform.widget, self.order.widget)
        self.order.on_click(lambda x, y: self.trial.setValue(round(x)))
        self._cursor: Any = None

    def refresh(self) -> None:
        app_state, plan = self.app_state, self.app_state.plan
        if self.changed("plan", plan):
            self._show_order()
        trial = round(self.trial.value())
        if self.changed("trial", plan, trial) and plan and app_state.draft and app_state.rig.engine:
            self._cursor.setValue(trial)
            args = app_state.draft, app_state.rig.engine.rig, app_state.seed, trial
            app_state.tasks.checker.do(
                protocol_file.waveform,
                *args,
                then=self._show_waveform,
                failed=self.waveform.say,
                topic="waveform",
            )

    def _show_order(self) -> None:
        if not (plan := self.app_state.plan):
            self._seed.setText("")
            for chart in (self.waveform, self.order):
                chart.say("A protocol that passes its checks is shown here.")
            return
        self._seed.setText(f"Start runs this order, with seed {self.app_state.seed}.")
        self.trial.setMaximum(plan.n_trials - 1)
        rows = {name: k for k, name in enumerate(sorted(plan.conditions))}
        self.order.begin("Trial", "Condition")
        places = np.arange(plan.n_trials), [rows[name] for name in plan.order]
        self.order.dots(*places, SKY, size=dot_size(plan.n_trials))
        self.order.name_rows(list(rows))
        self._cursor = self.order.rule(x=0, colour=ORANGE)

    def _show_waveform(self, found: Waveform) -> None:
        if not self.app_state.plan:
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
