import json

import numpy as np
import pandas
import pytest

import rigctl
from rigctl.errors import InputError
from support.recordings import bulb, figures, import_all


def save(path, **columns):
    pandas.DataFrame(columns).to_csv(path, index=False)
    return path


def test_a_valve_column_gives_a_trial_for_each_opening_despite_ringing(tmp_path):
    t = np.arange(3000) / 100
    valve = 5.0 * ((t % 10 >= 4) & (t % 10 < 6)) + np.where(
        (t % 2 < 0.1), np.cos(100 * np.pi * t), 0
    )
    path = save(tmp_path / "a b.csv", time_s=t + 50, valve=valve, pid=np.sin(t))
    session = rigctl.import_files(
        tmp_path / "s.zarr", stimulus=f"{path}:pid", valve=f"{path}:valve"
    )
    found = [
        (trial.start_s, trial.odor_on_s, trial.odor_off_s, trial.stop_s) for trial in session.trials
    ]
    assert np.array(found) == pytest.approx(
        np.array([(0, 4, 6, 10), (10, 14, 16, 20), (20, 24, 26, 30)])
    )
    assert session.signal("stimulus", trial=1) == pytest.approx(np.sin(t[1000:2000]))


def test_a_gap_stays_a_gap_and_no_window_crosses_it(tmp_path):
    rng = np.random.default_rng(0)
    x, t = rng.standard_normal(30000), np.arange(30000) / 1000
    kept = (t < 5) | (t >= 6.5)
    stimulus = save(tmp_path / "x.csv", time_s=t[kept], x=x[kept])
    spikes = save(tmp_path / "y.csv", time_ms=1000 * t[x > 1.8] + 20.5)
    session = rigctl.import_files(tmp_path / "s.zarr", stimulus=stimulus, spikes=spikes)
    (gap,), model = session.info()["gaps"], session.results["lnp"]["spikes"]
    assert (gap["start_s"], gap["stop_s"], len(session.trials)) == (5, 6.5, 1)
    assert np.isnan(session.signal("stimulus")).sum() == 1500
    assert model["sta_peak_lag_s"] == pytest.approx(0.02, abs=1e-4)
    assert model["fit_s"] == pytest.approx(24 - 1.5 - 2 * 0.299)


def test_voltage_from_a_file_gives_the_spikes_that_the_run_found(fly_session, tmp_path):
    path = save(tmp_path / "v.csv", v_mV=fly_session.signal("electrode", trial=0)[:80000])
    session = rigctl.import_files(tmp_path / "s.zarr", voltage=path, rate_hz=20000)
    live = fly_session.spike_times("electrode", trial=0)
    assert session.spike_times("voltage") == pytest.approx(live[live < 4], abs=1e-4)


def test_a_failed_import_leaves_nothing_behind(tmp_path):
    stimulus = save(tmp_path / "x.csv", time_s=[0, 1, 2], x=[1, 2, 3])
    spikes = save(tmp_path / "y.csv", time_s=[700, 900])
    with pytest.raises(InputError, match="most spikes lie outside"):
        rigctl.import_files(tmp_path / "s.zarr", stimulus=stimulus, spikes=spikes)
    assert sorted(tmp_path.iterdir()) == [stimulus, spikes]


def test_the_locust_receptor_has_its_sta_peak_at_6_ms(recordings, cli):
    folder = recordings / "receptor-white-noise"
    cli(
        "import",
        "--out",
        "s.zarr",
        "--stimulus",
        folder / "stimulus.csv",
        "--spikes",
        folder / "spikes.csv",
    )
    cli("replay", "s.zarr", "--out", "t.zarr", "--speed", "max")
    imported, replayed = (
        json.loads(cli("info", name, "--json"))["results"] for name in ("s.zarr", "t.zarr")
    )
    assert replayed == imported
    assert replayed["spikes"]["spikes"]["count"] == 929
    assert replayed["lnp"]["spikes"]["sta_peak_lag_s"] == pytest.approx(0.00605, abs=0.00003)


