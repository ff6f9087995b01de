"""Whole experiments on other people's hardware."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rigctl
from rigctl.errors import InputError, RunError
from rigctl.protocols import OdorPanel, Staircase, WhiteNoise
from rigctl.protocols.starters import MOUSE
from rigctl.report import truth
from rigctl.report.ephys import true_rate
from support.harness import SHORT, until
from support.plugins import search_path
from support.spike_sync import errors_ms

EXAMPLES = Path(__file__).parents[2] / "examples"
FAST = {"sim": True, "speed": "max", "seed": 5}


def delivered(session):
    """The true concentration at the end of each trial's odor."""
    true = truth.stored(session, 0, "concentration_ppm").read()
    return [true[round(1000 * trial.odor_off_s)] for trial in session.trials]


@pytest.mark.parametrize(
    ("rig", "changes"),
    [
        (EXAMPLES / "rigs/ni-only.toml", {"rig.simulation.board": "USB-6229"}),
        (
            EXAMPLES / "rigs/alicat.toml",
            {"rig.camera.trigger_pin": "PFI3", "rig.camera.rate_hz": 60},
        ),
        (MOUSE / "rig.toml", {}),
    ],
)
def test_one_panel_runs_on_ni_alicat_and_teensy_rigs(tmp_path, rig, changes):
    changes = SHORT["mouse"][1] | {"dilutions": [0.02, 0.08]} | changes
    session = rigctl.run(
        MOUSE / "odor-panel.toml", rig, tmp_path / "s.zarr", overrides=changes, **FAST
    )
    wanted = {"hexanal 2%": 4, "hexanal 8%": 16, "blank": 0}
    assert delivered(session) == pytest.approx(
        [wanted[t.condition] for t in session.trials],
        abs=0.2,  # the controller's dead band
    )
    assert (session.trials_completed, session.gaps) == (3, [])
    assert session.results["glomeruli"]["hexanal 8%"]["n_responders"] > 0


def test_two_cassettes_and_a_dilutor_reach_below_the_odor_lines_least_flow(tmp_path):
    panel = OdorPanel(
        odors=["limonene", "pinene"], dilutions=[0.002, 0.05], repeats=1, blanks_per_block=0,
        gate="none", preload_s=0, camera=False, after_s=0, interval_s=1,
    )  # fmt: skip
    rig = rigctl.load_rig(EXAMPLES / "rigs/two-cassettes.toml", {"simulation.vial_wander": 0})
    session = rigctl.run(panel, rig, tmp_path / "s.zarr", **FAST)
    assert delivered(session) == pytest.approx(
        [1000 * t.params["dilution"] for t in session.trials], rel=0.025
    )
    assert session.trials_completed == 4


def test_a_board_without_an_output_clock_refuses_noise_but_plays_steps(fly_rig, tmp_path):
    small = {
        "daq.model": "USB-6008",
        "daq.rate_hz": 2000,
        "sensors": {"pid": {"driver": "pid", "channel": "ai0"}},
    }
    rig = rigctl.load_rig(fly_rig, small)
    with pytest.raises(InputError, match="the board has no output clock"):
        rigctl.check(WhiteNoise(), rig)
    session = rigctl.run(Staircase(repeats=1, step_s=0.5), rig, tmp_path / "s.zarr", **FAST)
    true, start = truth.stored(session, 0, "concentration_ppm").read(), session.trials[0].odor_on_s
    assert true[round(1000 * start) + 400 :: 500][:6] == pytest.approx(
        [40, 80, 110, 80, 40, 0], abs=4
    )  # only the level is tuned, not the surge
    assert session.trials_completed == 1


def test_a_recording_starts_on_its_trigger_and_can_be_stopped_while_it_waits(
    bench, fly_rig, tmp_path
):
    fly, steps = bench("fly"), Staircase(repeats=1, step_s=2, levels_ppm=[40])
    rig = rigctl.load_rig(
        fly_rig, {"daq.start_trigger": "PFI0", "simulation.start_trigger_after_s": 6}
    )
    with rigctl.connect(rig, **FAST) as engine:
        waiting = engine.start(steps, tmp_path / "a.zarr")
        until(lambda: waiting.condition)
        waiting.stop()
        assert (waiting.wait().finish_reason, waiting.trials) == ("aborted", [])
        armed_s = fly.log()[-1]["time_s"]
        session = engine.run(steps, tmp_path / "b.zarr")
    assert fly.entry("recording")["time_s"] - armed_s == pytest.approx(6.2, abs=0.3)
    assert session.delivery(0).error < 0.02


