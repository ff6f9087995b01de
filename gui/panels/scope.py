"""The live traces, with the camera or the spikes beside them."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt5.QtWidgets import QMenu, QPushButton, QSplitter

from rigctl.core.arrays import Array
from rigctl.engine.rings import Ring, Rings
from rigctl.model.streams import FRAMES, Channel

from ..state.app_state import AppState
from ..state.reading import MAX_SIGNALS, in_order
from ..widgets import audio
from ..widgets.basic import Choice, button, enable, row, switch
from ..widgets.charts import Chart, levels_of
from ..widgets.sniff_level import SniffLevel
from ..widgets.traces import Envelope, Rows
from .base import Panel
from .spike_scope import SpikeScope

_SPANS_S = {f"{seconds:g} s": seconds for seconds in (0.2, 1, 2, 5, 10, 30)}


class Scope(Panel):
    title = "Scope"

    def __init__(self, app_state: AppState) -> None:
        super().__init__(app_state)
        self.rows, self.camera = Rows("Connect a rig, or replay a session."), Camera()
        self.spikes, self.sniff = SpikeScope(app_state), SniffLevel(app_state.tasks.chores)
        self.span, self._menu = Choice(_SPANS_S, 3), QMenu(self)
        self.span.setCurrentText("5 s")
        signals = QPushButton("Signals")
        signals.setMenu(self._menu)
        fit = button("Fit", self._fit, "Fit the traces again, after zooming with the wheel.")
        self.hold = switch("Hold", lambda on: None, "Freeze the picture. The rig streams on.")
        self.listen = switch("Listen", self._listen, "Play the electrode on the speaker.")
        self.record = switch("Record", self._record, "Record by hand, without a protocol.")
        self.save = button("Save last 30 s", app_state.save_recent, "Make a session of it.", "F4")
        split = QSplitter()
        for widget, share in ((self.rows, 3), (self.camera.widget, 2), (self.spikes, 2)):
            split.addWidget(widget)
            split.setStretchFactor(split.count() - 1, share)
        split.setSizes([540, 340, 320])
        tools = (self.span, signals, fit, self.hold, self.listen, None, self.record, self.save)
        self.stack(row("Show", *tools), split, grow=split)

        self._rings: Rings | None = None
        self._sources: dict[str, tuple[Ring, int, Channel]] = {}
        self._envelopes: dict[Ring, Envelope] = {}
        self._ranges: dict[str, Any] = {}
        self._speaker: audio.Speaker | None = None
        self._sound: audio.Sound | None = None
        self.span.currentTextChanged.connect(self._set_span)
        self._menu.triggered.connect(self._lay_out)
        self.follow(None)

    def follow(self, rings: Rings | None) -> None:
        self._rings = rings
        self._sources = {
            channel.name: (ring, column, channel)
            for ring in (rings or {}).values()
            for column, channel in enumerate(ring.stream.channels)
            if ring.stream.rate_hz
        }
        self._menu.clear()
        for k, channel in enumerate(in_order(channel for _, _, channel in self._sources.values())):
            action = self._menu.addAction(channel.name.replace("&", "&&"))
            action.setData(channel.name)
            action.setCheckable(True)
            action.setChecked(k < MAX_SIGNALS)
        electrodes = {n: s[:2] for n, s in self._sources.items() if s[2].kind == "electrode"}
        self.spikes.follow(electrodes)
        self.spikes.setVisible(bool(electrodes))
        self.listen.setVisible(bool(electrodes))
        self.camera.follow(rings.get(FRAMES) if rings else None)
        self.camera.widget.setVisible(FRAMES in (rings or ()))
        self.hold.setChecked(False)
        self._lay_out()

    def draw(self) -> None:
        if self.hold.isChecked():
            return
        fresh = {ring for ring, envelope in self._envelopes.items() if envelope.update()}
        for name, curve in self.rows.curves.items():
            ring, column, channel = self._sources[name]
            if ring in fresh:
                times, values = self._envelopes[ring].curve(column)
                whole = bool(np.isfinite(values).all())
                curve.setData(
                    times, values, connect="all" if whole else "finite", skipFiniteCheck=whole
                )
                self._keep_in_view(channel, values if whole else values[np.isfinite(values)])
        self.camera.draw()

    def play(self) -> None:
        """Play the electrode's new samples. Called every frame, even while the panel is hidden."""
        source = self.spikes.source
        if self.changed("sound", source, self._speaker):
            self._sound = audio.Sound(*source) if source else None
        if self._speaker and self._sound:
            self._speaker.play(self._sound.more())

    def silence(self) -> None:
        if self._speaker:
            self._speaker.close()
            self._speaker = None

    def refresh(self) -> None:
        if not self.hold.isChecked():
            self.spikes.refresh()
            self.sniff.refresh()

    def refresh_controls(self) -> None:
        app_state = self.app_state
        if app_state.rings is not self._rings:
            self.follow(app_state.rings)
        enable(app_state.ready, self.save)
        enable(app_state.by_hand, self.record)
        self.record.setChecked(
            bool(app_state.run and not (app_state.run.end or app_state.run.n_planned))
        )

    def _lay_out(self) -> None:
        chosen = [self._sources[a.data()][2] for a in self._menu.actions() if a.isChecked()]
        self.rows.lay_out(chosen, linked=False)
        sniff = next((channel.name for channel in chosen if channel.kind == "sniff"), "")
        self.sniff.follow(self.rows.views.get(sniff), self._sources.get(sniff))
        none = "No signal is chosen." if self._rings else "Connect a rig, or replay a session."
        self.rows.say("" if chosen else none)
        self._set_span()
        self._fit()

    def _set_span(self) -> None:
        span_s = _SPANS_S[self.span.currentText()]
        rings = {self._sources[name][0] for name in self.rows.curves}
        self._envelopes = {ring: Envelope(ring, span_s, 600) for ring in rings}
        for view in self.rows.views.values():
            view.setXRange(-span_s, 0, padding=0)

    def _fit(self) -> None:
        self._ranges.clear()

    def _keep_in_view(self, channel: Channel, values: Array) -> None:
        """Axes are slow to draw, so they move only when they must, and not after a user's zoom."""
        view, ours = self.rows.views[channel.name], self._ranges.get(channel.name)
        if not len(values) or (ours and ours != view.viewRange()[1]):
            return
        low, high = float(values.min()), float(values.max())
        if channel.kind in ("flow", "valve"):
            low, high = min(low, 0), max(high, 5)
        size = max(high - low, 1e-3 * abs(high), 1e-9)
        if not ours or low < ours[0] or high > ours[1] or ours[1] - ours[0] > 6 * size:
            view.setYRange(low - 0.15 * size, high + 0.25 * size, padding=0)
            self._ranges[channel.name] = list(view.viewRange()[1])

    def _record(self, on: bool) -> None:
        if on:
            self.app_state.start_recording()
        elif self.app_state.run:
            self.app_state.run.finish()

    def _listen(self, on: bool) -> None:
        def found(output: tuple[Any, Any]) -> None:
            if self.listen.isChecked() and not self._speaker:
                self._speaker = audio.Speaker(*output)

        def failed(text: str) -> None:
            self.listen.setChecked(False)
            self.app_state.messages.complain(text)

        self.silence()
        if on:
            self.app_state.tasks.chores.do(audio.find_output, then=found, failed=failed)


class Camera(Chart):
    """The latest frame."""

    def __init__(self) -> None:
        super().__init__("Camera", picture=True)
        self.picture = pg.ImageItem()
        self.view.addItem(self.picture)
        self.follow(None)

    def follow(self, ring: Ring | None, resting: Array | None = None) -> None:
        self._ring, self._head, self._frames = ring, 0, 0
        self.begin(title=None if resting is None else "Resting image")
        if resting is not None:
            self.picture.setImage(resting, levels=levels_of(resting))
            self.scale_bar(resting.shape)
        else:
            if ring:
                self.scale_bar(ring.stream.row_shape)
            waiting = "The camera runs during trials, or press Camera in the Rig panel."
            self.canvas.say(waiting if ring else "There are no frames.")

    def draw(self) -> None:
        if self._ring is None or (head := self._ring.head) == self._head:
            return
        for frame in self._ring.latest(1):
            self.canvas.say("")
            # New levels need a new look-up table, which takes longer than a frame.
            levels = None if self._frames % 30 else levels_of(frame)
            self.picture.setImage(frame, autoLevels=False, **({"levels": levels} if levels else {}))
        self._head, self._frames = head, self._frames + 1
