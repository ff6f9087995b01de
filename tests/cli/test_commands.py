import os
import signal
import subprocess
import sys
from ctypes.util import find_library
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer.core

import rigctl
from rigctl.cli import main
from rigctl.cli.rig import demo
from rigctl.protocols.starters import FLY, MOUSE
from support.harness import SHORT

FILES = {"fly": FLY, "mouse": MOUSE}
RUN = ("run", "fly/staircase.toml", "--rig", "fly/rig.toml", "--out", "s.zarr")


@pytest.fixture
def starters(tmp_path):
    rigctl.init("fly", tmp_path / "fly")


def test_the_demo_writes_both_reports(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for kind, (protocol, changes) in demo.DEMOS.items():
        assert rigctl.check(FILES[kind] / protocol, FILES[kind] / "rig.toml", overrides=changes)
        monkeypatch.setitem(demo.DEMOS, kind, SHORT[kind])
    demo.command()
    for kind, finding in (("fly", "held-out r"), ("mouse", "primacy set")):
        assert finding in (tmp_path / f"rigctl-demo/{kind}/report/report.html").read_text("utf-8")
    assert "already exists" in cli("demo", "fly", "--out", "rigctl-demo", ok=False)


@pytest.mark.usefixtures("starters")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*RUN, "--sim", "--set", "repeets=2"), 'repeets: unknown key. Did you mean "repeats"?'),
        ((*RUN, "--sim", "--set", "step_s=2 ms"), "not '2 ms'. Give a bare number, in seconds."),
        ((*RUN, "--speed", "max"), "need --sim"),
        (("run", "gone.toml", *RUN[2:]), "gone.toml: there is no such protocol file."),
        (
            ("import", "--out", "s.zarr", "--sniff", "gone.csv:x"),
            "gone.csv: there is no such file.",
        ),
        (("info", "s.zarr"), "s.zarr: there is no such session."),
    ],
)
def test_a_mistake_gives_one_line_and_creates_nothing(cli, tmp_path, arguments, message):
    (line,) = cli(*arguments, ok=False).splitlines()
    assert message in line
    assert [path.name for path in tmp_path.iterdir()] == ["fly"]


@pytest.mark.usefixtures("starters")
@pytest.mark.skipif(
    bool(find_library("nidaqmx") or find_library("nicaiu")), reason="would drive real hardware"
)
def test_an_absent_ni_driver_is_explained(cli, tmp_path):
    (line,) = cli(*RUN, ok=False).splitlines()
    assert "the NI-DAQmx driver is not installed" in line
    assert not (tmp_path / "s.zarr").exists()


@pytest.mark.usefixtures("starters")
def test_nothing_is_ever_overwritten(cli, tmp_path, fly_session):
    (tmp_path / "s.zarr").mkdir()
    (tmp_path / "s.zarr/precious").write_text("data")
    (tmp_path / "fly/rig.toml").write_text(
        mine := (tmp_path / "fly/rig.toml").read_text() + "# mine"
    )
    for arguments in (
        (*RUN, "--sim"),
        ("replay", fly_session.path, "--out", "s.zarr"),
        ("analyze", fly_session.path, "--out", "s.zarr"),
        ("import", "--out", "s.zarr", "--spikes", "x.csv"),
        ("init", "mouse", "fly"),
    ):
        assert "already exists" in cli(*arguments, ok=False)
    assert [path.name for path in (tmp_path / "s.zarr").iterdir()] == ["precious"]
    assert (tmp_path / "fly/rig.toml").read_text() == mine
    assert not (tmp_path / "fly/odor-panel.toml").exists()


def test_replay_takes_only_analysis_settings(cli, fly_session):
    assert "unknown key" in cli(
        "replay", fly_session.path, "--out", "t.zarr", "--set", "contrast=1", ok=False
    )


def test_help_and_the_core_load_nothing_heavy():
    code = "import sys, rigctl.cli; assert 'numpy' not in sys.modules; "
    code += "import rigctl.api.rig; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"PyQt5", "scipy", "pandas", "matplotlib", "tensorstore"} & set(
        loaded.stdout.split()
    )


@pytest.fixture
def on_windows(tmp_path, monkeypatch):
    """Runs a command as typer does on Windows, whose shells expand nothing."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def call(*args):
        monkeypatch.setattr(sys, "argv", ["rigctl", *args])
        with pytest.raises(SystemExit) as ended:
            main()
        assert ended.value.code == 0

    return call


def test_on_windows_a_pattern_stays_one_source(on_windows, tmp_path):
    for k in (1, 2):
        (tmp_path / f"trial{k}.csv").write_text("pid\n" + "0\n1\n" * 50)
    on_windows("import", "--out", "s.zarr", "--stimulus", "trial*.csv", "--rate", "1000")
    assert len(rigctl.open_session("s.zarr").trials) == 2


def test_on_windows_a_pattern_of_sessions_and_a_home_folder_are_expanded(
    on_windows, tmp_path, monkeypatch
):
    calls = []
    monkeypatch.setattr(rigctl, "analyze", lambda *args, **_: calls.append(args))
    for name in ("b.zarr", "a.zarr", "c[1].zarr", "c1.zarr"):
        (tmp_path / name).mkdir()
    on_windows("analyze", "?.zarr", "c[1].zarr", "--out", "~/report")
    assert calls == [(["a.zarr", "b.zarr", "c[1].zarr"], Path.home() / "report")]


def test_help_cuts_no_summary_short_and_the_version_is_told(cli):
    assert "..." not in cli("--help").partition("Commands:")[2]
    assert cli("--version") == f"rigctl {rigctl.__version__}\n"
