import numpy as np
import pytest

import rigctl
from rigctl.analysis import lnp
from support.accuracy import fly_figures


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


@pytest.mark.parametrize(("kind", "block_s"), [("fly", 0.037), ("fly", 45), ("mouse", 0.61)])
def test_replay_gives_exactly_the_live_results(request, tmp_path, kind, block_s):
    live = request.getfixturevalue(f"{kind}_session")
    again = rigctl.replay(live, tmp_path / "t.zarr", block_s=block_s)
    assert again.results == live.results
    assert again.trials == live.trials
    assert np.array_equal(again.signal("pid"), live.signal("pid"))
