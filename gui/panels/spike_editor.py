"""The sorted spikes of a stored trial, whose labels can be corrected."""

from functools import partial

import numpy as np
from PyQt5.QtWidgets import QSplitter

from rigctl.api.spikes import relabel
from rigctl.core.arrays import Array

from ..state import spike_reading
from ..state.app_state import AppState
from ..state.spike_reading import Stored, unit_name
from ..widgets.basic import Choice, Line, Pages, button, enable, row
from ..widgets.charts import Chart
from ..widgets.theme import DIM, GREY, TEXT
from .base import Panel
from .spike_scope import draw_waveforms, mark_spikes

_HELP = "Drag a box around dots to choose them. Scroll to zoom, and double-click to see it all."
_NONE = "Open a session in Review, or save the last 30 s, to correct its spikes."


class SpikeEditor(Panel):
    title = "Spikes"

    def __init__(self, app_state: AppState) -> None:
        super().__init__(app_state)
        self.caption, self.electrode, self.help = Line(), Choice(), Line(_HELP, f"color: {GREY}")
        self.trace, self.waveforms = Chart("Filtered voltage"), Chart("Waveforms")
        self.trace.on_drag(self.choose, box=True)
        self.make = {k: button(f"Make them {k}", partial(self._relabel, k)) for k in "AB"}
        self.delete = button("Not spikes", partial(self._relabel, None), "Delete the chosen ones.")
        self.add = button("Add a missed A", self._add, "At the largest deflection in an empty box.")
        self.page = Pages()
        split = QSplitter()
        split.addWidget(self.trace.widget)
        split.addWidget(self.waveforms.widget)
        split.setSizes([600, 300])
        tools = row(*self.make.values(), self.delete, self.add, None, self.page, self.electrode)
        self.stack(self.caption, split, self.help, tools, grow=split)
        self.found: Stored | None = None
        self.chosen: Array = np.empty(0, int)
        self._missed_s: float | None = None

    def refresh(self) -> None:
        app_state, shown = self.app_state, self.app_state.view.stored
        trial = app_state.view.trial_in(shown)
        wanted = trial, self.page.currentIndex(), self.electrode.currentText()
        if self.changed("trial", shown, *wanted):
            if not shown:
                self._say(_NONE)
            else:
                self.caption.setText(shown.caption)
                args = shown.path, *wanted
                app_state.tasks.reader.do(
                    spike_reading.stored, *args, then=self._show, failed=self._say, topic="spikes"
                )
        free = self.found and app_state.tasks.slow.idle and app_state.tasks.reader.idle
        enable(free and len(self.chosen), *self.make.values(), self.delete)
        enable(free and self._missed_s is not None, self.add)

    def choose(self, corners: Array) -> None:
        """The spikes whose peaks lie in a box."""
        if not self.found:
            return
        found, (low, high) = self.found.spikes, np.sort(corners[[0, -1]], axis=0)
        dots = np.column_stack([found.times_s, found.peaks])
        self.chosen = np.flatnonzero(((dots >= low) & (dots <= high)).all(axis=1))
        times, values = (
            part[slice(*np.searchsorted(found.trace[0], [low[0], high[0]]))] for part in found.trace
        )
        empty = len(times) and not len(self.chosen)
        self._missed_s = float(times[np.argmax(np.abs(values))]) if empty else None
        self._draw_choice()

    def _say(self, hint: str) -> None:
        self.found = None
        self.electrode.hide()
        self.page.make(1)
        self.trace.say(hint)
        self.waveforms.say(" ")

    def _show(self, found: Stored) -> None:
        if self.changed(
            "stretch", self.app_state.view.stored and self.app_state.view.stored.path, found.caption
        ):
            self.trace.view.enableAutoRange()
        self.found, self.chosen, self._missed_s = found, np.empty(0, int), None
        self.electrode.offer(found.electrodes)
        self.electrode.setVisible(len(found.electrodes) > 1)
        self.page.make(found.n_pages)
        self.trace.begin("Time (s)", f"Voltage ({found.unit})", found.caption)
        self.trace.line(*found.spikes.trace, DIM)
        mark_spikes(self.trace, found.spikes)
        self._n_lasting = len(self.trace.items)
        self._draw_choice()

    def _draw_choice(self) -> None:
        assert self.found
        found, unit, chosen = self.found.spikes, self.found.unit, self.chosen
        self.trace.keep(self._n_lasting)
        self.trace.dots(found.times_s[chosen], found.peaks[chosen], TEXT, size=12).setZValue(0.5)
        if self._missed_s is not None:
            self.trace.rule(x=self._missed_s, colour=TEXT)
        draw_waveforms(self.waveforms, found, unit)
        if len(chosen):
            times_ms, name = 1000 * found.waveform_times_s, f"{len(chosen)} chosen"
            self.waveforms.lines(times_ms, found.waveforms[chosen[:40]], TEXT, name)

    def _relabel(self, to: str | None) -> None:
        assert self.found
        found, name = self.found.spikes, self.found.electrode
        for label in sorted(set(found.labels[self.chosen]) - {to}):
            times_s = found.times_s[self.chosen][found.labels[self.chosen] == label]
            self._edit(unit_name(name, label), to and unit_name(name, to), times_s)

    def _add(self) -> None:
        assert self.found
        self._edit(None, self.found.electrode, np.array([self._missed_s]))

    def _edit(self, unit: str | None, to: str | None, times_s: Array) -> None:
        assert self.found
        times = (times_s + self.found.offset_s).tolist()
        self.app_state.view.edit("Analysing again...", relabel, unit, to, times_s=times)
