import shutil

import numpy as np
import pytest

import rigctl
from rigctl.gui.state import reading, spike_reading


def test_the_parts_of_a_long_trial_make_up_all_of_it(fly_session, monkeypatch):
    for module in (reading, spike_reading):
        monkeypatch.setattr(module, "_PAGE_S", 3)
    path, trial = fly_session.path, 2
    n, spikes_s = (
        reading.stretch(path, trial, 0).n_pages,
        fly_session.spike_times("electrode", trial),
    )
    assert n > 2
    parts = [reading.stretch(path, trial, page) for page in range(n)]
    assert np.allclose(np.concatenate([part.spikes["electrode"] for part in parts]), spikes_s)
    pid = fly_session.signal("pid", trial)
    for part in parts:
        _, times_s, values = part.signals[0]
        own = pid[slice(*np.round(times_s[[0, -1]] * fly_session.rate_hz("pid")).astype(int))]
        assert values.mean() == pytest.approx(own.mean(), abs=0.01 * pid.max())

    second = spike_reading.stored(path, trial, 1, "")
    found, expected_s = second.spikes, spikes_s[(spikes_s >= 3) & (spikes_s < 6)]
    assert np.allclose(found.times_s[found.labels == "A"], expected_s)
    assert np.isin(
        (found.times_s + second.offset_s).round(6), fly_session.spike_times("electrode").round(6)
    ).sum() == len(expected_s)
    assert np.median(np.abs(found.peaks)) > 3 * np.median(np.abs(found.trace[1]))


def test_frames_and_responses_are_read_only_as_they_are_wanted(mouse_session):
    shown, arrays = reading.overview(mouse_session.path), mouse_session.derived.results().arrays
    for name in reading.BY_CONDITION:
        assert name not in shown.results.arrays
        assert np.array_equal(reading.of_condition(shown.unread, 1)[name], arrays[name][1])
        assert np.array_equal(reading.of_condition(shown.unread, None)[name], arrays[name].max(0))
    stretch, trial = reading.stretch(shown.path, 3, 0), mouse_session.trials[3]
    times_s = mouse_session.frame_times_s - trial.start_s
    inside = (times_s >= 0) & (times_s < trial.stop_s - trial.start_s)
    assert stretch.frames.tolist() == np.flatnonzero(inside).tolist() != []
    assert np.allclose(stretch.inhalations_s, mouse_session.inhalation_times(3))


def test_a_session_is_parsed_once_until_it_is_edited(tmp_path):
    (spikes := tmp_path / "spikes.csv").write_text("time_s\n0.1\n0.5\n0.9\n")
    path = rigctl.import_files(tmp_path / "s.zarr", spikes=spikes).path
    assert reading.opened(path) is reading.opened(path)
    rigctl.exclude(path, 0, "It moved.")
    assert reading.overview(path).trials[0].status == "excluded"
    shutil.rmtree(path)
    rigctl.import_files(path, spikes=spikes, condition="another")
    assert reading.overview(path).trials[0].condition == "another"
