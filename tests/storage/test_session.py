import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr

import rigctl
from rigctl.errors import InputError, StorageError


@pytest.fixture
def format_1(tmp_path):
    """A simulated run that was stopped and then resumed. Never regenerate it."""
    shutil.unpack_archive(Path(__file__).parents[1] / "data" / "format-1.zip", tmp_path)
    return tmp_path / "format-1.zarr"


def test_a_format_1_session_opens_whole(format_1):
    session = rigctl.open_session(format_1)
    expected = json.loads((format_1.parent / "expected.json").read_text())
    assert rigctl.verify(format_1) == []
    assert {key: session.info()[key] for key in expected["info"]} == expected["info"]
    assert [trial.status for trial in session.trials] == expected["statuses"]
    sums = {name: np.nansum(session.signal(name)) for name in session.channels}
    sums |= {"frames": session.frames[:].sum(), "frame_times": session.frame_times_s.sum()}
    sums |= {"spikes": session.spike_times("electrode").sum(), "traces": session.roi_traces().sum()}
    assert sums == pytest.approx(expected["sums"])


def test_plain_zarr_gives_the_same_signal_from_counts_and_scaling(fly_session):
    root = zarr.open_group(fly_session.path, mode="r")
    analog = root["segments/0/analog"]
    channel = analog.attrs["channels"][1]
    assert (root.attrs["rigctl_format"], channel["name"], channel["unit"]) == (1, "electrode", "mV")
    assert analog.metadata.dimension_names == ("analog_time", "analog_channel")
    assert all(member.attrs for _, member in root.members(max_depth=None))
    trial = fly_session.trials[1]
    counts = analog[round(trial.start_s * 20000) : round(trial.stop_s * 20000), 1]
    by_hand = np.polynomial.polynomial.polyval(counts, channel["scaling"])
    assert np.allclose(fly_session.signal("electrode", trial=1), by_hand)


def test_frames_index_like_an_array_across_segments(format_1):
    group = zarr.open_group(format_1, mode="r")
    whole = np.concatenate([group[f"segments/{k}/frames"][:] for k in (0, 1)])
    frames = rigctl.open_session(format_1).frames
    for key in (0, -1, np.s_[5:-5:7], np.s_[::-3, 2], [9, 1, 9], np.s_[..., 3], np.s_[4:4]):
        assert np.array_equal(frames[key], whole[key])
    for key in (np.s_[3:60], np.s_[-60:-3], np.s_[3:-3]):
        assert np.array_equal(frames[key], whole[key])
    assert np.array_equal(list(frames), whole)


@pytest.mark.parametrize("seed", range(5))
def test_a_flipped_bit_is_found_and_never_read(format_1, seed):
    rng = np.random.default_rng(seed)
    chunk = rng.choice(sorted(format_1.glob("segments/*/analog/c.*")))
    data = bytearray(chunk.read_bytes())
    data[rng.integers(len(data))] ^= 1 << rng.integers(8)
    chunk.write_bytes(data)
    (problem,) = rigctl.verify(format_1)
    assert chunk.name in problem
    with pytest.raises(StorageError, match="damaged"):
        rigctl.open_session(format_1).signal("pid")


def test_a_missing_chunk_raises_instead_of_giving_zeros(format_1, cli):
    (format_1 / "segments/0/frames/c.0.0.0").unlink()
    assert "frames, rows 0 to" in cli("verify", format_1, ok=False)
    with pytest.raises(StorageError, match="damaged"):
        rigctl.open_session(format_1).frames[0]


@pytest.mark.parametrize(
    "lost",
    ["segments/0", "segments/1/zarr.json", "segments/1/control", "derived/live/results/rois"],
)
def test_a_missing_folder_is_found(format_1, lost):
    (format_1 / lost).rename(format_1.parent / "elsewhere")
    assert str(format_1 / lost.removesuffix("/zarr.json")) in rigctl.verify(format_1)[0]


def test_a_changed_digit_in_the_metadata_is_found(format_1):
    path = format_1 / "segments/0/analog/zarr.json"
    path.write_text(path.read_text().replace('"start_s": 0.0', '"start_s": 1.0'))
    assert "has changed" in rigctl.verify(format_1)[0]


def test_a_newer_format_and_a_stranger_are_refused_by_name(format_1):
    zarr.open_group(format_1).attrs["rigctl_format"] = 2
    with pytest.raises(StorageError, match="has session format 2"):
        rigctl.open_session(format_1)
    with pytest.raises(InputError, match="not a rigctl session"):
        rigctl.open_session(format_1.parent)
