import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rigctl
from rigctl.errors import InputError
from rigctl.io.readers.data_frames import read_frame
from rigctl.io.readers.options import Hints
from rigctl.io.readers.sampling import read_sampled
from rigctl.io.readers.sources import Pick, Source
from rigctl.io.readers.table import read_table


def table(text, encoding="utf-8"):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "t.csv").write_bytes(text.encode(encoding))
        return read_table(path)


def pick(text, wanted):
    whole = table(text)
    return Pick(whole, [whole.column(name) for name in wanted], whole.columns)


def sampled(text, wanted=(), several=False, **hints):
    picked, hints = pick(text, wanted), Hints(**hints)
    found = read_sampled(picked.table, picked.signals(hints, several=several), hints)
    values = np.concatenate(list(found.rows()))
    assert len(values) == found.n_rows
    return SimpleNamespace(rate_hz=found.rate_hz, start_s=found.start_s, values=values)


def spikes(text, wanted=(), **hints):
    return pick(text, wanted).spikes(Hints(**hints))


@given(
    values=st.lists(st.floats(-1e4, 1e4).map(lambda x: round(x, 4)), min_size=3, max_size=12),
    style=st.sampled_from(
        [(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ","), (" , ", ".")]
    ),
    newline=st.sampled_from(["\n", "\r\n"]),
    above=st.sampled_from([[], ["Mouse 12, day 3", ""], ["# exported 2020"], ["\ufeffRig B"]]),
    header=st.sampled_from([("time_s", "pid"), ("Time (s)", "PID [V]"), ('"TIME_S"', '"Pid"')]),
    filler=st.sampled_from(["", "{0}"]),
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(
    values, style, newline, above, header, filler
):
    separator, decimal = style
    rows = [
        separator.join(f"{x:.4f}".replace(".", decimal) for x in (k / 100, v))
        for k, v in enumerate(values)
    ]
    rows.insert(2, filler.format(separator))
    found = sampled(newline.join([*above, separator.join(header), *rows, ""]), ["pid"])
    assert (found.rate_hz, found.values[:, 0].tolist()) == (100, pytest.approx(values))


def test_times_are_converted_by_their_header_or_by_the_option():
    assert spikes("t (ms)\n6,7\n9,9\n13\n")["spikes"] == pytest.approx([0.0067, 0.0099, 0.013])
    assert spikes("# by hand\n6700\n9900\n", time_unit="us")["spikes"] == pytest.approx(
        [0.0067, 0.0099]
    )


def test_a_row_of_units_joins_the_header():
    found = table("time,pid (V),x\nms,V,-\n0,1,2\n1,2,3\n")
    assert [column.header for column in found.columns] == ["time (ms)", "pid (V)", "x"]


def test_units_may_have_ragged_columns():
    units = spikes("a_s\tb_s\n0.1\t0.2\n0.3\tNA\n0.5\t\n", ["a", "b"])
    assert {name: times.tolist() for name, times in units.items()} == {
        "a": [0.1, 0.3, 0.5],
        "b": [0.2],
    }


def test_missing_rows_and_cells_become_gaps_and_later_rows_keep_their_time():
    found = sampled("time_s,x\n1.0,1\n1.1,2\n1.2,\n1.3,4\n1.6,7\n1.7,8\n")
    assert (found.start_s, found.rate_hz) == (1, pytest.approx(10))
    assert np.array_equal(
        found.values[:, 0], [1, 2, np.nan, 4, np.nan, np.nan, 7, 8], equal_nan=True
    )


def test_an_empty_cell_in_a_file_of_one_column_keeps_its_place():
    values = sampled("x\n1\n2\nNaN\n4\n\n", rate=10).values[:, 0]
    assert np.array_equal(values, [1, 2, np.nan, 4], equal_nan=True)


def test_rows_without_times_keep_their_places_among_comments():
    text = "a,b\nNaN,NaN\n1,2\n# paused\nNA,NA\n3,4\n5,6\n,\n"
    found = sampled(text, several=True, rate=1)
    assert np.array_equal(found.values[:, 0], [np.nan, 1, np.nan, 3, 5], equal_nan=True)


def test_times_that_were_rounded_still_give_the_rate():
    text = "time_s,x\n" + "".join(f"{k / 3000:.4f},{k}\n" for k in range(3001))
    found = sampled(text)
    assert (found.rate_hz, len(found.values)) == (3000, 3001)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,x\n0,1\n1,2\n", "--time-unit"),
        ("time,x\n0,1\n0.05,2\n", "--time-unit"),  # 20 Hz or 20 kHz
        (f"time,x\n0,1\n{0.1 / 60},2\n", "--time-unit"),  # 10 Hz, in minutes
        ("time (min),x\n0,1\n0.001,2\n", "--time-unit"),
        ("x\n1\n2\n", "--rate"),
        ("time_s,x,y\n0,1,2\n1,2,3\n", "FILE:COLUMN, with one of: x, y"),
        ("time_s,x\n0,1\n1,2\n2,oops\n3,4\n", 'line 4, column "x": "oops" is not a number'),
        ("time_s,x\n0,1\n2,2\n1,3\n", "does not rise"),
        ("time_s,x\n0,1\n1,2\n2.4,3\n3,4\n900,4\n901,4\n", "under a tenth"),
        ("time_s\tx\n0\t1,234\n1\t2,345\n", "thousands separator"),
        ("time_s;x\n0;1.234,5\n1;2,5\n2;3,5\n", "not a number"),
        ("time_s,x\n#DIV/0!,1\n1,2\n2,3\n", '"#DIV/0!" is not a number'),
        ("only words\n", "no row of numbers"),
        ("", "no row of numbers"),
    ],
)
def test_an_ambiguous_or_broken_file_gets_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        sampled(text)


