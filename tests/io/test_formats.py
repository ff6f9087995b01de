import pickle

import h5py
import numpy as np
import openpyxl
import pandas
import pyabf
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

import rigctl
from rigctl.errors import InputError
from rigctl.io.importing import pulses
from rigctl.io.readers import columns, sampling, table
from rigctl.io.readers.arrays import read_array
from rigctl.io.readers.data_frames import read_frame

X = np.round(np.random.default_rng(0).standard_normal(600), 4)
T = np.arange(600) / 200


def matlab_73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in arrays.items():
            file[name] = np.atleast_2d(values).T
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def workbook(path, rows):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Día 1")
    for row in rows:
        sheet.append(row)
    book.save(path)


@pytest.mark.parametrize("kind", ["xlsx", "npy", "npz", "mat", "mat73", "h5"])
def test_every_format_gives_the_same_signal(kind, tmp_path):
    path, hints = tmp_path / f"a b.{kind.removesuffix('73')}", {}
    if kind == "xlsx":
        rows = zip((1000 * T).tolist(), X.tolist(), strict=True)
        workbook(path, [["Fly 3"], [], ["Time (ms)", " PID "], *rows])
        name = ":día 1!pid"
    elif kind == "npy":
        np.save(path, np.column_stack([T, X]))
        name, hints = "", {"time_unit": "s"}
    elif kind == "npz":
        np.savez(path, time_s=T, pid=X)
        name = ""
    elif kind == "mat":
        savemat(path, {"data": {"PID": X, "other": -X}, "SamplingRate": 200})
        name = ":data.pid"
    elif kind == "mat73":
        matlab_73(path, pid=X, t=1000 * T)
        name, hints = ":pid", {"time_unit": "ms"}
    else:
        with h5py.File(path, "w") as file:
            file.create_dataset("rig/pid", data=X).attrs["sampling_rate"] = 200
        name = ":/rig/pid"
    session = rigctl.import_files(tmp_path / "s.zarr", stimulus=f"{path}{name}", **hints)
    assert session.rate_hz("stimulus") == pytest.approx(200)
    assert session.signal("stimulus") == pytest.approx(X)


@pytest.mark.parametrize(("low", "dilution"), [("2%", 0.02), ("1:50", None)])
def test_a_table_of_trials_gives_their_stimuli_where_it_can(tmp_path, low, dilution):
    rows = [f"1,a,{low},,acid", "2,a,0.08,,acid", "3,a,0.08,b,", "4,blank,,,"]
    (table := tmp_path / "c.csv").write_text(
        "\n".join(["on_s,Odor,Dilution,mixed with,class", *rows])
    )
    session = rigctl.import_files(tmp_path / "s.zarr", valve=f"{table}:on_s", conditions=table)
    assert [t.condition for t in session.trials] == [f"a {low}", "a 0.08", "a 0.08 b", "blank"]
    weak, strong, mixed, _ = map(rigctl.Stimulus.of, session.trials)
    assert (weak.dilution, strong.chemical_class) == (dilution, "acid")
    assert (mixed.identity, mixed.strength) == ("a + b 50:50", "8%")


def test_rows_of_a_matrix_are_trials_and_cells_hold_their_spikes(tmp_path):
    cells = np.array([np.array([0.1, 0.2]), np.empty(0), np.array([0.5])], object)
    savemat(path := tmp_path / "a.mat", {"pid": X.reshape(3, 200), "spikes_s": cells})
    (tmp_path / "c.csv").write_text("Odor;Dose\ncinéole;0,5\nblank;\n=x;2\n", encoding="utf-8")
    sources = {"spikes": f"{path}:spikes_s", "conditions": f"{tmp_path / 'c.csv'}:odor,dose"}
    session = rigctl.import_files(
        tmp_path / "s.zarr", stimulus=f"{path}:pid", rate_hz=200, **sources
    )
    assert session.signal("stimulus", trial=2) == pytest.approx(X[400:])
    assert [session.spike_times(trial=k).tolist() for k in range(3)] == [[0.1, 0.2], [], [0.5]]
    named = [(trial.condition, trial.blank) for trial in session.trials]
    assert named == [("cinéole 0.5", False), ("blank", True), ("=x 2", False)]
    alone = rigctl.import_files(tmp_path / "t.zarr", spikes=sources["spikes"])
    assert [len(alone.spike_times(unit)) for unit in alone.units] == [2, 0, 1]


