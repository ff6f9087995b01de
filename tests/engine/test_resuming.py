"""A session stays one thing: through a resume, and through a rename while it is recorded."""

import shutil
import sys

import pytest

import rigctl
from rigctl.errors import InputError, RunError
from rigctl.protocols.starters import FLY
from rigctl.storage import nodes

SIM = {"sim": True, "speed": "max"}
WAVEFORM = 'protocol = "waveform"\nfile = "w.csv"\nrepeats = 3\ninterval_s = 0.5\n'
WAVEFORM += "[delivery]\ntuning = false\n"


def write_waveform(folder, peak_ppm):
    (folder / "w.csv").write_text(f"time_s,bump\n0,10\n0.3,{peak_ppm}\n0.6,10\n")


@pytest.fixture(scope="module")
def begun(tmp_path_factory):
    folder = tmp_path_factory.mktemp("begun")
    (folder / "p.toml").write_text(WAVEFORM)
    write_waveform(folder, 37)
    subject = {"id": "fly1", "cell": "ab3"}
    rigctl.run(
        folder / "p.toml", FLY / "rig.toml", folder / "s.zarr", max_trials=1, subject=subject, **SIM
    )
    return folder


@pytest.fixture
def resume(begun, tmp_path):
    write_waveform(begun, 37)
    out = shutil.copytree(begun / "s.zarr", tmp_path / "s.zarr")

    def call(overrides=None):
        return rigctl.run(
            begun / "p.toml", FLY / "rig.toml", out, resume=True, overrides=overrides, **SIM
        )

    return call


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("subject.id", "fly2"),
        ("subject.cell", "ab2"),
        ("subject.genotype", "Orco"),
        ("rig.vials.acetone.odor", "ethyl acetate"),
        ("rig.vials.acetone.headspace_ppm", 2000),
        ("rig.sensors.pid.gain", 5),
    ],
)
def test_another_animal_odor_or_signal_is_refused(resume, tmp_path, key, value):
    with pytest.raises(InputError, match=f"cannot be resumed.*({key.removeprefix('rig.')}|bump)"):
        resume({key: value})
    assert len(rigctl.open_session(tmp_path / "s.zarr").segments) == 1


@pytest.mark.parametrize("has_digests", [True, False])
def test_an_edited_waveform_file_is_refused(resume, begun, tmp_path, has_digests):
    if not has_digests:  # as in the first sessions of format 1
        segment = rigctl.open_session(tmp_path / "s.zarr").segments[0]
        nodes.write_group(segment.path, segment.about | {"trial_digests": None})
    write_waveform(begun, 188)
    with pytest.raises(InputError, match="now asks for something else in bump"):
        resume()
    write_waveform(begun, 37)
    assert resume().trials_completed == 3


def test_other_wiring_and_an_unused_vial_may_change(resume):
    changes = {"rig.vials.acetone.valve.line": "port0/line5", "rig.sensors.electrode.gain": 500}
    changes |= {"rig.sensors.pid.channel": "ai7", "rig.vials.hexane.headspace_ppm": 10}
    session = resume(changes | {"subject.id": "fly1", "subject.experimenter": "the night shift"})
    assert (session.trials_completed, session.subject.cell) == (3, "ab3")
    assert session.segments[1].about["subject"]["experimenter"] == "the night shift"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows refuses the rename")
@pytest.mark.parametrize("renamed", ["day/s.zarr", "day"])
def test_a_renamed_session_goes_on_in_its_new_place(bench, tmp_path, renamed):
    fly, old, new = bench("fly"), tmp_path / renamed, tmp_path / "new"

    def rename(run):
        if run.trials and not new.exists():
            old.rename(new)

    options = {"sim": True, "speed": 4, "overrides": fly.overrides, "on_progress": rename}
    session = rigctl.run(fly.protocol, fly.rig, tmp_path / "day/s.zarr", **options)
    assert session.path == (new / "s.zarr" if renamed == "day" else new)
    assert not old.exists()
    assert (session.finish_reason, session.trials_completed) == ("completed", 3)
    assert all(session.delivery(trial.index) for trial in session.trials)
    assert session.derived.complete
    assert rigctl.verify(session.path) == []


@pytest.mark.skipif(sys.platform == "win32", reason="Windows refuses the deletion")
def test_a_deleted_session_stops_its_run(bench):
    fly = bench("fly", {"frozen_trials": 20})

    def delete(run):
        if run.trials and not run.end:
            shutil.rmtree(fly.out, ignore_errors=True)

    with pytest.raises(RunError, match=r"has been deleted|cannot be stored|No such file"):
        rigctl.run(
            fly.protocol,
            fly.rig,
            fly.out,
            sim=True,
            speed=4,
            overrides=fly.overrides,
            on_progress=delete,
        )
    assert fly.safe_since()
    assert sum(entry["output"] == "port0/line0" for entry in fly.log()) <= 4
