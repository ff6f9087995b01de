import threading

import numpy as np
import pytest

import rigctl
from rigctl.engine.diagnostics import health
from rigctl.engine.supervisor import engine
from rigctl.engine.supervisor.connection import Stopped


def test_the_last_seconds_equal_a_recording_and_a_stop_divides_them(mouse_rig, tmp_path):
    with rigctl.connect(mouse_rig, sim=True, speed="max", seed=1, faults=["dead-sensor@4"]) as rig:
        recording = rig.start_recording(tmp_path / "whole.zarr", camera=True)
        rig.puff("hexanal", 0.3)
        rig.wait(1.5)
        recording.finish()
        whole = recording.wait()
        assert health.problems(rig) == {}

        guard = rig.until_stopped()
        rig.stop()
        with pytest.raises(Stopped), guard:
            rig.open_vial("hexanal")
        rig.set_camera(True)
        rig.wait(3)
        assert list(health.problems(rig)) == ["sensors.sniff"]
        recent = rig.save_recent(tmp_path / "recent.zarr", subject={"id": "m1"})
        short = rig.save_recent(tmp_path / "short.zarr", 2)

    assert (len(recent.segments), recent.gaps, recent.subject.id) == (2, [], "m1")
    assert rigctl.verify(recent.path) == []
    assert recent.signal("final_valve.command").sum() == pytest.approx(
        300, abs=125
    )  # a step of the clock
    n = len(whole.frames)
    assert np.array_equal(recent.frames[:n], whole.frames[:])
    shifts_s = recent.frame_times_s[:n] - whole.frame_times_s
    assert np.ptp(shifts_s) < 1e-9
    sniff, first = whole.signal("sniff"), round(shifts_s[0] * whole.rate_hz("sniff"))
    assert np.array_equal(recent.signal("sniff")[first : first + len(sniff)], sniff)
    assert short.duration_s == 2
    assert np.isfinite(short.frame_times_s).sum() > 100


def test_a_stop_reaches_a_recording_that_starts_after_it(fly_rig, tmp_path, monkeypatch):
    """Commissioning waits for its own recordings, so the stop cannot be left until it returns."""
    create = engine.create_segment

    def slow_disk(*args):
        stopper = threading.Thread(target=rig.stop)
        stopper.start()
        stopper.join()
        return create(*args)

    monkeypatch.setattr(engine, "create_segment", slow_disk)
    with rigctl.connect(fly_rig, sim=True, speed="max", seed=1) as rig, rig.until_stopped():
        assert rig.record(tmp_path / "s.zarr", 20).finish_reason == "aborted"
