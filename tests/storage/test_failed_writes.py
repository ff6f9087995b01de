"""A full disk or a kill leaves a clear message, the session as it was, and nothing lying about."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rigctl
from rigctl.core import locks
from rigctl.errors import StorageError
from rigctl.model.events import Note, encode
from rigctl.storage import StreamWriter, nodes
from rigctl.storage.array import StoredArray
from support.harness import until


@pytest.fixture
def session(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "data" / "format-1.zip", tmp_path)
    return tmp_path / "format-1.zarr"


def files_under(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize(
    ("to", "limit_bytes"), [("nwb", 3000), ("nwb", 400_000), ("mat", 50_000), ("csv", 50_000)]
)
def test_an_export_that_runs_out_of_room_fails_with_one_message(session, tmp_path, to, limit_bytes):
    # Only the export's own file is limited, and not the temporary ones that go before it.
    script = (
        "import resource, sys, rigctl.cli, rigctl.io.nwb.hdf5_output as h\n"
        f"limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, ({limit_bytes},) * 2)\n"
        "opened = h.hdf5_output\n"
        "h.hdf5_output = lambda path: limit() or opened(path)\n"
        "'nwb' in sys.argv or limit()\n"
        "rigctl.cli.main()\n"
    )
    before = files_under(tmp_path)
    command = [sys.executable, "-B", "-c", script, "export", session, "--to", to, "--out", "out"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    (message,) = done.stderr.splitlines()
    assert message.startswith("Cannot write out: File too large. Nothing was changed. Make room")
    assert files_under(tmp_path) == before


@pytest.mark.parametrize("command", ["exclude", "analyze"])
def test_a_full_disk_is_named_and_changes_nothing(session, tmp_path, monkeypatch, command):
    def full(*args, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = files_under(tmp_path)
    monkeypatch.setattr("rigctl.online.pipeline.store_edit", full)
    monkeypatch.setattr("rigctl.study.pooling.write_page", full)
    arguments = (0, "moved") if command == "exclude" else (tmp_path / "report",)
    with pytest.raises(StorageError, match=r"No space left.*Nothing was changed"):
        getattr(rigctl, command)(session, *arguments)
    assert files_under(tmp_path) == before


def test_the_next_command_clears_what_a_killed_one_left(session, tmp_path):
    script = (
        "import sys, time, rigctl\n"
        "rigctl.export(sys.argv[1], 'first', to='csv', on_progress=lambda *_: time.sleep(60))\n"
    )
    (mine := tmp_path / "notes.123.partial").write_text("not rigctl's")
    with subprocess.Popen([sys.executable, "-c", script, session], cwd=tmp_path) as process:
        (draft,) = until(lambda: list(tmp_path.glob("first*.partial")))
        rigctl.export(session, tmp_path / "second.mat", to="mat")
        assert draft.exists()  # its program is still at work
        process.kill()
    rigctl.export(session, tmp_path / "third.mat", to="mat")
    assert list(tmp_path.glob("*.partial")) == [mine]


def test_a_note_with_a_nul_goes_to_nwb_and_back(session, tmp_path):
    path = session / "segments/0/events"
    events = StoredArray(path).read()
    nodes.write_node(path, nodes.read_node(path) | {"shape": [0]})
    with StreamWriter.on(path) as writer:
        writer.append(events)
        writer.append(encode(Note(segment=0, time_s=1, text="a\0b")))
    rigctl.export(session, tmp_path / "s.nwb", to="nwb", overrides={"subject.notes": "c\0d"})
    restored = rigctl.import_files(tmp_path / "back.zarr", nwb=tmp_path / "s.nwb")
    assert "a\0b" in [note.text for note in restored.notes]


def test_a_lock_holds_against_another_temporary_folder_and_through_a_rename(session, tmp_path):
    (other := tmp_path / "other").mkdir()
    elsewhere = os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP", "HOME"), str(other))
    command = [sys.executable, "-m", "rigctl", "exclude", "moved.zarr", "0", "--reason", "x"]
    with locks.holding_session(session):
        session.rename(tmp_path / "moved.zarr")
        done = subprocess.run(
            command, cwd=tmp_path, env=elsewhere, capture_output=True, text=True, check=False
        )
    assert "being recorded or edited by another rigctl" in done.stderr


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs a second user")
def test_a_lock_holds_against_another_user_who_can_take_it_afterwards(tmp_path):
    script = (
        "import os, sys\n"
        "from rigctl.core import locks\n"
        "locks.take(sys.argv[1] + ' loads what it needs', '').release()\n"
        "os.setgid(65534); os.setuid(65534)\n"
        "locks.take(sys.argv[1], 'it is taken').release()\n"
    )

    def as_nobody():
        command = [sys.executable, "-c", script, str(tmp_path)]
        return subprocess.run(command, capture_output=True, text=True, check=False).stderr

    lock = locks.take(str(tmp_path), "")
    assert "it is taken" in as_nobody()
    lock.release()
    assert as_nobody() == ""
