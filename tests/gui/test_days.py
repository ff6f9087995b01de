"""Whole days at the rig, by clicks and keys."""

import numpy as np
import pytest
import tomlkit
from PyQt5.QtCore import Qt

import rigctl

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]
SHORT = {"noise_s": 4, "plateau_s": 0.3, "interval_s": 1}


def drawn(*charts):
    return all(chart.items and not chart.canvas.hint for chart in charts)


def stored(user):
    """The last run, once the window has opened it for review."""
    app_state = user.app_state
    user.sees(
        lambda: (
            app_state.run.done
            and app_state.view.stored
            and app_state.view.stored.path == app_state.run.path
        )
    )
    user.sees(lambda: not app_state.tasks.reader.doing)
    return rigctl.open_session(app_state.run.path)


def edited(user, button):
    before = user.app_state.view.stored
    user.click(button, lambda: user.app_state.view.stored is not before)
    return rigctl.open_session(before.path)


def test_a_fly_day(sit_down):
    user = sit_down(speed=8)
    window, app_state, bar, scope = user.window, user.app_state, user.bar, user.window.scope
    user.connect("fly", "white-noise.toml", fresh_trials=3, frozen_trials=3, **SHORT)
    user.click(window.protocol.save, lambda: not app_state.unsaved)
    assert rigctl.load_protocol(app_state.draft.path).noise_s == 4
    user.fill(window.subject.form, id="fly 7", **{"vials.acetone": "1:100, lot 22"})

    # Find a cell: puff, look at the spikes, set the threshold, and keep what was seen.
    user.show("Rig", "Scope")
    user.press(Qt.Key_F9, window.rig.puff)
    user.sees(lambda: np.ptp(scope.rows.curves["pid"].getData()[1]) > 0.5)
    spikes = scope.spikes
    user.sees(lambda: app_state.ready and spikes.found and len(spikes.found.times_s) > 10)
    user.click(scope.hold, lambda: app_state.tasks.reader.idle)
    level = spikes.lines[0].value()
    user.drag(spikes.trace, *((-0.25, share * level) for share in (1, 1.5, 1.3)))
    user.click(scope.hold)
    dragged = app_state.analysis.spikes.threshold_sd
    assert dragged == pytest.approx(6.5, abs=0.5)
    user.press(Qt.Key_F4, scope.save)
    user.sees(lambda: app_state.view.stored)
    recent = rigctl.open_session(app_state.view.stored.path)
    assert recent.signal("vials.acetone.command").sum() == pytest.approx(500, abs=150)
    assert len(recent.spike_times("electrode")) > 10

    user.show("Preview")
    user.sees(lambda: app_state.plan and drawn(window.preview.waveform, window.preview.order))
    previewed = app_state.plan.order
    user.press(Qt.Key_F5, bar.start)
    user.show("Fly")
    user.sees(lambda: app_state.run and len(app_state.run.trials) > 1)
    user.click(bar.pause, lambda: "PAUSED" in bar.progress.format())
    fly = window.analyses["ephys"]
    user.sees(lambda: drawn(fly.odor, fly.raster, fly.psth, fly.kernels, fly.curve, fly.surface))
    user.sees(lambda: drawn(fly.prediction, fly.convergence))
    user.sees(lambda: len(fly.odor.items) == 2)  # asked, and delivered
    user.click(bar.stop)
    assert stored(user).finish_reason == "aborted"
    user.click(window.run.resume, lambda: app_state.recording)
    user.sees(
        lambda: app_state.view.stored.duration_s > app_state.run.elapsed_s and app_state.run.done
    )
    session = stored(user)
    assert (session.finish_reason, len(session.segments)) == ("completed", 2)
    assert tuple(t.condition for t in session.trials if t.status == "completed") == previewed
    assert (session.subject.id, session.subject.vials) == ("fly 7", {"acetone": "1:100, lot 22"})
    assert session.settings.spikes.threshold_sd == dragged

    review, editor = window.review, window.spikes
    user.show("Review", "Spikes")
    user.choose_trial(review.trials, 1)
    user.sees(lambda: editor.found and editor.found.caption.startswith("Trial 1"))
    reach = 1.02 * editor.found.spikes.peaks[np.argmax(np.abs(editor.found.spikes.peaks))]
    user.drag(editor.trace, (2, 0), (2.5, reach / 2), (3, reach))
    moved = np.sum(editor.found.spikes.labels[editor.chosen] == "A")
    corrected = edited(user, editor.make["B"])
    assert moved > 10
    assert len(corrected.spike_times("electrode")) == len(session.spike_times("electrode")) - moved

    user.choose_trial(review.trials, 0)
    user.click(review.exclude, lambda: "Say why" in bar.problem.text())
    user.type(review.reason, "The fly moved.")
    fitted_s = edited(user, review.exclude).results["lnp"]["electrode"]["fit_s"]
    assert fitted_s < session.results["lnp"]["electrode"]["fit_s"]
    user.sees(lambda: review.trials.rows[0][0][3] == "excluded: The fly moved.")

    user.pick(review.report, user.folder / "dropped")
    user.click(review.cancel, lambda: app_state.tasks.slow.idle)
    user.pick(review.report, user.folder / "report")
    user.sees(review.show_made.isEnabled)
    assert "The fly moved." in (user.folder / "report/report.html").read_text(encoding="utf-8")
    assert not list(user.folder.glob("dropped*"))

    user.leave()
    tomorrow = sit_down()
    tomorrow.click(tomorrow.window.start.practice["fly"], lambda: tomorrow.app_state.draft)
    assert (tomorrow.app_state.subject, tomorrow.app_state.folder) == (
        app_state.subject,
        user.folder,
    )
    assert tomorrow.app_state.draft.path.name == "white-noise.toml"


