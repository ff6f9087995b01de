"""The scope's repaint, beside pyqtgraph's own peak downsampling. It needs a screen, or Xvfb."""

import os

import numpy as np

from . import RNG, race


def main():
    if os.name == "posix" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    import pyqtgraph as pg
    from PyQt5.QtWidgets import QSplitter

    from rigctl.engine.rings import Ring
    from rigctl.gui.scope import Camera
    from rigctl.gui.traces import Envelope, Rows
    from rigctl.model.streams import Channel, Stream, sampled

    app = pg.mkQApp()
    channels = [Channel(name=f"ai{k}", kind="other", unit="V") for k in range(6)]
    shape = {"row_shape": (512, 512), "dimensions": ("frame", "row", "column")}
    analog = Ring(sampled("analog", "int16", 20_000, channels))
    frames = Ring(Stream(name="frames", dtype="uint16", frame_rate_hz=2, **shape))
    for ring in (analog, frames):
        ring.memory.unlink()
    samples = RNG.normal(0, 100, (200_000, 6)).astype(np.int16)
    images = RNG.poisson(400, (4, 512, 512)).astype(np.uint16)
    analog.write(samples)

    ours, rows, camera, envelope = QSplitter(), Rows(""), Camera(), Envelope(analog, 10, 600)
    rows.lay_out(channels, linked=False)
    camera.follow(frames)
    ours.addWidget(rows)
    ours.addWidget(camera.widget)
    ours.setSizes([560, 360])
    theirs, image = pg.GraphicsLayoutWidget(), pg.ImageItem()
    plots = [theirs.addPlot(row=k, col=0) for k in range(6)]
    for plot in plots:
        plot.setDownsampling(auto=True, mode="peak")
    # At its quickest: one bin to a pixel, of traces that are ready to draw.
    curves = [plot.plot(autoDownsampleFactor=1) for plot in plots]
    traces = np.ascontiguousarray(samples.T, np.float32)
    theirs.addViewBox(row=0, col=1, rowspan=6, lockAspect=True).addItem(image)
    for view in (*rows.views.values(), *plots):
        view.setRange(xRange=(-10, 0), yRange=(-500, 500))
    for window in (ours, theirs):
        window.resize(920, 560)
        window.show()
    times = np.arange(-200_000, 0) / 20_000

    def paint():
        for _ in range(3):
            app.processEvents()

    def draw_ours():
        analog.write(samples[(k := RNG.integers(199_000)) : k + 600])
        frames.write(images[k % 4][None])
        envelope.update()
        for column, curve in enumerate(rows.curves.values()):
            curve.setData(*envelope.curve(column), skipFiniteCheck=True)
        camera.draw()
        paint()

    def draw_theirs():
        for curve, values in zip(curves, traces, strict=True):
            curve.setData(times, values, skipFiniteCheck=True)
        image.setImage(images[RNG.integers(4)], levels=(300, 500))
        paint()

    name = "a repaint of six traces of 200,000 samples, and 512 x 512"
    race(name, draw_ours, "pyqtgraph's downsampling", draw_theirs, rounds=60)
    ours.close()
    theirs.close()
