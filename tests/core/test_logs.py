import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import zarr

import rigctl
from rigctl.errors import RunError
from rigctl.protocols.starters import MOUSE
from rigctl.storage.create import run_log_path

SIM = {"sim": True, "speed": "max", "seed": 1}


def test_a_session_keeps_every_process_s_log_in_order_and_zarr_ignores_it(fly_session):
    lines = run_log_path(fly_session.path, 0).read_text(encoding="utf-8").splitlines()
    assert {"supervisor", "acquisition", "writer"} <= {line.split()[2] for line in lines}
    assert [line[:23] for line in lines] == sorted(line[:23] for line in lines)
    assert sum(" INFO Trial " in line for line in lines) == len(fly_session.trials)
    assert any("Preparing planned trial 0 took" in line for line in lines)
    assert zarr.open_group(fly_session.path).members(max_depth=None)  # a warning would raise


def test_a_real_time_recording_logs_how_late_its_loop_was(fly_rig, tmp_path):
    with rigctl.connect(fly_rig, sim=True) as rig:
        session = rig.record(tmp_path / "s.zarr", 0.3)
    text = run_log_path(session.path, 0).read_text(encoding="utf-8")
    assert re.search(r"\d+ reads, at most [\d.]+ ms apart", text)


def test_an_error_that_rigctl_did_not_word_names_the_log_with_its_traceback(fly_rig, tmp_path):
    class Faulty(rigctl.Protocol):
        def trials(self, rng):
            yield from [rigctl.Trial("air", [rigctl.Phase("air", 0.2)])] * 2

        def enough(self, condition, results):
            return 1 / 0

    with pytest.raises(RunError, match="ZeroDivisionError") as failure:
        rigctl.run(Faulty(), fly_rig, tmp_path / "s.zarr", **SIM)
    named = Path(re.search(r"The traceback is in (.*)\.", str(failure.value))[1])
    for log in (named, run_log_path(tmp_path / "s.zarr", 0)):
        assert "return 1 / 0" in log.read_text(encoding="utf-8")


def test_a_worker_s_traceback_is_kept(tmp_path, monkeypatch):
    from rigctl.core.channels import Worker, result

    (tmp_path / "faulty.py").write_text(
        "from rigctl.core.channels import serve\n"
        "serve(lambda channel: channel.dispatch(lambda message: message.missing, 60))\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    worker = Worker("faulty", "faulty")
    with pytest.raises(RunError, match=re.escape(f"The traceback is in {worker.log_file}")):
        result(worker.request("hello"), 60)
    worker.close()
    assert "message.missing" in worker.log_file.read_text(encoding="utf-8")


def test_the_doctor_bundles_logs_that_hold_the_traffic_that_was_asked_for(
    cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("RIGCTL_LOGS", str(tmp_path / "logs"))
    doctor = "doctor", "--rig", MOUSE / "rig.toml", "--sim", "--speed", "max", "--bundle"
    cli("--log-traffic", *doctor, "help.zip")
    with zipfile.ZipFile(tmp_path / "help.zip") as bundle:
        assert "doctor.json" in bundle.namelist()
        text = b"".join(map(bundle.read, bundle.namelist())).decode()
    assert re.search(r"COM\d+ sent b'.+\n.*COM\d+ received b'", text)


def test_logs_are_bounded_in_size_and_number(tmp_path):
    for k in range(230):
        (tmp_path / f"rigctl_old_{k}.log").touch()
    (tmp_path / "notes.log").touch()
    code = (
        "from rigctl.core import logs; logs.start()\nfor _ in range(30): logs.log.info('x' * 2**20)"
    )
    env = os.environ | {"RIGCTL_LOGS": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=env, check=True)
    assert len(list(tmp_path.glob("rigctl_old_*"))) == 200
    assert 4e6 < sum(path.stat().st_size for path in tmp_path.iterdir()) < 13e6
    assert (tmp_path / "notes.log").exists()


def test_a_log_folder_that_cannot_be_written_stops_nothing(cli, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RIGCTL_LOGS", str(tmp_path / "file" / "logs"))
    rigctl.init("fly", tmp_path)
    options = "--sim --speed max --max-trials 1 --set step_s=0.2 --set interval_s=1 --out s.zarr"
    cli("run", "staircase.toml", "--rig", "rig.toml", *options.split())
    assert rigctl.open_session(tmp_path / "s.zarr").trials_completed == 1
