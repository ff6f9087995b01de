import numpy as np
import pytest
from PIL import Image

import rigctl
from accuracy import fly_figures, mouse_figures
from rigctl.analysis import lnp
from rigctl.report import truth


def test_the_fly_model_predicts_the_true_rate(fly_session):
    figures = fly_figures(fly_session)
    assert figures["r with the true rate"] >= 0.9
    assert 20 <= figures["mean rate (Hz)"] <= 60
    assert figures["fitting data (s)"] <= 120
    assert min(figures["spikes found"], figures["detections that are spikes"]) > 0.99


def test_the_online_sta_equals_the_offline_one_over_the_fresh_noise_only(fly_session):
    stas, weights = [], []
    for trial in (t for t in fly_session.trials if t.condition == "fresh"):
        pid = fly_session.signal("pid", trial.index).reshape(-1, 20).mean(axis=1)[2000:10000]
        spikes = fly_session.spike_times("electrode", trial.index) - 2
        stas.append(lnp.sta(pid, spikes, rate_hz=1000, n_lags=300))
        weights.append(np.sum((spikes >= 0.299) & (spikes < 8)))
    assert fly_session.results["lnp"]["electrode"]["n_spikes"] == sum(weights)
    online = fly_session.derived.array("lnp_0_sta")
    assert online == pytest.approx(
        np.average(stas, axis=0, weights=weights), abs=0.002 * online.max()
    )


def test_the_primacy_sets_hold_the_true_first_glomeruli(mouse_session):
    odors = list(mouse_figures(mouse_session))
    assert np.mean([odor["of the true first 10"] for odor in odors]) >= 8
    for odor in odors:
        assert odor["trials"] == 10
        assert odor["true responders"] >= 60
        assert odor["20th onset (ms)"] <= 80
        assert odor["early peak / frame noise"] < 7
        assert odor["silent ROIs called responsive"] <= 0.01


def test_the_final_valve_opens_on_exhalation_and_time_zero_is_the_next_inhalation(mouse_session):
    airflow, inhalations = (
        truth.stored(mouse_session, 0, n).read() for n in ("airflow", "inhalations")
    )
    opened = np.array([trial.odor_on_s for trial in mouse_session.trials])
    assert (airflow[np.rint(1000 * opened).astype(int)] < 0).all()
    zeros = [trial["inhalation_s"] for trial in mouse_session.results["imaging"]["trials"]]
    assert zeros == pytest.approx(inhalations[np.searchsorted(inhalations, opened)], abs=0.01)


def test_every_frame_has_the_time_of_its_exposure(mouse_session):
    times, steps = mouse_session.frame_times_s, np.diff(mouse_session.frame_times_s)
    assert len(times) == len(mouse_session.frames) == len(mouse_session.roi_traces())
    assert steps[steps < 0.1] == pytest.approx(0.01)
    assert np.sum(steps > 0.1) + 1 == len(mouse_session.trials) == 30


@pytest.mark.parametrize(("kind", "block_s"), [("fly", 0.037), ("fly", 45), ("mouse", 0.61)])
def test_replay_gives_exactly_the_live_results(request, tmp_path, kind, block_s):
    live = request.getfixturevalue(f"{kind}_session")
    again = rigctl.replay(live, tmp_path / "t.zarr", block_s=block_s)
    assert again.results == live.results
    assert again.trials == live.trials
    assert np.array_equal(again.signal("pid"), live.signal("pid"))


def test_rois_can_come_from_a_label_image(bench, tmp_path):
    mouse, labels = bench("mouse"), np.zeros((64, 64), np.uint16)
    labels[:8, :8], labels[20:30, 5:9] = 7, 300
    Image.fromarray(labels).save(tmp_path / "rois.tif")
    changes = mouse.overrides | {"analysis.glomeruli.rois": str(tmp_path / "rois.tif")}
    session = rigctl.run(
        mouse.protocol, mouse.rig, mouse.out, sim=True, speed="max", overrides=changes
    )
    assert session.roi_traces()[:, 1] == pytest.approx(
        session.frames[:, 20:30, 5:9].mean(axis=(1, 2))
    )
    (tmp_path / "rois.tif").unlink()
    assert rigctl.replay(session, tmp_path / "t.zarr").results == session.results
