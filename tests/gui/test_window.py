import numpy as np
import pytest
from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QMessageBox

import rigctl
from rigctl.gui.window import Window


@pytest.fixture
def window(qtbot, tmp_path):
    made = Window()
    made.controls.folder.setText(str(tmp_path))
    with qtbot.waitActive(made):
        made.show()
    yield made
    made.quit()


def click(qtbot, button, then):
    qtbot.waitUntil(button.isEnabled, timeout=30_000)
    qtbot.mouseClick(button, Qt.LeftButton)
    qtbot.waitUntil(lambda: bool(then()), timeout=30_000)


def test_a_bad_protocol_then_a_good_one_stopped_with_escape(qtbot, window, bench, tmp_path):
    fly, controls = bench("fly"), window.controls
    click(qtbot, controls.connect_button, lambda: window.engine)
    assert window.banner.isVisible()

    (tmp_path / "bad.toml").write_text('protocol = "staircase"\nlevels_ppm = [900]')
    controls.choose(controls.protocol, tmp_path / "bad.toml")
    click(qtbot, controls.start_button, window.alarm.isVisible)
    assert "asks for 900 ppm" in window.alarm.text()

    controls.protocol.setCurrentText("white-noise.toml")
    click(qtbot, controls.start_button, lambda: window.run)
    qtbot.waitUntil(lambda: np.max(window.scope.curves["pid"].getData()[1]) > 1, timeout=10_000)
    qtbot.keyClicks(window.run_bar.note, "looks good\r")
    click(qtbot, window.run_bar.redo, lambda: window.run.trials)
    qtbot.waitUntil(fly.odor_is_on, timeout=10_000)
    qtbot.keyClick(window, Qt.Key_Escape)
    qtbot.waitUntil(lambda: window.run_bar.progress.format().startswith("Aborted"), timeout=10_000)
    assert fly.safe_since()
    assert not window.alarm.isVisible()
    session = rigctl.open_session(window.run.path)
    assert [trial.status for trial in session.trials] == ["redone", "aborted"]
    assert (session.finish_reason, session.notes[0].text) == ("aborted", "looks good")


def test_closing_mid_run_asks_and_then_leaves_the_rig_safe(qtbot, window, bench, monkeypatch):
    mouse, answers = bench("mouse"), [QMessageBox.Yes, QMessageBox.No]
    monkeypatch.setattr(QMessageBox, "question", lambda *_: answers.pop())
    window.controls.rig.setCurrentText("Simulated mouse rig")
    click(qtbot, window.controls.connect_button, lambda: window.engine)
    click(qtbot, window.controls.start_button, mouse.odor_is_on)
    assert window.scope.image.image.shape == (256, 256)
    assert not window.close()
    assert window.close()
    assert mouse.safe_since()
    assert len(rigctl.open_session(window.run.path).frames) > 50
