import warnings
from datetime import UTC, datetime

import numpy as np
import pandas
import pynwb
import pytest
import xarray
from nwbinspector import Importance, inspect_nwbfile
from scipy.io import loadmat

import rigctl
from rigctl.errors import InputError
from rigctl.model import streams
from rigctl.model.settings import AnalysisSettings
from rigctl.storage.create import create_segment, create_session

NAME = "=cinéole <b>"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Two files, with a gap, of a neuron that follows its stimulus."""
    folder, rng = tmp_path_factory.mktemp("small"), np.random.default_rng(0)
    t = np.arange(4000) / 1000
    for k in range(2):
        x = rng.standard_normal(len(t))
        frame = pandas.DataFrame({"time_s": t, "pid (V)": x, "valve": 1.0 * (t % 2 > 1)})
        frame.drop(range(50, 60)).to_csv(folder / f"x{k}.csv", index=False)
        np.save(folder / f"y{k}.npy", t[x > 1] + 0.0105)
    return rigctl.import_files(
        folder / "s.zarr",
        stimulus=f"{folder / 'x?.csv'}:pid",
        valve=f"{folder / 'x?.csv'}:valve",
        spikes=folder / "y?.npy",
        time_unit="s",
        condition=NAME,
        overrides={"subject.id": "f/1", "lnp.kernel_s": 0.03},
    )


def check_nwb(path):
    assert pynwb.validate(path=str(path)) == []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert list(inspect_nwbfile(path, importance_threshold=Importance.CRITICAL)) == []


def test_nwb_lays_segments_end_to_end_and_comes_back_whole(small, tmp_path):
    path = rigctl.export(small, tmp_path / "a.nwb", to="nwb", overrides={"subject.sex": "female"})
    check_nwb(path)
    with pynwb.NWBHDF5IO(path) as io:
        nwb = io.read()
        trials, second = nwb.trials.to_dataframe(), nwb.acquisition["stimulus_segment_1"]
        assert trials.odor_on_time.tolist() == pytest.approx([1.001, 3.001, 5.001, 7.001])
        assert (set(trials.condition), nwb.subject.sex, second.starting_time) == ({NAME}, "F", 4)
        assert nwb.units["spike_times"][0] == pytest.approx(np.sort(small.spike_times()))
        assert len(nwb.invalid_times) == 4
    back = rigctl.import_files(tmp_path / "b.zarr", nwb=path)
    assert (back.results, back.trials, back.subject.sex) == (small.results, small.trials, "female")
    assert np.array_equal(back.signal("stimulus"), small.signal("stimulus"), equal_nan=True)
    with pytest.raises(InputError, match="already exists"):
        rigctl.export(small, path, to="nwb")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["fly", "mouse"])
def test_export_import_and_replay_give_the_original_results(kind, request, tmp_path):
    session = request.getfixturevalue(f"{kind}_session")
    check_nwb(path := rigctl.export(session, tmp_path / "a.nwb", to="nwb"))
    with pynwb.NWBHDF5IO(path) as io:
        nwb = io.read()
        if kind == "fly":
            volts = nwb.acquisition["electrode"].get_data_in_units()
            np.testing.assert_allclose(1000 * volts, session.signal("electrode"), atol=1e-5)
            asked, delivery = nwb.stimulus["requested_odor"], session.delivery(0)
            assert asked.data[: len(delivery.requested)] == pytest.approx(delivery.requested)
            assert asked.timestamps[0] == session.trials[0].start_s
        else:
            ophys = nwb.processing["ophys"]
            assert np.array_equal(nwb.acquisition["frames"].data[-1], session.frames[-1])
            assert np.array_equal(ophys["Fluorescence"]["roi_traces"].data, session.roi_traces())
            mask = ophys["ImageSegmentation"]["rois"]["pixel_mask"][2]
            assert set(session.rois[mask["x"], mask["y"]]) == {3}
    back = rigctl.import_files(tmp_path / "b.zarr", nwb=path)
    assert back.results == session.results
    if kind == "fly":
        assert rigctl.replay(back, tmp_path / "c.zarr").results == session.results


@pytest.mark.slow
def test_a_calibrated_pid_is_exported_in_corrected_ppm(tmp_path):
    rigctl.init("fly", tmp_path)
    changes = {"rig.sensors.pid.ppm_per_v": 40, "fresh_trials": 1, "frozen_trials": 2}
    changes |= {"noise_s": 2, "interval_s": 1}
    files = (tmp_path / name for name in ("white-noise.toml", "rig.toml", "s.zarr"))
    session = rigctl.run(*files, sim=True, seed=3, speed="max", overrides=changes)
    check_nwb(path := rigctl.export(session, tmp_path / "a.nwb", to="nwb"))
    with pynwb.NWBHDF5IO(path) as io:
        found, ppm = io.read().acquisition, session.signal("pid")
        assert found["pid"].unit == "ppm"
        assert np.array_equal(found["pid"].get_data_in_units(), ppm)
        assert not np.allclose(found["pid_uncorrected"].get_data_in_units(), ppm)
    back = rigctl.import_files(tmp_path / "b.zarr", nwb=path)
    assert back.results == session.results
    assert np.array_equal(back.signal("pid"), ppm)
    part = rigctl.import_files(tmp_path / "c.zarr", stimulus=path)
    assert np.array_equal(part.signal("stimulus"), ppm)


def test_counts_with_a_curved_scale_come_back_exactly(tmp_path):
    about = {"kind": "record", "simulated": False, "rig": None, "protocol": None, "seed": None}
    create_session(path := tmp_path / "s.zarr", about, AnalysisSettings(), None)
    scaling = (0.01, -3e-4, 1e-12, 2e-16)
    channel = streams.Channel(name="x", kind="other", unit="V", scaling=scaling)
    create_segment(
        path, [streams.sampled("analog", "int16", 2e4, [channel]), streams.event_log()], {}
    )
    with rigctl.storage.StreamWriter.on(path / "segments/0/analog") as writer:
        writer.append(counts := np.arange(-(2**15), 2**15)[:, None])
    with pynwb.NWBHDF5IO(nwb := rigctl.export(path, tmp_path / "a.nwb", to="nwb")) as io:
        volts = io.read().acquisition["x"].get_data_in_units()
    np.testing.assert_allclose(volts, np.polynomial.polynomial.polyval(counts[:, 0], scaling))
    back = rigctl.import_files(tmp_path / "b.zarr", nwb=nwb)
    assert np.array_equal(back.as_zarr()["segments/0/analog"][:], counts)


def test_another_programs_nwb_is_read_by_name(tmp_path):
    nwb = pynwb.NWBFile(
        session_description="", identifier="x", session_start_time=datetime.now(UTC)
    )
    counts, times = np.arange(300, dtype=np.int16) % 7, 10 + np.arange(300) / 100
    scale = {"conversion": 0.5, "offset": 1.0, "unit": "volts"}
    nwb.add_stimulus(
        pynwb.TimeSeries(name="odor", data=counts, rate=100.0, starting_time=10.0, **scale)
    )
    nwb.add_acquisition(pynwb.TimeSeries(name="Rate", data=counts, timestamps=times, unit="Hz"))
    frames = np.arange(30 * 16).reshape(30, 4, 4).astype(np.uint8)
    nwb.add_acquisition(
        pynwb.image.ImageSeries(name="m", data=frames, timestamps=times[::10], unit="")
    )
    nwb.add_unit(spike_times=[10.5, 11.25])
    nwb.add_trial_column("odor", "")
    for start, odor in ((10.5, "a"), (12.0, "b")):
        nwb.add_trial(start_time=start, stop_time=start + 0.5, odor=odor)
    with pynwb.NWBHDF5IO(path := tmp_path / "a.nwb", "w") as io:
        io.write(nwb)
    whole = dict.fromkeys(("stimulus", "spikes", "movie", "conditions"), path)
    session = rigctl.import_files(
        tmp_path / "s.zarr", response=f"{path}:rate", valve=f"{path}:trials", **whole
    )
    assert session.signal("stimulus") == pytest.approx(0.5 * counts + 1)
    assert session.signal("response") == pytest.approx(counts)
    assert session.spike_times().tolist() == [0.5, 1.25]
    assert session.frame_times_s == pytest.approx(times[::10] - 10)
    assert [(trial.condition, trial.odor_on_s) for trial in session.trials] == [
        ("a", 0.5),
        ("b", 2),
    ]
    with pytest.raises(InputError, match="not exported by rigctl"):
        rigctl.import_files(tmp_path / "t.zarr", nwb=path)


def test_csv_holds_every_sample_with_its_trial_and_names_stay_text(small, tmp_path):
    folder = rigctl.export(small, tmp_path / "csv", to="csv")
    table = pandas.read_csv(folder / "signals-stimulus.csv")
    for trial in range(4):
        values = table["stimulus (V)"][table.trial == trial]
        np.testing.assert_allclose(values, small.signal("stimulus", trial), rtol=1e-12)
    assert set(pandas.read_csv(folder / "trials.csv").condition) == {"'" + NAME}
    tables = rigctl.tables(small)
    assert set(tables["trials"].condition) == {NAME}
    assert tables["lnp"].sta_peak_lag_s.tolist() == pytest.approx([0.01], abs=5e-4)
    assert len(pandas.read_csv(folder / "spikes.csv")) == len(small.spike_times())


def test_matlab_gets_signals_trials_and_results(small, tmp_path):
    found = loadmat(rigctl.export(small, tmp_path / "a.mat", to="mat"), simplify_cells=True)
    signal = found["signal_stimulus"]
    assert np.array_equal(signal["values"], small.signal("stimulus"), equal_nan=True)
    assert (signal["unit"], list(found["trials"]["condition"])) == ("V", [NAME] * 4)
    assert found["spike_times_s"]["spikes"] == pytest.approx(small.spike_times())
    assert found["results"]["lnp_0_sta"] == pytest.approx(small.derived.array("lnp_0_sta"))


def test_a_cancelled_export_leaves_nothing(small, tmp_path):
    def cancel(what, share):
        raise TimeoutError

    for to in ("nwb", "csv", "mat"):
        with pytest.raises(TimeoutError):
            rigctl.export(small, tmp_path / "a", to=to, on_progress=cancel)
    assert list(tmp_path.iterdir()) == []


def test_a_whole_session_opens_in_xarray(mouse_session):
    tree = xarray.open_datatree(mouse_session.path, engine="zarr", consolidated=False)
    assert tree["segments/0/frames"].dims == ("frame", "row", "column")
    assert np.array_equal(tree["segments/0/frames"][7], mouse_session.frames[7])
    assert np.array_equal(tree["derived/live/0/traces"], mouse_session.roi_traces())
