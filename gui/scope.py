"""The live traces, and the camera's latest frame."""

import html
from typing import Any

import numpy as np
import pyqtgraph

from rigctl.analysis.arrays import envelope
from rigctl.engine.engine import Engine

SPAN_S = 5.0
_POINTS = 800
_COLOURS = {"stimulus": "#E69F00", "electrode": "#56B4E9", "sniff": "#009E73", "valve": "#CC79A7"}
_IMAGE_LEVELS_EVERY = 15


class Scope(pyqtgraph.GraphicsLayoutWidget):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.setBackground("#17181b")
        self.curves: dict[str, Any] = {}
        self.image: Any = None
        self._repaints = 0
        self.show_rig(None)

    def show_rig(self, engine: Engine | None) -> None:
        self.clear()
        self.curves, self.image = {}, None
        if engine is None:
            self.addLabel("Choose a rig, and press Connect.", size="13pt")
            return
        traces = self.addLayout()
        shown = [c for c in engine.channels.values() if c.kind not in ("command", "exposure")]
        for row, channel in enumerate(shown):
            colour = _COLOURS.get(channel.kind, "#BBBBBB")
            label = f"{html.escape(channel.name)}<br>({channel.unit})"
            traces.addLabel(label, row=row, col=0, color=colour, justify="right")
            plot = traces.addPlot(row=row, col=1, enableMenu=False)
            plot.setXRange(-SPAN_S, 0, padding=0)
            plot.setMouseEnabled(x=False)
            plot.getAxis("left").setWidth(44)
            plot.getAxis("bottom").setStyle(showValues=channel is shown[-1])
            if channel.kind == "flow":
                plot.setYRange(0, engine.rig.flow[channel.name].full_scale_sccm)
            elif channel.kind == "valve":
                plot.setYRange(0, 5)
            self.curves[channel.name] = plot.plot(pen=colour)
        plot.setLabel("bottom", "Time (s)")
        if engine.rig.camera and engine.rig.camera.shape_px:
            view = self.addViewBox(lockAspect=True, invertY=True, enableMenu=False)
            self.image = pyqtgraph.ImageItem(axisOrder="row-major")
            self._no_frame = pyqtgraph.TextItem("The camera runs during trials.", anchor=(0.5, 0.5))
            view.addItem(self.image)
            view.addItem(self._no_frame)
            self.ci.layout.setColumnStretchFactor(0, 2)
            self.ci.layout.setColumnStretchFactor(1, 1)

    def refresh(self, engine: Engine) -> None:
        for name, curve in self.curves.items():
            values, rate_hz = engine.latest(name, SPAN_S), engine.rate_hz(name)
            times, heights = envelope(values, rate_hz, _POINTS)
            curve.setData(times - len(values) / rate_hz, heights, connect="finite")
        if self.image and (frame := engine.latest_frame()) is not None:
            self._no_frame.hide()
            if self.image.image is None or not self._repaints % _IMAGE_LEVELS_EVERY:
                low, high = np.quantile(frame[::4, ::4], [0.005, 0.995])
                self.image.setLevels((low, max(high, low + 1)))
            self.image.setImage(frame, autoLevels=False)
        self._repaints += 1
