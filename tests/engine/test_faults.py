import numpy as np
import pytest

import rigctl
from rigctl.errors import InputError, RunError


def run(bench, *faults, out=None, speed="max"):
    options = {"sim": True, "speed": speed, "seed": 3, "overrides": bench.overrides}
    return rigctl.run(bench.protocol, bench.rig, out or bench.out, faults=faults, **options)


@pytest.mark.parametrize(
    ("kind", "fault", "message"),
    [
        ("fly", "daq-overflow@2", "input samples were lost"),
        ("fly", "daq-underflow@2", "outputs ran out"),
        ("fly", "stalled-source@2", "stopped moving samples"),
        ("fly", "stuck-valve@2", "the odor did not stop"),
        ("fly", "full-disk@2", "No space left"),
        ("mouse", "unplugged-serial@2.5", "COM3 has gone.*\nCheck the rig by hand"),
        ("mouse", "garbled-replies@2.5", "the Teensy on COM3 answers"),
        ("mouse", "stalled-camera@2.5", "no frame has come"),
        ("mouse", "stuck-valve@0", "odor came before the valve opened"),
    ],
)
def test_a_fault_stops_the_run_safely_and_keeps_the_data(bench, kind, fault, message):
    rig = bench(kind, {"repeats": 2} if kind == "mouse" else {})
    with pytest.raises(RunError, match=message):
        run(rig, fault, speed=4 if "disk" in fault else "max")
    session = rigctl.open_session(rig.out)
    assert rig.safe_since("board" if "unplugged" in fault else "all")
    assert session.finish_reason == "fault"
    assert session.duration_s >= 1
    assert rigctl.verify(rig.out) == []


@pytest.mark.parametrize(
    ("kind", "fault", "problem"),
    [
        ("fly", "leak", "flow.odor gave"),
        ("fly", "empty-vial", "no odor arrived at pid"),
        ("fly", "dead-pid", "pid was flat"),
        ("mouse", "dead-loopback", "loopback was flat"),
        ("fly", "dead-sensor", "electrode was flat"),
        ("mouse", "dead-sensor", "no sniff came within 0.7 s"),
    ],
)
def test_a_bad_trial_is_kept_left_out_and_replaced_a_bounded_number_of_times(
    bench, kind, fault, problem
):
    rig = bench(
        kind,
        {"rig.quality.max_replacements": 1} | ({"sniff_timeout_s": 0.7} if kind == "mouse" else {}),
    )
    if kind == "fly":
        assert run(rig, f"{fault}@3.8").finish_reason == "incomplete"
    else:  # its first trial is the blank
        with pytest.raises(RunError, match=f"No trial with odor was completed.*{problem}"):
            run(rig, f"{fault}@4")
    session = rigctl.open_session(rig.out)
    first, *rest = session.trials
    assert first.status == "completed"
    assert sorted(trial.planned for trial in rest) == ([1, 1, 2, 2] if kind == "fly" else [1, 1])
    for trial in rest:
        assert trial.status == "bad"
        assert problem in trial.problems[0]
        assert len(session.signal("pid", trial.index))
    if kind == "fly":
        assert session.results["lnp"]["electrode"]["fit_s"] == pytest.approx(1.5 - 0.299)
        assert "stayed bad" in session.finish_message
    assert rig.safe_since()


def test_dropped_frames_spoil_their_own_burst_only(bench, tmp_path):
    session = run(bench("mouse"), "dropped-frames@2", "garbled-reply@2")
    bad, *good = session.trials
    (gap,), times = session.gaps, session.frame_times_s
    assert (bad.status, [trial.status for trial in good]) == ("bad", ["completed"] * 2)
    assert bad.start_s < gap.time_s < gap.stop_s < bad.stop_s
    assert np.nanmin(times) > bad.stop_s
    assert np.isnan(times).sum() == session.segments[0].log.bursts[0].n_exposures - 3
    assert rigctl.replay(session, tmp_path / "t.zarr").info()["gaps"] == session.info()["gaps"]


def test_a_slow_disk_and_a_failing_analysis_cost_no_sample_and_no_result(bench, tmp_path):
    fly = bench("fly")
    calm = run(fly, out=tmp_path / "calm.zarr", speed=12.5)
    rough = run(fly, "slow-disk@2", "frozen-analysis@1", "crashed-analysis@6", speed=12.5)
    assert np.array_equal(rough.signal("electrode"), calm.signal("electrode"))
    assert rough.results == calm.results


def test_a_fault_that_cannot_happen_is_refused(bench):
    fly = bench("fly")
    for fault, message in [
        ("leek@1", 'mean "leak"'),
        ("leak", "leak@12.5"),
        ("dropped-frames@1", "no device"),
    ]:
        with pytest.raises(InputError, match=message):
            run(fly, fault)
    assert not fly.out.exists()
