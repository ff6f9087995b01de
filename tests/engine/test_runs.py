import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import rigctl
from rigctl import Phase, Trial
from rigctl.errors import InputError, RunError, StorageError
from rigctl.protocols import Staircase
from rigctl.report import truth
from support.harness import until

STEPS = Staircase(
    levels_ppm=[60],
    step_s=0.6,
    repeats=4,
    baseline_s=0.2,
    interval_s=0.2,
    delivery={"tuning": False},
)


def run(bench, out=None, **options):
    options = {"sim": True, "speed": "max", "seed": 3, "overrides": bench.overrides} | options
    return rigctl.run(bench.protocol, bench.rig, out or bench.out, **options)


def test_one_seed_gives_one_recording(bench, tmp_path):
    mouse = bench("mouse")
    first, second, other = (
        run(mouse, tmp_path / f"{k}.zarr", seed=s) for k, s in enumerate((3, 3, 4))
    )
    for name, array in first.segments[0].arrays.items():
        assert np.array_equal(array.read(), second.segments[0].arrays[name].read())
    assert first.results == second.results != other.results
    assert mouse.safe_since()


def test_a_real_time_run_shows_results_as_it_goes_and_replays_to_them(bench, tmp_path):
    fly, seen, lengths = bench("fly"), [], []

    def watch(live):
        seen.append(live.results.summary.get("spikes", {}).get("electrode", {}).get("count"))
        if 2 < live.elapsed_s < 8:
            reader = rigctl.open_session(live.path)
            lengths.append(len(reader.signal("pid")))
            assert live.elapsed_s - reader.duration_s < 1.5

    session = run(fly, speed=1, on_progress=watch)
    assert len(set(seen)) >= session.duration_s - 3
    assert lengths == sorted(lengths)
    assert (session.finish_reason, session.trials_completed, session.gaps) == ("completed", 3, [])
    assert rigctl.replay(session, tmp_path / "t.zarr", speed=5).results == session.results


def test_what_was_commanded_is_what_was_delivered_on_other_wiring(fly_rig, tmp_path):
    rewired = {"vials.acetone.valve": {"line": "port0/line17", "active_high": False}}
    rewired |= {"flow.odor.setpoint": "ao3", "flow.odor.setpoint_v": [1, 5], "daq.rate_hz": 10000}
    rewired |= {
        "sensors.pid.channel": "ai9",
        "sensors.pid.ppm_per_v": 30,
        "simulation.board": "USB-6363",
        "simulation.vial_wander": 0,
        "simulation.pid_compression": 0,
    }
    rig = rigctl.load_rig(fly_rig, rewired)
    session = rigctl.run(
        Staircase(repeats=1), rig, tmp_path / "s.zarr", sim=True, speed="max", seed=0
    )
    true = truth.stored(session, 0, "concentration_ppm").read()
    start = round(1000 * session.trials[0].odor_on_s)
    levels = [0, 40, 80, 110, 80, 40, 0]
    assert true[start - 500 :: 2000][:7] == pytest.approx(levels, abs=1.1)  # 1% of the peak
    assert session.signal("pid")[10 * (start - 500) :: 20000][:7] == pytest.approx(levels, abs=1.5)
    assert session.channels["pid"].unit == "ppm"
    assert session.about["rig"]["vials"]["acetone"]["valve"]["active_high"] is False


def test_a_script_without_a_main_guard_runs_its_own_protocol_once(tmp_path):
    for name in ("sim.py", "protocols.py"):
        (tmp_path / name).write_text("raise SystemExit('a lab file shadowed rigctl')")
    script = Path(__file__).parents[2] / "examples" / "own_protocol.py"
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    session = rigctl.open_session(tmp_path / "pulses.zarr")
    assert (done.stdout.count("50 ms"), done.stderr) == (2, "")  # "50 ms" and "250 ms"
    assert session.about["protocol"]["protocol"] == "__main__:Pulses"
    for trial in session.trials:
        assert trial.odor_off_s - trial.odor_on_s == pytest.approx(trial.params["width_s"])


@pytest.fixture(scope="module")
def engine(fly_rig):
    with rigctl.connect(fly_rig, sim=True, speed=5) as connected:
        yield connected


def during(run, index):
    """Wait until a trial's odor is on."""
    until(lambda: len(run.trials) == index and run.condition)
    start = run.trials[-1].stop_s if index else 1
    until(lambda: run.elapsed_s > start + 0.3)


