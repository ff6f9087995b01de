import time

import numpy as np
import psutil
from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QApplication, QFileDialog, QLabel, QWidget

import rigctl


def test_qt_keeps_its_arguments(qapp):
    """Where PyQt does not, a real window crashes at random as it opens."""
    assert len(qapp.arguments()) == 1


def test_a_bad_protocol_then_a_good_one_and_every_way_to_stop(sit_down, bench):
    fly, user = bench("fly"), sit_down(speed=2)
    window, app_state, bar = user.window, user.app_state, user.bar
    user.connect("fly", "staircase.toml", levels_ppm="40, 900", repeats=0)
    assert "SIMULATED" in bar.banner.text()
    error = window.protocol.form.locate("repeats")[1]
    user.sees(lambda: "greater than or equal to 1" in error.text())
    user.fill(window.protocol.form, repeats=2)
    user.click(bar.start, lambda: "asks for 900 ppm" in bar.problem.text())
    assert not list(user.folder.glob("*.zarr"))

    # Once saved, the form and its file agree, though the file was edited meanwhile.
    path = app_state.draft.path
    path.write_text(path.read_text(encoding="utf-8") + "\n[analysis.spikes]\nthreshold_sd = 7\n")
    user.click(window.protocol.save, lambda: app_state.analysis.spikes.threshold_sd == 7)
    assert window.protocol.form.value()["levels_ppm"] == [40, 900]
    assert not app_state.unsaved

    # Esc reaches the rig through an open dialog, and the puff's later steps are dropped.
    user.show("Rig")
    window.rig.seconds.setValue(50)
    user.press(Qt.Key_F9, window.rig.puff)
    user.sees(lambda: fly.odor_is_on() and "acetone" in bar.odor.text())
    user.show("Review")
    user.click(window.review.open)
    user.qtbot.keyClick(user.dialog(QFileDialog), Qt.Key_Escape)
    user.sees(lambda: fly.safe_since() and app_state.ready)

    # A click on STOP does, though an open list would swallow it.
    user.show("Rig")
    user.lets_pass(app_state.rig.engine.rig.vial_gap_s)
    user.click(window.rig.open, fly.odor_is_on)
    window.rig.vial.showPopup()
    popup = QApplication.activePopupWidget()
    over_stop = popup.mapFromGlobal(bar.stop.mapToGlobal(bar.stop.rect().center()))
    user.qtbot.mousePress(popup, Qt.LeftButton, pos=over_stop)
    user.sees(fly.safe_since)
    window.rig.vial.hidePopup()

    # A stop while the protocol is still being checked leaves no run going.
    user.fill(window.protocol.form, levels_ppm="40 80")
    user.sees(lambda: app_state.plan)
    user.click(bar.start)
    user.click(bar.stop, lambda: app_state.ready)
    assert fly.safe_since()

    user.click(bar.start, lambda: app_state.recording and app_state.run.condition == "staircase")
    user.type(window.run.note, "looks <b>good</b>\n")
    user.click(bar.redo, lambda: app_state.run.trials)
    before_s = app_state.run.elapsed_s
    time.sleep(1)  # the window freezes
    assert app_state.run.elapsed_s > before_s
    user.sees(fly.odor_is_on)
    assert not window.close()
    user.answer("Cancel")
    assert app_state.recording
    window.close()
    user.answer("Stop and close")
    user.sees(lambda: not window.isVisible())
    assert fly.safe_since()
    session = rigctl.open_session(app_state.run.path)
    assert (session.trials[0].status, session.finish_reason) == ("redone", "aborted")
    assert session.about["protocol"]["levels_ppm"] == [40, 80]
    assert session.notes[0].text == "looks <b>good</b>"
    assert not session.gaps
    assert np.isfinite(session.signal("electrode")).all()
    assert not app_state.messages.alarms


def test_it_fits_a_small_screen_keeps_text_plain_and_remembers_its_layout(sit_down):
    user = sit_down()
    window = user.window
    user.show("Mouse", "Review")
    user.app_state.messages.alarm("<img src=x> " + "A long alarm. " * 200)
    user.sees(user.bar.alarm.isVisible)
    assert window.minimumSizeHint().width() <= 1280
    assert window.minimumSizeHint().height() <= 650
    labels = [label for label in window.findChildren(QLabel) if label.textFormat() != Qt.PlainText]
    assert not [label.text() for label in labels if label.text()]
    assert not [w for w in window.findChildren(QWidget) if "<img" in w.toolTip()]
    user.press(Qt.Key_F12, user.bar.acknowledge)
    assert not user.app_state.messages.alarms

    user.pick(window.review.open, user.folder / "missing")  # a modal warning would hang here
    assert "missing" in user.app_state.messages.problem
    assert not QApplication.activeModalWidget()

    window.docks["Fly"].setFloating(True)
    window.docks["ROIs"].close()
    user.qtbot.wait(50)
    width = window.docks["Rig"].width()
    user.leave()
    again = sit_down()
    again.show("Scope")
    again.qtbot.wait(50)
    assert abs(again.window.docks["Rig"].width() - width) < 10
    assert again.window.docks["Fly"].isFloating()
    assert again.window.docks["ROIs"].isHidden()
    again.window.reset_layout()
    assert not again.window.docks["Fly"].isFloating()


def test_it_says_valves_shut_only_once_the_devices_have_confirmed(sit_down):
    user = sit_down()
    user.connect("mouse", "odor-panel.toml")
    children = psutil.Process().children(recursive=True)
    acquisition = [p for p in children if p.cmdline()[-1:] == ["rigctl.engine.acquisition"]][-1]
    acquisition.suspend()
    try:
        user.click(user.bar.stop)
        user.qtbot.wait(500)
        assert user.app_state.messages.news.startswith("Stopping")
    finally:
        acquisition.resume()
    user.sees(lambda: "valves shut" in user.app_state.messages.news)
