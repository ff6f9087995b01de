import tempfile
from pathlib import Path

import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from rigctl.errors import InputError, StorageError
from rigctl.storage import StreamWriter, nodes
from rigctl.storage.array import ReadAhead, StoredArray


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(0, 23), st.booleans()), max_size=8))
def test_plain_zarr_reads_back_any_appends_and_flushes(steps):
    rows = np.random.default_rng(0).integers(0, 2, (sum(n for n, _ in steps), 3), np.int16)
    with tempfile.TemporaryDirectory() as folder:
        path, done = Path(folder) / "a", 0
        with StreamWriter(path, row_shape=(3,), dtype="int16", rate_hz=10) as writer:
            for n, flush in steps:
                writer.append(rows[done : (done := done + n)])
                if flush:
                    writer.flush()
                seen = zarr.open_array(path, mode="r")[:]
                assert np.array_equal(seen, rows[: done if flush else len(seen)])
        assert np.array_equal(zarr.open_array(path, mode="r")[:], rows)
        reader = ReadAhead(StoredArray(path))
        for start in (0, 3, 4, 20, 1):
            assert np.array_equal(reader.read(start, start + 7), rows[start : start + 7])


def test_the_caller_may_reuse_its_buffer_and_zeros_are_stored(tmp_path):
    buffer = np.zeros((5, 2), np.uint16)
    with StreamWriter(tmp_path / "a", row_shape=(2,), dtype="uint16", rate_hz=10) as writer:
        for value in range(30):
            buffer[:] = value
            writer.append(buffer)
    assert np.array_equal(StoredArray(tmp_path / "a").read()[:, 0], np.repeat(np.arange(30), 5))


def test_rows_that_would_be_changed_by_storing_are_refused(tmp_path):
    with StreamWriter(tmp_path / "a", row_shape=(2,), dtype="uint16", rate_hz=10) as writer:
        for rows in ([[1, -1]], [[0.5, 1]], [1, 2], [[1, 2, 3]]):
            with pytest.raises(InputError):
                writer.append(rows)
    with pytest.raises(StorageError, match="closed"):
        writer.append([[1, 2]])
    with pytest.raises(InputError, match="already exists"):
        StreamWriter(tmp_path / "a", row_shape=(2,), dtype="uint16", rate_hz=10)


def test_a_replacement_that_windows_refuses_is_tried_again(tmp_path, monkeypatch):
    replace, refusals = Path.replace, [PermissionError(13, "in use")] * 3

    def reluctant(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", reluctant)
    nodes.write_group(tmp_path / "g", {"a": 1})
    assert not refusals
    assert zarr.open_group(tmp_path / "g", mode="r").attrs["a"] == 1


def test_the_last_chunk_costs_the_same_metadata_as_the_first(tmp_path):
    sizes = []
    with StreamWriter(tmp_path / "a", row_shape=(), dtype="uint8", rate_hz=2) as writer:
        for _ in range(2):
            writer.append(np.ones(150, np.uint8))
            writer.flush()
            sizes.append((tmp_path / "a" / "zarr.json").stat().st_size)
    assert sizes[1] == pytest.approx(sizes[0], abs=3)