def test_skip_redo_pause_and_notes(engine, tmp_path):
    live = engine.start(STEPS.model_copy(update={"step_s": 2.5}), tmp_path / "s.zarr")
    live.note("first")
    during(live, 0)
    live.skip()
    during(live, 1)
    live.redo()
    live.redo()
    during(live, 2)
    live.pause()
    live.note("électrode <moved>")
    until(lambda: len(live.trials) == 3)
    engine.wait(2)
    live.redo()
    live.unpause()
    session = live.wait()
    assert [(trial.planned, trial.status) for trial in session.trials] == [
        (0, "skipped"), (1, "redone"), (1, "completed"),
        (1, "completed"), (2, "completed"), (3, "completed"),
    ]  # fmt: skip
    assert session.trials[3].start_s - session.trials[2].stop_s >= 2
    assert [note.text for note in session.notes] == [
        "first",
        "Paused.",
        "électrode <moved>",
        "Continued.",
    ]
    assert session.trials[2].start_s < session.notes[2].time_s < session.trials[2].stop_s
    assert len(session.signal("pid", trial=0)) < len(session.signal("pid", trial=2)) / 2


def test_a_redo_comes_next_and_after_the_full_interval(engine, tmp_path):
    live = engine.start(
        STEPS.model_copy(update={"step_s": 1.2, "interval_s": 2}), tmp_path / "s.zarr", max_trials=2
    )
    live.pause()
    engine.wait(2)
    assert live.condition is None
    live.unpause()
    until(lambda: engine.latest("pid", 0.01).mean() > 1)
    live.redo()
    cut, again, last = live.wait().trials
    assert (cut.planned, again.planned, last.planned) == (0, 0, 1)
    assert again.start_s - cut.odor_off_s >= 2 - 1e-9


def test_a_rig_that_records_differently_cannot_resume(engine, fly_rig, tmp_path):
    engine.run(STEPS, tmp_path / "s.zarr", max_trials=1)
    other = rigctl.load_rig(fly_rig, {"daq.rate_hz": 10000, "sensors.pid.ppm_per_v": 40})
    with pytest.raises(InputError, match=r"at 20000 Hz.*pid in V.*at 10000 Hz.*pid in ppm"):
        rigctl.run(STEPS, other, tmp_path / "s.zarr", sim=True, speed="max", resume=True)


def test_stops_at_any_time_count_only_what_ran_and_resume_completes_the_plan(engine, tmp_path):
    out = tmp_path / "s.zarr"
    # At once, in the lead-in, on a trial's start, mid-pulse, and on a trial's end.
    for k, at_s in enumerate([0, 0.5, 1.0, 1.5, 2.0]):
        live = engine.start(STEPS, out, resume=k > 0)
        until(lambda live=live, at_s=at_s: live.elapsed_s >= at_s)
        live.stop()
        assert live.wait().finish_reason == "aborted"
    with pytest.raises(InputError, match="repeats was 4, and is 5"):
        engine.start(STEPS.model_copy(update={"repeats": 5}), out, resume=True)
    session = engine.run(STEPS, out, resume=True)
    assert [trial.planned for trial in session.trials if trial.status == "completed"] == [
        0,
        1,
        2,
        3,
    ]
    assert [trial.index for trial in session.trials] == list(range(len(session.trials)))
    for trial in session.trials:
        assert trial.segment >= 2
        assert trial.stop_s > trial.start_s
        if trial.status == "completed":
            assert session.signal("vials.acetone.command", trial.index).sum() == 600


def test_an_error_in_a_protocol_stops_its_run_but_not_the_next(engine, tmp_path):
    class Flaky(rigctl.Protocol):
        def trials(self, rng):
            recording = (tmp_path / "bad.zarr").exists()  # so it passes the check
            yield Trial("x", [Phase("p", 3, odor="acetone")])
            yield Trial("x", [Phase("p", 1 / (not recording))])

    with pytest.raises(RunError, match="ZeroDivisionError"):
        engine.run(Flaky(), tmp_path / "bad.zarr")
    assert rigctl.open_session(tmp_path / "bad.zarr").finish_reason == "fault"
    assert engine.run(STEPS, tmp_path / "good.zarr", max_trials=1).trials_completed == 1


def test_a_frozen_supervisor_loses_no_sample(bench):
    fly = bench("fly").launch()
    until(fly.odor_is_on)
    fly.processes()["supervisor"].suspend()
    time.sleep(3)
    fly.processes()["supervisor"].resume()
    assert fly.finish()[0] == 0
    session = rigctl.open_session(fly.out)
    true = truth.stored(session, 0, "concentration_ppm").read()
    assert np.corrcoef(session.signal("pid")[10::20], true)[0, 1] > 0.999
    assert (session.trials_completed, session.gaps) == (3, [])


def test_a_run_that_would_not_fit_on_the_disk_never_starts(bench):
    mouse = bench("mouse", {"rig.camera.shape_px": [4096, 4096], "repeats": 200, "pulse_s": 60})
    with pytest.raises(StorageError, match="GB free"):
        run(mouse)
    assert not mouse.out.exists()
    assert mouse.log() == []
