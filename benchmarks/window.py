"""How quick the window is, on the emulated rig in real time. It needs a screen and an idle machine.

xvfb-run -s "-screen 0 1366x768x24" python benchmarks/window.py [SPEED]

With a SPEED other than 1, the rig waits for a busy machine; then read only the CPU times.
"""

import ctypes
import gc
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import tomlkit
from PyQt5.QtCore import QEventLoop, Qt, QTimer
from PyQt5.QtWidgets import QApplication, QFileDialog

import rigctl
from rigctl.gui import reading
from rigctl.gui.app import application
from rigctl.gui.desk import Rehearsal
from rigctl.gui.window import Window


def clocks():
    return np.array([time.perf_counter(), time.thread_time()]) * 1000


class Timed(Window):
    """Paints each frame at once, so that all of its work is counted."""

    def _tick(self):
        start = clocks()
        super()._tick()
        for _ in range(3):  # the scene asks its view, and the view asks the window
            QApplication.sendPostedEvents()
        self.frames.append(clocks() - start)


class User:
    def __init__(self, folder, speed):
        self.window = Timed(folder / "home", Rehearsal(speed, seed=5))
        self.window.frames, self.desk, self.blocks = [], self.window.desk, {}
        self.window.show()
        QApplication.processEvents()
        age_s = time.time() - psutil.Process().create_time()
        print(f"the first window after {age_s:.1f} s ({time.process_time():.1f} of CPU)")
        gc.freeze()
        self._beats, self._heart = [], QTimer()
        self._heart.setTimerType(Qt.PreciseTimer)
        self._heart.timeout.connect(lambda: self._beats.append(clocks()))
        self._heart.start(4)
        self.wait(1)

    def wait(self, seconds):
        loop = QEventLoop()
        QTimer.singleShot(round(1000 * seconds), loop.quit)
        loop.exec()

    def do(self, name, act, until=lambda: True):
        """Notes the longest that the window could not have answered Esc."""
        self._beats, deadline, desk = [clocks()], time.monotonic() + 300, self.desk
        act()
        self.wait(0.5)
        while not until() or desk.rig.doing or desk.slow.doing or not desk.checker.idle:
            assert time.monotonic() < deadline, name
            assert not desk.problem, desk.problem
            self.wait(0.1)
        self.wait(0.5)
        worst = np.diff(self._beats, axis=0).max(axis=0)
        self.blocks[name] = np.maximum(worst, self.blocks.get(name, 0))

    def connect(self, rig, protocol, **changes):
        window, desk = self.window, self.desk
        self.do("connect", lambda: desk.connect_rig(rig, True))
        window.subject.record_to(rig.parent)
        self.do("load a protocol", lambda: window.protocol.load(rig.with_name(protocol)))
        for key, value in changes.items():
            window.protocol.form.locate(key)[0].put(value)
        self.do("type in the form", window.protocol.form.context.changed, lambda: desk.plan)
        self.do("save the protocol", window.protocol.save.click)

    def tour(self, titles):
        for title in titles:
            self.do(f"show {title}", lambda title=title: self.window.bring(title))

    def day(self, view):
        window, desk, review = self.window, self.desk, self.window.review
        self.tour(window.docks)
        self.tour(["Scope"])
        self.do("test puff", window.rig.puff.click)
        self.do("show 30 s", lambda: window.scope.span.setCurrentText("30 s"))
        self.do("save the last 30 s", window.scope.save.click, lambda: desk.stored)
        self.do("start", window.bar.start.click, lambda: desk.recording)
        self.do(f"watch {view}", lambda: window.bring(view), lambda: len(desk.run.trials) > 3)
        self.do("pause", window.bar.pause.click)
        self.do("stop", window.bar.stop.click, lambda: desk.stored.path == desk.run.path)
        self.do(
            "resume", lambda: desk.resume(desk.run.path), lambda: desk.stored.resumable is False
        )
        self.tour(window.docks)
        self.tour(["Review", "Trial"])
        self.do("choose a trial", lambda: review.trials.selectRow(1))
        review.reason.setText("it moved")
        self.do("exclude", review.exclude.click)
        self.do("open a file dialog", review.open.click)
        window.findChild(QFileDialog).reject()
        out = desk.run.path.with_suffix("")
        self.do("report", lambda: review.make("Report", reading.report, out))
        self.do("export", lambda: review.make("Export", reading.export, Path(f"{out}.nwb"), "nwb"))
        self.tour([view])
        self.do("replay", review.replay.click, lambda: desk.live.trials)
        self.do("end the replay", review.replay.click, lambda: not desk.replay)
        self.do("disconnect", window.bar.link.click)
        desk.stored = None


