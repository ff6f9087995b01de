import json

import numpy as np
import pandas
import pytest
from scipy.io import savemat

import rigctl
from rigctl.api.codes import read_plume
from rigctl.errors import InputError
from rigctl.io.inputs.odor_responses import read_responses
from rigctl.protocols.starters import FLY, MOUSE
from support.information import information


def results(report):
    return json.loads(report.with_name("results.json").read_text(encoding="utf-8"))


def test_the_codes_command_reports_a_tables_information(cli, tmp_path):
    rows = np.random.default_rng(0).exponential([[1], [4]], (2, 100))
    columns = {"time_s": np.arange(100) / 10, "far": rows[0], "near": rows[1], "Remarks": "ok"}
    pandas.DataFrame(columns).to_csv(tmp_path / "p.csv", sep=";", decimal=",")
    assert "2 locations" in cli("codes", "p.csv", "--out", "out")
    found = results(tmp_path / "out/report.html")["navigation"]["p"]
    cuts = pandas.read_csv(tmp_path / "out/tables/cuts.csv").query(
        "code == 'optimal' & n_words == 2"
    )
    assert found["locations"] == ["far", "near"]
    bits = found["grids"]["all"]["optimal"]["raw_bits"][0]
    assert bits == pytest.approx(information(rows, cuts.concentration)[0])
    assert len(list(tmp_path.glob("out/figures/fig[4589]-p.png"))) == 4


def test_readings_are_grouped_by_name_or_binned_and_never_taken_for_columns(tmp_path):
    table = pandas.DataFrame(
        {"place": ["Near", "far", "near", "far"] * 8, "distance_m": range(32, 0, -1)}
    )
    table.assign(ppm=np.arange(32) % 5).to_csv(path := tmp_path / "r.csv", index=False)
    assert read_plume(path, location="Place", value="ppm").grids["all"].labels == ["Near", "far"]
    binned = read_plume(path, location="distance_m", value="ppm", bins=2).grids["all"]
    assert binned.labels == ["1 to 16", "17 to 32"]
    assert list(binned.samples[0][1]) == [k % 5 for k in range(16)]
    with pytest.raises(InputError, match="--location"):
        read_plume(path)
    with pytest.raises(InputError, match="1000 at most"):
        read_plume(path, location="distance_m", value="ppm", bins=10**9)
    with pytest.raises(InputError, match="--bins"):
        read_plume(path, location="distance_m", value="ppm")


def test_runs_of_a_movie_are_joined_in_order_with_matlabs_axes(tmp_path):
    movie = np.random.default_rng(1).random((24, 40, 60))
    for number, run in zip((2, 10), np.split(movie, 2), strict=True):
        savemat(tmp_path / f"run{number}.mat", {"c": np.moveaxis(3 * run + 1, 0, -1), "rate": 15})
    np.save(tmp_path / "dark.npy", np.ones((5, 40, 60)))
    np.save(tmp_path / "flat.npy", np.full((40, 60), 4))
    images = {"background": tmp_path / "dark.npy", "flat": tmp_path / "flat.npy"}
    full = read_plume(tmp_path / "run*.mat:c", **images).grids["full"]
    assert np.array(full.samples[0]) == pytest.approx(movie[:, *full.points.T].T)


def test_a_table_of_responses_keeps_only_odors_and_inputs(tmp_path):
    (path := tmp_path / "r.csv").write_text(
        "cas,a,b,Odor,Total\n1-2,1,2,x,3\n3-4,4,-1,y,3\n5-6,7,7,air,14\n,9,9,spontaneous rate,18\n"
    )
    table = read_responses(str(path), skip=["Air"])
    assert (table.odors, table.values.tolist()) == (["x", "y"], [[1, 2], [4, -1]])
    assert set(table.left_out) == {"cas", "Total", "air", "spontaneous rate"}
    path.write_text("odor,a,b,c\nx,1,2,0\ny,4,,0\nz,1o,3,0\n")
    with pytest.raises(InputError, match='column "a": "1o"'):
        read_responses(str(path))
    with pytest.raises(InputError, match='"y" has no value for "b"'):
        read_responses(str(path), skip=["a"])


def test_the_hash_command_on_real_receptors(cli, tmp_path, recordings):
    table = recordings / "receptor-table/Hallem_Carlson_2006.csv"
    assert "110 odors, 24 inputs" in cli("hash", table, "--choose", 5, "--out", "out")
    found = results(tmp_path / "out/report.html")
    fly, local, ordinary = (r[0] for r in found["novelty"]["correlation"].values())
    assert (fly, local) == pytest.approx((0.61, 0.42), abs=0.02)
    assert abs(ordinary) < 0.06
    assert found["habituation"]["after"]["target_named"] > 0.9
    assert len(found["distinct"]["odors"]) == 5


def test_each_odor_is_new_once_in_a_recorded_panel(mouse_session, tmp_path):
    trials = pandas.DataFrame(mouse_session.results["novelty"]["trials"])
    assert trials.novelty[trials.condition == "blank"].isna().all()
    scored = trials.dropna()
    again = scored.condition.duplicated()
    assert scored.novelty[~again].min() > 2 * scored.novelty[again].median()
    report = rigctl.hash_report(mouse_session, tmp_path / "out", choose=2)
    assert results(report)["distinct"]["odors"] == ["benzaldehyde", "hexanal"]


@pytest.mark.slow
def test_a_played_plume_carries_the_requests_information_and_spikes_less(tmp_path):
    changes = {"repeats": 4, "interval_s": 1, "locations_cm": [[6, 0], [24, 0]]}
    files = FLY / "plume.toml", FLY / "rig.toml", tmp_path / "s.zarr"
    session = rigctl.run(*files, sim=True, seed=3, speed="max", overrides=changes)
    found = results(rigctl.navigation_report(session, tmp_path / "out"))["navigation"]["signals"]
    request, delivered, *units = (signal["information_bits"] for signal in found.values())
    plan = rigctl.load_protocol(files[0], changes).trials(np.random.default_rng(3))
    rows = [[], []]
    for trial in plan:
        rows["24" in trial.condition] += list(trial.phases[1].ppm[:9983].reshape(-1, 67).mean(1))
    direct = rigctl.analysis.navigation_code.optimal_code(rows, n_words=2).information_bits
    assert found["requested"]["optimal"]["raw_bits"][0] == pytest.approx(direct, abs=0.01)
    assert delivered == pytest.approx(request, rel=0.5)
    assert 0.03 < max(units) < delivered


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_habituating_mouses_rates_are_found_and_its_mixture_predicted(tmp_path):
    changes = {"rig.simulation.habituation_per_sniff": 0.012, "rig.simulation.glomeruli": 30}
    changes |= {"rig.camera.shape_px": [96, 96], "after_s": 0}
    files = MOUSE / "habituation.toml", MOUSE / "rig-two-lines.toml", tmp_path / "s.zarr"
    session = rigctl.run(*files, sim=True, seed=2, speed="max", overrides=changes)
    found = results(rigctl.analyze(session, tmp_path / "out"))["sessions"][0]["habituation"]
    sniffs_hz = session.results["sniff"]["count"] / session.duration_s
    assert (found["alpha"], found["beta"]) == pytest.approx((0.012 * sniffs_hz, 0.01), rel=0.5)
    assert found["mixture"]["rmse"] < found["mixture"]["rmse_scaled"]
    assert found["tags"]["background"]["recorded"] < found["tags"]["background"]["before"]