def test_a_row_for_each_spike_gives_units_and_trials(tmp_path):
    rows = "trial,unit,time_ms\n1,A,100\n1,B,150\n1,A,900\n3,B,20\n"
    (path := tmp_path / "a.csv").write_text(rows)
    session = rigctl.import_files(tmp_path / "s.zarr", spikes=path)
    found = [[session.spike_times(unit, k).tolist() for k in range(3)] for unit in "AB"]
    assert found == [[[0.1, 0.9], [], []], [[0.15], [], [0.02]]]


def test_a_matrix_that_could_lie_either_way_asks_for_its_axis(tmp_path):
    np.save(path := tmp_path / "f.npy", 100 + X.reshape(10, 60).repeat(8, axis=0))
    with pytest.raises(InputError, match=r"80 x 60.*--time-axis"):
        rigctl.import_files(tmp_path / "s.zarr", traces=path, rate_hz=10)
    session = rigctl.import_files(tmp_path / "s.zarr", traces=path, rate_hz=10, time_axis=2)
    assert (len(session.channels), session.signal("f_9")) == (80, pytest.approx(100 + X[60:120]))


def test_a_signal_named_s_is_not_taken_for_seconds(tmp_path):
    np.savez(path := tmp_path / "a.npz", s=X, r=-X, t=T)
    sources = {"stimulus": f"{path}:s", "response": f"{path}:r"}
    session = rigctl.import_files(tmp_path / "s.zarr", time_unit="s", **sources)
    assert (session.rate_hz("response"), session.signal("stimulus")) == (200, pytest.approx(X))


def test_sources_of_two_rates_each_need_their_own(tmp_path):
    np.savez(path := tmp_path / "a.npz", pid=X[::4], rate=X)
    sources = {"stimulus": f"{path}:pid", "response": f"{path}:rate"}
    with pytest.raises(InputError, match="--rate stimulus=HZ"):
        rigctl.import_files(tmp_path / "s.zarr", rate_hz=200, **sources)
    session = rigctl.import_files(tmp_path / "s.zarr", rate_hz={"": 200, "stimulus": 50}, **sources)
    assert (session.duration_s, session.rate_hz("stimulus")) == (3, 50)


@pytest.mark.parametrize("name", ["2020_06_16_0000", "File_axon_3"])
def test_abf_sweeps_equal_pyabfs(name, recordings, tmp_path):
    abf = pyabf.ABF(path := recordings / "abf" / f"{name}.abf")
    session = rigctl.import_files(tmp_path / "s.zarr", response=f"{path}:{abf.channelCount}")
    assert (len(session.trials), session.rate_hz("response")) == (abf.sweepCount, abf.dataRate)
    for sweep in abf.sweepList:
        abf.setSweep(sweep, abf.channelCount - 1)
        np.testing.assert_allclose(session.signal("response", sweep), abf.sweepY, atol=1e-4)


@pytest.mark.parametrize("jitter_s", [0, 0.002])
def test_the_size_of_blocks_changes_nothing(jitter_s, tmp_path, monkeypatch):
    times = T + np.random.default_rng(1).uniform(-jitter_s, jitter_s, len(T))
    kept = (T < 1) | (T >= 1.2)
    frame = {"time_s": times, "pid": np.sin(3 * times), "valve": 5.0 * (T % 0.7 > 0.45)}
    pandas.DataFrame(frame)[kept].to_csv(path := tmp_path / "a.csv", index=False)
    found = []
    for cells in (1 << 20, 64):
        for module in (columns, pulses, sampling, table):
            monkeypatch.setattr(module, "BLOCK_CELLS", cells)
        out = tmp_path / f"{cells}.zarr"
        found.append(rigctl.import_files(out, stimulus=f"{path}:pid", valve=f"{path}:valve"))
    whole, pieces = found
    assert whole.trials == pieces.trials
    values = pieces.signal("stimulus")
    np.testing.assert_allclose(values, whole.signal("stimulus"))
    at = times[0] + np.arange(len(values)) / pieces.rate_hz("stimulus")
    assert np.nanmax(np.abs(values - np.sin(3 * at))) < 2e-4
    assert at[np.isnan(values)][[0, -1]] == pytest.approx([1, 1.195], abs=0.008)