def heavy_rig(folder):
    """Six signals at 20 kHz, two flows, and 512 x 512 frames."""
    rigctl.init("mouse", folder)
    rig = tomlkit.parse((folder / "rig.toml").read_text())
    rig["daq"]["rate_hz"] = 20000
    rig["camera"].update(shape_px=[512, 512], rate_hz=50)
    for k in (4, 5, 6):
        rig["sensors"][f"extra{k}"] = {"driver": "voltage", "channel": f"ai{k}"}
    (folder / "rig.toml").write_text(rig.as_string())
    return folder / "rig.toml"


def scope(user):
    window, desk = user.window, user.desk
    user.do("camera on", window.rig.camera.click)
    user.wait(6)
    window.frames, start = [], time.perf_counter()
    user.wait(10)
    frames, rate = np.array(window.frames), len(window.frames) / (time.perf_counter() - start)
    (wall, cpu), slow = np.median(frames, axis=0), np.quantile(frames[:, 0], 0.99)
    print(f"{len(window.scope.rows.curves)} traces and {window.scope.camera.picture.image.shape}:")
    print(f"  a repaint takes {wall:.1f} ms in the median ({cpu:.1f} of CPU), 99% {slow:.1f} ms")
    print(f"  {rate:.1f} frames/s")

    user.do("record", window.scope.record.click, lambda: desk.recording)
    user.do("camera on", window.rig.camera.click)
    before, start = desk.run.elapsed_s, time.perf_counter()
    ctypes.PyDLL(None).sleep(5)  # it keeps the interpreter's lock, so every thread freezes
    passed = desk.run.elapsed_s - before, time.perf_counter() - start
    user.do("record", window.scope.record.click, lambda: desk.stored)
    session = rigctl.open_session(desk.run.path)
    print(
        f"frozen for {passed[1]:.2f} s: {passed[0]:.2f} s recorded, {len(session.gaps)} gaps, "
        f"{np.isnan(session.signal('pid')).sum()} samples missing, {len(session.frames)} frames "
        f"for {len(session.exposure_times_s)} exposures, {session.finish_reason}"
    )
    desk.stored = None


def main(speed):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        user = User(folder, speed)
        changes = {"odors": ["hexanal", "benzaldehyde"], "repeats": 3, "interval_s": 1}
        user.connect(heavy_rig(folder / "mouse"), "odor-panel.toml", **changes)
        scope(user)
        user.day("Mouse")
        rigctl.init("fly", folder / "fly")
        changes = {"fresh_trials": 3, "frozen_trials": 3, "interval_s": 1}
        user.connect(folder / "fly" / "rig.toml", "white-noise.toml", **changes)
        user.day("Fly")
        print("the longest that each action held up the window, in ms: wall (CPU)")
        for name, (wall, cpu) in sorted(user.blocks.items(), key=lambda item: -item[1][0]):
            print(f"  {name:22}{wall:5.0f} ({cpu:.0f})")
        user.window.quit()
        while user.window.isVisible():
            user.wait(0.1)


if __name__ == "__main__":
    app = application()
    main(float(sys.argv[1]) if sys.argv[1:] else 1.0)
