"""Every action of the window, at a usual size and at ten times that on each axis at once.

xvfb-run -s "-screen 0 1366x768x24" python benchmarks/peers.py window      (3 GB of disk)

Also the first window, and the scope's repaint beside pyqtgraph's own peak downsampling.
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyqtgraph as pg
import tomlkit
from PyQt5.QtWidgets import QFileDialog, QSplitter

import rigctl
from long_sessions import fly_session, late_results, mouse_session
from rigctl.engine.rings import Ring
from rigctl.gui.app import application
from rigctl.gui.panels.scope import Camera
from rigctl.gui.state import reading
from rigctl.gui.widgets.traces import Envelope, Rows
from rigctl.model.streams import Channel, Stream, sampled
from window import User

from . import RNG, race

FIRST_WINDOW = """import os, pathlib, sys
from rigctl.gui.app import Window, application
app = application()
(window := Window(pathlib.Path(sys.argv[1]))).show()
app.processEvents()
os._exit(0)"""


def prepare(user, folder, keys, what):
    """Connects to the rig in a folder, and gets a protocol ready."""
    window, app_state, panel = user.window, user.app_state, user.window.protocol
    (path := folder / "mine.toml").write_text(tomlkit.dumps(keys))

    def type_in():
        panel.form.locate("interval_s")[0].put(1)
        panel.form.context.changed()

    user.do("connect", lambda: app_state.rig.connect_to(folder / "rig.toml", True))
    for title in (*window.docks, "Protocol", "Preview"):
        user.do("show a panel", partial(window.bring, title))
    user.do(f"{what}: load and check", partial(panel.load, path), lambda: app_state.plan)
    user.do(f"{what}: type and check", type_in, lambda: app_state.plan)
    user.do(f"{what}: save", panel.save.click, lambda: app_state.plan and not app_state.unsaved)
    late = app_state.plan.n_trials - 2
    user.do(f"{what}: preview a late trial", partial(window.preview.trial.setValue, late))


def at_the_rig(user, folder, k):
    """A panel of 30 k rows. Then 2 k vials, 4 or 16 inputs at 20 kHz, and 75 k trials of noise."""
    window, app_state, bar, do = user.window, user.app_state, user.window.bar, user.do
    rigctl.init("mouse", folder / "mouse")
    rows = [{"odor": "hexanal", "dilution": 0.02 + n / 5000} for n in range(30 * k)]
    prepare(
        user, folder / "mouse", {"protocol": "odor-panel", "stimuli": rows, "repeats": 3}, "panel"
    )
    do("disconnect", bar.link.click)

    rigctl.init("fly", folder)
    rig = tomlkit.parse((folder / "rig.toml").read_text())
    for n in range(2, 2 * k):
        rig["vials"][f"odor {n}"] = {"valve": {"line": f"port0/line{n}"}, "headspace_ppm": 200}
    for n in range(4, min(4 * k, 16)):
        rig["sensors"][f"extra{n}"] = {"driver": "voltage", "channel": f"ai{n}"}
    (folder / "rig.toml").write_text(rig.as_string())
    noise = {"protocol": "white-noise", "odor": "acetone", "mean_ppm": 66, "contrast": 0.38}
    prepare(user, folder, noise | {"fresh_trials": 60 * k, "frozen_trials": 15 * k}, "noise")
    window.bring("Rig")
    window.bring("Scope")
    do("test puff", window.rig.puff.click)
    do("set a flow", window.rig.set.click)
    do("start", bar.start.click, lambda: app_state.recording)
    do(
        "run a first trial",
        partial(window.bring, "Fly"),
        lambda: app_state.run.trials or app_state.messages.alarms,
    )
    assert not app_state.messages.alarms, app_state.messages.alarms
    do(
        "scope: show 30 s",
        lambda: (window.bring("Scope"), window.scope.span.setCurrentText("30 s")),
    )
    for button in (bar.skip, bar.redo, bar.pause):
        do("skip, redo, pause", button.click)
    window.run.note.setText("a note")
    do("take a note", window.run.note.returnPressed.emit)
    do(
        "30 or 300 alarms",
        lambda: app_state.rig.engine.alarms.extend(f"Trial {n} is bad." for n in range(30 * k)),
    )
    bar.acknowledge.click()
    do("stop, until reviewed", bar.stop.click, lambda: app_state.view.stored)
    do("resume", lambda: app_state.resume(app_state.run.path), lambda: app_state.recording)
    do("stop, until reviewed", bar.stop.click, lambda: len(app_state.view.stored.starts_s) > 2)
    do("save the last 30 s", window.scope.save.click)
    do("show a panel", partial(window.bring, "Commission"))
    do(
        "commission the wiring",
        lambda: (window.commission.one.click(), window.commission.go.click()),
    )
    do("disconnect", bar.link.click)
    app_state.view.live = app_state.run = None


def review(user, path, view):
    window, app_state, panel = user.window, user.app_state, user.window.review

    def do(name, *args):
        user.do(f"{view.lower()}: {name}", *args)

    window.bring(view)
    do(
        "open a session",
        partial(app_state.view.open, path),
        lambda: app_state.view.stored and app_state.view.stored.path == path,
    )
    stored = app_state.view.stored
    n = len(stored.trials)
    for title in (view, "Trial"):
        do(f"show {title}", partial(window.bring, title))
        for trial in (n // 2 + 1, n - 1, 0):
            do(f"next trial in {title}", partial(panel.trials.selectRow, trial))
    (fly_edits if view == "Fly" else mouse_edits)(window, do)

    # The analysis cannot be hurried through a long run, so a process sends its late results.
    def arrive(n, results):
        app_state.view.live = replace(
            stored, origin="Live", results=results, trials=stored.trials[:n]
        )
        app_state.view.reviewing, app_state.view.trial = False, None

    window.bring(view)
    window.bring("Run")
    for late in (n - 2, n - 1, n):
        ask = partial(app_state.tasks.checker.do, late_results, path, then=partial(arrive, late))
        do("live results, late in a run", ask)
    app_state.view.live = None
    window.bring("Review")
    window.bring("Scope")
    do(
        "start a replay",
        panel.replay.click,
        lambda: app_state.view.replay.run and app_state.view.replay.elapsed_s,
    )
    do("watch its first 1.5 s", lambda: None, lambda: app_state.view.replay.elapsed_s > 1.5)
    do("end it", panel.replay.click, lambda: not app_state.view.replay)
    panel.reason.setText("it moved")
    panel.trials.selectRow(n - 1)
    user.wait(0.2)
    do("exclude a trial", panel.exclude.click)
    do("report", partial(panel.make, "Report", reading.report, path.with_name("report")))
    do("export", partial(panel.make, "Export", reading.export, path.with_suffix(".nwb"), "nwb"))


def fly_edits(window, do):
    editor = window.spikes
    window.review.trials.selectRow(len(window.app_state.view.stored.trials) - 1)
    do("show Spikes", partial(window.bring, "Spikes"))
    do("choose spikes", partial(editor.choose, np.array([[0, -1e9], [1e9, 1e9]])))
    do("zoom them", partial(editor.trace.view.scaleBy, (0.5, 1)))
    do("choose spikes", partial(editor.choose, np.array([[1, -1e9], [2, 1e9]])))
    do("relabel them", editor.delete.click)


def mouse_edits(window, do):
    editor = window.rois
    do("next frame", partial(window.trial.slider.setValue, 9))
    do("show ROIs", partial(window.bring, "ROIs"))
    for background in (1, 2):
        do("another background", partial(editor.background.setCurrentIndex, background))
    y, x = np.argwhere(editor.labels == 7)[0] + 0.5
    square = np.array([[99, 99], [150, 99], [150, 150], [99, 150]])
    for tool, path in (
        ("Move", np.array([[x, y], [x + 3, y]])),
        ("Erase", square),
        ("Add", square),
    ):
        editor.tool.setCurrentText(tool)
        do("move, erase, add an ROI", partial(editor.drag, path))
    for n in range(5):
        do("move, erase, add an ROI", partial(editor.click, 40 * n, 0))
    do("zoom them", partial(editor.chart.view.scaleBy, (0.15, 0.15)))
    np.save(
        saved := window.app_state.view.stored.path.with_name("moved.npy"), np.roll(editor.labels, 2)
    )
    do("import ROIs", partial(editor.load, saved))
    for button in (editor.clear, editor.undo):
        do("clear, undo", button.click)
    do("find ROIs", editor.find_more.click)
    do("apply them", editor.apply.click)


def actions(folder, k):
    user = User(folder, speed=4)
    at_the_rig(user, folder / "rig", k)
    user.do("open a file dialog", user.window.review.open.click)
    user.window.findChild(QFileDialog).reject()
    for view, make in (("Fly", fly_session), ("Mouse", mouse_session)):
        # In a process, so that the memory is the window's own.
        user.do("", partial(user.app_state.tasks.checker.do, make, folder / view, k))
        del user.costs[""]
        review(user, folder / view / "s.zarr", view)
    user.leave()
    return user.costs


def main():
    if os.name == "posix" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])  # for `long_sessions`
    app, costs = application(), []
    repaint(app)
    for k in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["RIGCTL_CACHE"], start = scratch, time.perf_counter()
            subprocess.run([sys.executable, "-c", FIRST_WINDOW, scratch], check=True)
            print(f"the first window: {time.perf_counter() - start:.2f} s", flush=True)
            costs.append(actions(Path(scratch), k))
    print(f"{'usual, and large':34}{'wait (s)':>14}{'held (ms)':>14}{'of it CPU':>14}{'MB':>14}")
    for name, usual in costs[0].items():
        pairs = zip(usual, costs[1][name], (2, 0, 0, 0), strict=True)
        print(f"{name:34}" + "".join(f"{a:8.{n}f}{b:6.{n}f}" for a, b, n in pairs))


def repaint(app):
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

    def often(draw):
        return lambda: [draw() for _ in range(30)]

    name = "30 repaints of six traces of 200,000 samples, and 512 x 512"
    race(name, often(draw_ours), "pyqtgraph's downsampling", often(draw_theirs))
    ours.close()
    theirs.close()