def test_a_camera_that_other_software_records_leaves_its_exposure_times(mouse_rig, tmp_path):
    camera = {"driver": "external", "rate_hz": 40, "trigger": "ctr1", "exposure": "ai3"}
    panel = OdorPanel(odors=["hexanal"], repeats=1, interval_s=0)
    session = rigctl.run(
        panel, rigctl.load_rig(mouse_rig, {"camera": camera}), tmp_path / "s.zarr", **FAST
    )
    steps = np.diff(session.exposure_times_s)
    assert (len(session.frames), session.gaps, session.trials_completed) == (0, [], 2)
    assert steps[steps < 0.1] == pytest.approx(0.025)
    assert len(steps) + 1 == pytest.approx(
        40 * session.signal("camera.command").sum() / 1000, abs=2
    )


def test_open_ephys_spikes_land_on_the_daq_clock_and_feed_the_model(tmp_path):
    noise = WhiteNoise(fresh_trials=4, frozen_trials=1, interval_s=1, delivery={"tuning": False})
    rig = EXAMPLES / "rigs/open-ephys.toml"
    session = rigctl.run(noise, rig, tmp_path / "s.zarr", **FAST)
    assert np.abs(errors_ms(session)).max() < 0.1
    predicted = session.derived.array("lnp_0_heldout_predicted_1d")
    assert np.corrcoef(predicted, true_rate.heldout_rate(session, "ab2a"))[0, 1] > 0.85
    assert rigctl.replay(session, tmp_path / "t.zarr", block_s=0.33).results == session.results

    with pytest.raises(RunError, match="no sync pulse comes back"):
        rigctl.run(
            noise,
            rig,
            tmp_path / "u.zarr",
            faults=["dropped-spikes@4", "stalled-spikes@14"],
            **FAST,
        )
    spoilt = rigctl.open_session(tmp_path / "u.zarr")
    assert [trial.status for trial in spoilt.trials] == ["bad", "aborted"]
    assert spoilt.gaps[0].time_s < 4 < spoilt.gaps[0].stop_s


def test_the_self_test_passes_a_healthy_rig_and_finds_what_is_broken(cli, mouse_rig, tmp_path):
    rigctl.init("fly", tmp_path)
    assert "pid rose" in cli(
        "doctor", "--rig", "rig.toml", "--sim", "--self-test", "--speed", "max"
    )
    (saved,) = tmp_path.glob("rigctl-self-test-*.json")
    assert all(finding["ok"] for finding in json.loads(saved.read_text())["findings"])

    rig = rigctl.load_rig(
        mouse_rig, {"vials": {"hexanal": mouse_rig.model_dump()["vials"]["hexanal"]}}
    )
    faults = ["leak@0", "empty-vial@0", "dead-sensor@0", "dropped-frames@0"]
    found = rigctl.doctor(rig, sim=True, self_test=True, speed="max", faults=faults)
    assert {finding.place for finding in found.problems} == {
        "at rest",
        "flow.odor",
        "vials.hexanal",
        "camera",
    }
    assert "final_valve" in {finding.place for finding in found.findings if finding.ok}


def test_a_labs_own_sensor_and_protocol_are_found_by_their_entry_points(tmp_path):
    # What installing the example leaves on the path, made here so that no download is needed.
    rigctl.init("fly", tmp_path)
    (tmp_path / "pairs.toml").write_text('protocol = "paired-pulses"\n')
    with (tmp_path / "rig.toml").open("a") as rig:
        rig.write('[sensors.humidity]\ndriver = "hygrometer"\nchannel = "ai7"\n')
    command = "-m rigctl run pairs.toml --rig rig.toml --out s.zarr --sim --speed max"
    path = search_path(tmp_path)
    subprocess.run(
        [sys.executable, *command.split()],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        check=True,
    )
    session = rigctl.open_session(tmp_path / "s.zarr")
    assert (session.channels["humidity"].unit, session.trials_completed) == ("% RH", 2)