def test_real_sniffs_match_the_laboratorys_marks_and_latencies_are_plausible(recordings, tmp_path):
    figures = bulb(recordings, tmp_path)
    assert figures["notices before the sensor was described"] == 1
    assert figures["marks with one onset"] >= 0.955
    assert figures["trials"] == 16
    assert figures["median latency of the mean (s)"] == pytest.approx(0.102, abs=0.001)
    assert figures["median latency of single trials (s)"] == pytest.approx(0.107, abs=0.001)


def test_an_index_is_no_roi_and_a_glitch_is_no_trial(tmp_path):
    valve = 5.0 * (np.arange(9000) % 3000 >= 2000)
    valve[2000], valve[5400:5403] = 24, 0
    roi = 100 + np.random.default_rng(0).standard_normal(9000)
    pandas.DataFrame({"frame": np.arange(9000) + 1, "valve": valve, "a": roi}).to_csv(
        tmp_path / "t.csv"
    )
    sources = {"valve": f"{tmp_path / 't.csv'}:valve", "traces": tmp_path / "t.csv"}
    session = rigctl.import_files(tmp_path / "s.zarr", rate_hz=1000, **sources)
    assert list(session.channels) == ["valve", "a"]
    assert [trial.odor_on_s for trial in session.trials] == [2, 5, 8]
    with pytest.raises(InputError, match="not spike times"):
        rigctl.import_files(tmp_path / "t.zarr", spikes=sources["valve"], time_unit="s")


def test_files_whose_times_were_rounded_share_a_rate_and_their_tables_a_clock(tmp_path):
    for k, n in enumerate((300, 311)):
        save(tmp_path / f"x{k}.csv", time_s=np.round(np.arange(n) / 30, 2), x=np.cos(np.arange(n)))
        save(tmp_path / f"y{k}.csv", time_s=[1.0 + k])
    session = rigctl.import_files(
        tmp_path / "s.zarr", stimulus=tmp_path / "x?.csv", spikes=tmp_path / "y?.csv"
    )
    assert "too few spikes" in session.results["notices"][0]
    rigctl.analyze(session, tmp_path / "r")
    table = pandas.read_csv(tmp_path / "r/tables/spikes.csv")
    assert table[["segment", "trial", "time_s"]].to_numpy().tolist() == [[0, 0, 1], [1, 1, 2]]


def test_valve_times_in_ragged_columns_give_trials(tmp_path):
    rows = "spike times\tON\tOFF\n1.2\t1\t2\n1.3\t5\t5.5\n5.1\tNA\tNA\n7\tNA\tNA\n"
    (path := tmp_path / "a.txt").write_text(rows)
    sources = {"spikes": f"{path}:spike times", "time_unit": "s"}
    session = rigctl.import_files(tmp_path / "s.zarr", valve=path, **sources)
    found = [(t.start_s, t.odor_on_s, t.odor_off_s) for t in session.trials]
    assert found == [(0, 1, 2), (3.5, 5, 5.5)]
    assert session.spike_times("spikes", trial=1) == pytest.approx([1.6, 3.5])
    with pytest.raises(InputError, match="do not take turns"):
        rigctl.import_files(tmp_path / "t.zarr", valve=f"{path}:OFF,ON", **sources)


@pytest.mark.slow
def test_the_manuals_commands_give_the_reference_figures(recordings, tmp_path):
    # Counts and means agree. These estimates differ by their method, or by one sample.
    margins = {
        "bulb: inhalations": 20,
        "bulb: latency, against the laboratory's fitted onsets (ms)": 13,
        "acetone: half-rise (ms)": 1.01,
        "27 odorants: quickest half-rise (ms)": 10.01,
        "27 odorants: slowest half-rise (ms)": 10.01,
    }
    for name, (measured, reference) in figures(
        recordings, import_all(recordings, tmp_path)
    ).items():
        assert measured == pytest.approx(reference, rel=0.012, abs=margins.get(name, 0)), name