def test_a_mouse_day(sit_down, tmp_path):
    rigctl.init("mouse", tmp_path / "our rig")
    rig = tomlkit.parse((path := tmp_path / "our rig/rig.toml").read_text())
    rig["camera"]["shape_px"], rig["simulation"] = [96, 96], {"glomeruli": 36}
    path.write_text(rig.as_string())
    user = sit_down(speed=8)
    window, app_state, bar, mouse = (
        user.window,
        user.app_state,
        user.bar,
        user.window.analyses["imaging"],
    )
    user.pick(window.start.browse, path)
    user.click(window.start.simulate, lambda: window.protocol.files.count())
    user.choose_protocol("odor-panel.toml", odors="hexanal\nbenzaldehyde", repeats=3, interval_s=1)
    user.show("Rig", "Scope")
    user.click(window.rig.camera, lambda: window.scope.camera.picture.image is not None)
    user.sees(window.scope.sniff.line.isVisible)
    assert [state for (_, state), _ in window.rig.devices.rows if state[:2] != "OK"] == []

    user.show("Mouse")
    user.click(bar.start, lambda: app_state.run and app_state.run.condition)
    user.click(bar.skip)
    user.sees(lambda: drawn(mouse.response, mouse.latency, mouse.traces, mouse.ranks))
    assert mouse.camera.picture.image.shape == (96, 96)
    session = stored(user)
    assert session.path.parent == path.parent
    assert [trial.status for trial in session.trials].count("skipped") == 1
    user.sees(lambda: drawn(mouse.decoded) and "was decoded as" in mouse.headline.text())
    mouse.condition.setCurrentText("hexanal")
    primacy_set = ", ".join(map(str, session.results["glomeruli"]["hexanal"]["primacy_set"]))
    user.sees(lambda: primacy_set in mouse.headline.text())

    review, editor = window.review, window.rois
    user.show("Review", "Trial")
    user.choose_trial(review.trials, 2)
    user.sees(lambda: "Trial 2" in window.trial.caption.text() and drawn(window.trial.frame))
    user.show("ROIs")
    user.pick(editor.export, tmp_path / "rois.tif")
    user.click(editor.clear)
    user.click(editor.find_more, lambda: editor.labels.any())
    user.pick(editor.import_, tmp_path / "rois.tif")
    user.sees(lambda: np.array_equal(editor.labels, session.rois))
    editor.tool.setCurrentText("Erase")
    user.drag(editor.chart, (2, 2), (40, 2), (40, 40), (2, 40))
    editor.tool.setCurrentText("Add")
    user.drag(editor.chart, (20, 20))
    changed = edited(user, editor.apply)
    assert set(np.unique(changed.rois[5:38, 5:38])) == {0, changed.rois[20, 20]}
    assert changed.rois[20, 20] > session.rois.max()
    n_rois = len(np.unique(changed.rois)) - 1
    assert len(changed.results["glomeruli"]["hexanal"]["latency_s"]) == n_rois

    review.speed.setCurrentText("0.25 x")
    user.click(
        review.replay,
        lambda: (
            app_state.view.replay
            and app_state.view.replay.run
            and app_state.view.replay.run.elapsed_s
        ),
    )
    assert "REPLAY" in bar.banner.text()
    assert not bar.start.isEnabled()
    review.speed.setCurrentText("Fastest")
    user.sees(lambda: not app_state.view.replay)

    review.format.setCurrentText("CSV")
    user.pick(review.export, tmp_path / "tables")
    user.sees(lambda: review.made == tmp_path / "tables")
    assert "hexanal" in (tmp_path / "tables/trials.csv").read_text(encoding="utf-8")
    user.pick(review.report, tmp_path / "report")
    user.sees(lambda: review.made == tmp_path / "report/report.html")
    assert not app_state.messages.problem


def test_a_fault_raises_an_alarm_and_the_run_resumes_after_reconnecting(sit_down, bench):
    fly, user = bench("fly"), sit_down(speed=8, faults=["daq-overflow@25"])
    window, app_state, bar = user.window, user.app_state, user.bar
    user.connect("fly", "white-noise.toml", fresh_trials=2, frozen_trials=1, **SHORT)
    user.click(bar.start, bar.alarm.isVisible)
    assert stored(user).finish_reason == "fault"
    assert len(app_state.messages.alarms) == 1
    assert fly.safe_since()
    assert not bar.start.isEnabled()
    user.click(bar.stop)
    user.show("Rig")
    user.sees(lambda: window.rig.devices.rows[0][0][1].startswith("FAULT"))
    user.click(bar.acknowledge, lambda: not bar.alarm.isVisible())

    user.click(bar.link, lambda: app_state.ready)
    user.show("Run")
    user.click(window.run.resume, lambda: app_state.recording)
    user.sees(lambda: not app_state.view.stored.resumable)
    assert stored(user).trials_completed == 3

    # Commissioning waits for the user's hands, and a stop drops the procedures still to come.
    panel = window.commission
    user.show("Commission")
    user.click(panel.all, lambda: "Take the animal off" in panel.instructions.text())
    assert app_state.ready
    user.click(panel.go, lambda: panel.table.rows[0][0][1].startswith("passed"))
    user.click(panel.go, lambda: "flow-steps" in bar.progress.format())
    user.click(bar.stop, lambda: app_state.ready)
    user.lets_pass(1)
    assert fly.safe_since()
    assert [r.procedure for r in rigctl.load_rig(app_state.rig.path).commissioning] == ["wiring"]
    user.sees(panel.show_report.isEnabled)
    assert "wiring" in panel.report.read_text(encoding="utf-8").lower()