def test_a_slower_column_in_a_faster_table_keeps_its_own_rate(tmp_path):
    frame = {"time_s": T, "pid": X, "rate": np.where(np.arange(600) % 4 == 1, X, np.nan)}
    pandas.DataFrame(frame).to_csv(path := tmp_path / "a.csv", index=False)
    session = rigctl.import_files(tmp_path / "s.zarr", stimulus=f"{path}:pid", response=path)
    assert (session.rate_hz("response"), session.gaps) == (pytest.approx(50), [])


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled(tmp_path):
    trap = np.array([Trap(tmp_path / "sprung"), None])
    np.save(tmp_path / "a.npy", trap)
    np.savez(tmp_path / "b.npz", x=trap)
    (tmp_path / "c.npy").write_bytes(pickle.dumps(trap))
    for name, message in {"a.npy": "pickled", "b.npz:x": "pickled", "c.npy": "cannot be"}.items():
        for role in ("stimulus", "movie"):
            with pytest.raises(InputError, match=message):
                rigctl.import_files(tmp_path / "s.zarr", **{role: tmp_path / name})
    assert not (tmp_path / "sprung").exists()


def test_variables_that_nest_without_end_are_refused(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a/x"] = X
        file["a/b"] = file["a"]
    with pytest.raises(InputError, match="over 32 deep"):
        read_array(tmp_path / "a.h5")
    assert read_array(f"{tmp_path / 'a.h5'}:a/b/b/x") == pytest.approx(X)


@pytest.mark.parametrize("suffix", ["mat", "npy", "npz", "h5", "abf", "xlsx", "xls", "nwb"])
def test_a_file_of_another_kind_is_named(suffix, tmp_path):
    (path := tmp_path / f"a.{suffix}").write_bytes(bytes(range(256)) * 9)
    with pytest.raises(InputError, match=f"a.{suffix} cannot be read as"):
        rigctl.import_files(tmp_path / "s.zarr", stimulus=path)


@given(
    style=st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", ".")]),
    above=st.sampled_from([[], ["Panel B", ""], ["# 2020"], ["Mouse 12{0}day 3{0}"]]),
    newline=st.sampled_from(["\n", "\r\n"]),
    headers=st.sampled_from([["odor", "ppm", "n"], ["odor", "1", "2"]]),
)
def test_a_table_of_names_reads_like_a_clean_one(style, above, newline, headers, tmp_path_factory):
    separator, decimal = style
    rows = [
        headers,
        ["blank", "", "3"],
        [" 1,8-cine\u0301ole", "0.25", "4"],
        [],
        ["None", "2", "5"],
    ]
    lines = [
        separator.join(f'"{c}"' if "," in c else c.replace(".", decimal) for c in row)
        for row in rows
    ]
    text = newline.join([*(line.format(separator) for line in above), *lines, ""])
    (path := tmp_path_factory.getbasetemp() / "names.csv").write_bytes(text.encode("utf-8-sig"))
    frame = read_frame(path).fillna(-1)
    assert list(frame) == headers
    assert frame.to_numpy().tolist() == [["blank", -1, 3], ["1,8-cinéole", 0.25, 4], ["None", 2, 5]]


def test_a_name_in_another_encoding_is_refused_and_not_garbled(tmp_path):
    (path := tmp_path / "a.csv").write_bytes("odor,ppm\ncinéole,1\n".encode("cp1252"))
    with pytest.raises(InputError, match="CSV UTF-8"):
        read_frame(path)
