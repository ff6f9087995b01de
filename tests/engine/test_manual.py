import numpy as np
import pytest

import rigctl
from rigctl.errors import InterlockError, RunError
from rigctl.protocols import OdorPanel


def test_manual_control_is_recorded_and_held_by_the_interlocks(bench, mouse_rig):
    mouse = bench("mouse")
    rig = rigctl.load_rig(mouse_rig, {"vials.hexanal.valve.max_on_s": 2})
    with rigctl.connect(rig, sim=True, speed="max") as engine:
        live = engine.start_recording(mouse.out, camera=True)
        with pytest.raises(InterlockError, match="outside its limits"):
            engine.set_flow("odor", 101)
        engine.set_flow("odor", 25)
        engine.open_vial("hexanal")
        engine.set_final_valve(True)
        engine.wait(1.5)
        assert engine.latest("pid", 0.1).mean() == pytest.approx(
            0.05 + 0.025 * 200 * 25 / 975, rel=0.03
        )
        assert engine.latest_frame().shape == (64, 64)
        for refused in (
            lambda: engine.open_vial("benzaldehyde"),
            lambda: engine.set_flow("air", 0),
        ):
            with pytest.raises(InterlockError):
                refused()
        engine.wait(1)
        assert not mouse.odor_is_on()
        with pytest.raises(InterlockError, match="vial_gap_s"):
            engine.open_vial("benzaldehyde")
        live.finish()
        session = live.wait()

        engine.wait(1)
        engine.open_vial("benzaldehyde")
        engine.wait(0.5)
        engine.stop()
        assert mouse.safe_since()
        engine.wait(1)
        engine.open_vial("benzaldehyde")
        engine.set_final_valve(True)
        engine.wait(0.5)
        assert mouse.odor_is_on()
    assert mouse.safe_since()
    assert 1800 < session.signal("vials.hexanal.command").sum() <= 2000
    assert "max_on_s" in session.notes[0].text
    assert (session.finish_reason, session.gaps) == ("completed", [])
    assert np.isfinite(session.frame_times_s).all()


def test_a_timed_recording_and_a_protocol_share_a_connection(bench, mouse_rig, tmp_path):
    mouse = bench("mouse")
    with rigctl.connect(mouse_rig, sim=True, speed="max") as engine:
        with pytest.raises(RunError, match="Another rigctl is using"):
            rigctl.connect(mouse_rig, sim=True)
        engine.set_camera(True)
        engine.wait(0.7)
        assert len(engine.record(mouse.out, 2, camera=True).frames) == pytest.approx(200, abs=15)
        # A pulse shorter than the output queue still has its length.
        live = engine.start(
            OdorPanel(odors=["hexanal"], pulse_s=0.05, repeats=3), tmp_path / "p.zarr"
        )
        with pytest.raises(RunError, match="protocol is running"):
            engine.open_vial("hexanal")
        trials = live.wait().trials
    assert [(t.status, round(t.odor_off_s - t.odor_on_s, 6)) for t in trials] == [
        ("completed", 0.05)
    ] * 6
