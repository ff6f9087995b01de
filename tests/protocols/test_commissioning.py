import json

import numpy as np
import pytest

import rigctl
from rigctl.errors import InputError
from rigctl.protocols import WhiteNoise
from rigctl.sim.twin import settings_for
from support.real_pulses import held_out

QUICK = {"daq.rate_hz": 1000}
FAULTS = {
    "wiring": "swapped-readbacks",
    "flow-steps": "sluggish-flow",
    "leak": "leaky-vial",
    "balance": "unbalanced",
    "carry-over": "dirty-tubing",
    "timing": "long-tubing",
    "flush": "weeping-vial",
    "calibration": "pid-gain",
}


def commission(folder, kind="fly", names=(), changes=None, **options):
    if not (folder / "rig.toml").exists():
        rigctl.init(kind, folder)
    overrides = QUICK | (changes or {})
    return rigctl.commission(
        folder / "rig.toml", names, sim=True, seed=1, speed="max", overrides=overrides, **options
    )


@pytest.mark.slow
@pytest.mark.parametrize(("name", "fault"), FAULTS.items())
def test_each_procedure_finds_its_fault(tmp_path, name, fault):
    (record,) = commission(tmp_path, names=name, faults=[f"{fault}@0"]).records
    assert not record.passed
    plan = rigctl.check(WhiteNoise(), tmp_path / "rig.toml", sim=True)
    assert f"The rig failed {name} " in plan.cautions[0]


@pytest.mark.slow
def test_a_healthy_mouse_rig_passes(tmp_path, mouse_rig):
    vials = {
        k: v for k, v in mouse_rig.model_dump()["vials"].items() if k in ("hexanal", "mineral oil")
    }
    changes = {"vials": vials, "camera": None, "outlet_flow": "wind"}
    changes["sensors.wind"] = {"driver": "voltage", "channel": "ai5"}
    found = commission(tmp_path, "mouse", changes=changes)
    assert [r.procedure for r in found.records if r.passed] == list(FAULTS)[:-1]
    unbalanced = commission(tmp_path, "mouse", "balance", changes, faults=["unbalanced@0"])
    assert not unbalanced.passed


@pytest.mark.slow
def test_a_healthy_rig_passes_and_its_twin_has_its_parameters(tmp_path):
    true = {"tubing_delay_s": 0.03, "analog_flow_lag_s": 0.035, "pid_v_per_ppm": 0.02}
    true["odors"] = {"acetone": {"strength": 0.7, "walls": [[0.25, 0.06], [0.1, 0.6]]}}
    found = commission(tmp_path, changes={"simulation": true})
    assert [r.procedure for r in found.records if r.passed] == list(FAULTS)
    assert found.report.read_text(encoding="utf-8").count("<img") == len(FAULTS)

    rig = tmp_path / "rig.toml"
    with pytest.raises(InputError, match=r"commissioned, this rig could reach \d"):
        rigctl.check(WhiteNoise(), rig, sim=True)
    # The real rig must learn nothing from a rehearsal.
    assert "recorded in volts" in rigctl.check(WhiteNoise(), rig).delivery
    assert rigctl.twin(rig) == {}

    for file in tmp_path.glob("rig.commissioning/*.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"simulated": False}))
    twin = settings_for(rigctl.load_rig(rig))
    acetone = twin.odor("acetone")
    assert twin.flow("odor", analog=True).lag_s == pytest.approx(0.035, rel=0.05)
    assert twin.tubing_delay_s + twin.valve_delay_s == pytest.approx(0.034, abs=0.002)
    assert acetone.strength == pytest.approx(0.7, rel=0.03)
    assert acetone.pid_v_per_ppm == pytest.approx(0.02, rel=0.04)
    assert np.prod(acetone.walls, axis=1).sum() == pytest.approx(0.075, rel=0.25)


@pytest.mark.slow
def test_calibration_gives_ppm_and_a_turned_gain_switch_stops_the_next_run(tmp_path):
    (record,) = commission(tmp_path, names="calibration").records
    assert record.values["v_per_ppm"]["acetone"] == pytest.approx(0.025, rel=0.015)
    options = {"sim": True, "speed": "max", "overrides": {"rig.daq.rate_hz": 1000}}
    with pytest.raises(rigctl.RigctlError, match="or the PID's gain switch"):
        rigctl.run(
            WhiteNoise(),
            rigctl.load_rig(tmp_path / "rig.toml", {"simulation.pid_v_per_ppm": 0.125}),
            tmp_path / "s.zarr",
            **options,
        )
    session = rigctl.open_session(tmp_path / "s.zarr")
    assert (session.trials, session.channels["pid"].unit) == ([], "ppm")
    assert [r["procedure"] for r in session.about["rig"]["commissioning"]] == ["calibration"]

    (file,) = tmp_path.glob("rig.commissioning/*.json")
    file.write_text(file.read_text()[:100])
    with pytest.raises(InputError, match="is damaged"):
        rigctl.load_rig(tmp_path / "rig.toml")


@pytest.mark.parametrize(("odor", "least"), [("acetone", 0.9975), ("linalool", 0.965)])
def test_the_twin_predicts_real_pulses_that_it_was_not_fitted_to(recordings, odor, least):
    assert held_out(recordings / "pid-pulses" / f"{odor}.abf", 1)[0] > least
