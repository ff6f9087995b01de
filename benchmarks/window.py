"""The scope on the emulated rig in real time, and frozen for 5 s. It needs an idle machine.

xvfb-run -s "-screen 0 1366x768x24" python benchmarks/window.py [SPEED]

With a SPEED other than 1, the rig waits for a busy machine; then read only the CPU times.
`speed/window.py` times every action, with the `User` from here.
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
from PyQt5.QtWidgets import QApplication

import rigctl
from rigctl.gui.app import application
from rigctl.gui.state.rig_state import SimulationOptions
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
        self.after_frame()

    def after_frame(self):
        pass


class User:
    def __init__(self, folder, speed):
        self.window = Timed(folder / "home", SimulationOptions(speed, seed=5))
        self.window.frames, self.app_state, self.costs = [], self.window.app_state, {}
        self.window.show()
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
        """Keeps the worst of each name: the wait until all is drawn, the longest that the window
        could not have answered Esc (by the clock, and by its thread's CPU), and its memory.
        """
        window, app_state, loop, quiet = self.window, self.app_state, QEventLoop(), []
        self._beats, first = [start := clocks()], window._frames // 3

        def look():
            """Panels notice a change at their next refresh, so it takes four quiet frames."""
            idle = (
                app_state.tasks.reader.idle
                and app_state.tasks.checker.idle
                and app_state.tasks.slow.idle
                and not app_state.tasks.rig.doing
            )
            drawing = any(
                view._due and view.visibleRegion()
                for view in (window.analyses["ephys"], window.analyses["imaging"])
            )
            done = idle and not drawing and window._frames // 3 > first and until()
            quiet[:] = [*quiet, clocks() - start] if done else []
            if len(quiet) > 3 or app_state.messages.problem or not window.isVisible():
                loop.quit()

        act()
        window.after_frame, patience = look, QTimer(timeout=loop.quit)
        patience.start(90_000)
        loop.exec()
        del window.after_frame
        assert not app_state.messages.problem, app_state.messages.problem
        assert quiet or not window.isVisible(), name
        waited_ms = (quiet[0] if quiet else clocks() - start)[0]
        held = np.diff([*self._beats, clocks()], axis=0).max(axis=0)
        cost = waited_ms / 1000, *held, psutil.Process().memory_info().rss / 1e6
        self.costs[name] = np.maximum(cost, self.costs.get(name, 0))

    def leave(self):
        self.do("close", self.window.quit, lambda: False)
        self._heart.stop()
        self.window.deleteLater()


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
    window, app_state = user.window, user.app_state
    user.do("camera on", window.rig.camera.click)
    user.wait(6)
    window.frames, start = [], time.perf_counter()
    user.wait(10)
    frames, rate = np.array(window.frames), len(window.frames) / (time.perf_counter() - start)
    (wall, cpu), slow = np.median(frames, axis=0), np.quantile(frames[:, 0], 0.99)
    print(f"{len(window.scope.rows.curves)} traces and {window.scope.camera.picture.image.shape}:")
    print(f"  a repaint takes {wall:.1f} ms in the median ({cpu:.1f} of CPU), 99% {slow:.1f} ms")
    print(f"  {rate:.1f} frames/s")

    user.do("record", window.scope.record.click, lambda: app_state.recording)
    user.wait(1)  # the camera rests as a recording begins
    user.do("camera on", window.rig.camera.click, lambda: app_state.rig.readings["camera.command"])
    before, start = app_state.run.elapsed_s, time.perf_counter()
    ctypes.PyDLL(None).sleep(5)  # it keeps the interpreter's lock, so every thread freezes
    passed = app_state.run.elapsed_s - before, time.perf_counter() - start
    user.do("record", window.scope.record.click, lambda: app_state.view.stored)
    session = rigctl.open_session(app_state.run.path)
    print(
        f"frozen for {passed[1]:.2f} s: {passed[0]:.2f} s recorded, {len(session.gaps)} gaps, "
        f"{np.isnan(session.signal('pid')).sum()} samples missing, {len(session.frames)} frames "
        f"for {len(session.exposure_times_s)} exposures, {session.finish_reason}"
    )
    app_state.view.stored = None


if __name__ == "__main__":
    app = application()
    with tempfile.TemporaryDirectory() as scratch:
        user = User(Path(scratch), float(sys.argv[1]) if sys.argv[1:] else 1.0)
        user.do(
            "connect", lambda: user.app_state.rig.connect_to(heavy_rig(Path(scratch) / "rig"), True)
        )
        scope(user)
        user.leave()
        print(f"the longest hold: {max(cost[1] for cost in user.costs.values()):.0f} ms")