@pytest.mark.parametrize("header", ["time,x", "Elapsed time (s),x", "Zeit [s],x", ""])
def test_a_clock_in_plain_seconds_needs_no_flag(header):
    found = sampled(header + "".join(f"\n{k / 500},{k % 3}" for k in range(30)))
    assert found.rate_hz == 500
    assert found.values[:, 0].tolist() == [k % 3 for k in range(30)]


@pytest.mark.parametrize(
    "text",
    ["1.5\n4\n9.5", "spikes\n1500\n4000\n9500", "1.5,4,9.5", ",time_s\n0,1.5\n1,4\n2,9.5"],
)
def test_spike_times_as_programs_save_them(text):
    assert pick(text, ()).spikes(Hints(), (0, 10))["spikes"] == pytest.approx([1.5, 4, 9.5])


@pytest.mark.parametrize("rate_hz", [100, 500, 2000, 20000])
def test_sample_numbers_are_not_taken_for_spike_times(rate_hz):
    with pytest.raises(InputError, match="--time-unit"):
        pick("".join(f"{s * rate_hz}\n" for s in (1.5, 4, 9.5)), ()).spikes(Hints(), (0, 10))


def test_a_drive_letter_is_not_a_column():
    assert Source.parse(r"C:\data\a.csv").names == []
    assert Source.parse(r"C:\data\a.csv:roi 1, roi2").names == ["roi 1", "roi2"]


def test_one_column_of_numbered_names_is_not_split_at_its_spaces(tmp_path):
    (path := tmp_path / "c.csv").write_text("condition\nodor 0\nodor 1\nodor 2\n")
    assert list(read_frame(path)["condition"]) == ["odor 0", "odor 1", "odor 2"]


def test_a_slower_signal_may_begin_late_in_a_faster_ones_table(tmp_path):
    rows = (f"{k / 1000},{k % 7 if k >= 70_000 and k % 10 == 0 else ''}" for k in range(71_000))
    (path := tmp_path / "a.csv").write_text("\n".join(["time_s,pid", *rows]))
    session = rigctl.import_files(tmp_path / "s.zarr", stimulus=path)
    assert session.rate_hz("stimulus") == pytest.approx(100)
    assert list(session.signal("stimulus")) == [k % 7 for k in range(70_000, 71_000, 10)]
