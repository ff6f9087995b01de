"""The rules by which a change is followed, on the odor path alone."""

import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rigctl
from rigctl.delivery.dose.history import RigHistory, RunHistory
from rigctl.delivery.dose.witnesses import DisagreementError, Witnesses
from rigctl.errors import RunError
from rigctl.protocols import ConcentrationSeries, Staircase, Triangles
from support.rigs import SimulatedPath, deliver

CALIBRATED = {"sensors.pid.ppm_per_v": {"acetone": 40}}
factors = st.floats(-1, 1).map(lambda exponent: 10**exponent) | st.just(1.0)


def doses(protocol, rig, **options):
    """Each trial's true odor over its request, and why the run stopped, if it did."""
    found = []
    try:
        for delivery, true, _ in deliver(protocol, rig, 0, **options):
            found.append(true.sum() / delivery.requested.sum())
    except RunError as error:
        return np.array(found), str(error)
    return np.array(found), None


@given(pid=factors, vial=factors, reference=factors)
def test_whatever_passes_cannot_overdose_unless_the_reference_is_wrong(
    fly_rig, pid, vial, reference
):
    rig = rigctl.load_rig(fly_rig, CALIBRATED)
    witnesses = Witnesses(
        rig, ["acetone"], RunHistory(reference_v=1.0), has_reference=True, stores_ppm=True
    )
    try:
        witnesses.see_reference(pid * reference, 1.0, 0.0)
    except DisagreementError:
        assert not 0.5 <= pid * reference <= 1.15
        return
    seen = pid * vial / witnesses.lamp.at(0)
    least, most = witnesses.strength_range("acetone")
    if least <= seen <= most:
        assert 1 / seen < 1.12  # the flows' correction
        assert vial / seen == pytest.approx(reference)


def test_without_a_reference_a_dimming_lamp_is_not_made_up_for(fly_rig):
    changes = {"sensors.pid.reference": None, "simulation.lamp_loss_per_10_min": 0.6}
    found, stop = doses(Staircase(repeats=40), rigctl.load_rig(fly_rig, CALIBRATED | changes))
    assert "No reference puff" in stop
    assert found.max() < 1.15


def test_without_a_reference_flows_have_a_ceiling_whatever_the_gas_drawn(fly_rig):
    changes = {"sensors.pid.reference": None, "simulation.vial_capacity_scc": 1e9}
    rig = rigctl.load_rig(fly_rig, CALIBRATED | changes | {"simulation.lamp_loss_per_10_min": 0.17})
    long = Staircase(levels_ppm=[150], step_s=10, repeats=120, interval_s=2)
    assert "may stop for a refill" in rigctl.check(long, rig).cautions[0]
    found, stop = doses(long, rig)
    assert "Without a reference" in stop
    assert 1.15 < found.max() < 1.25


def test_with_a_reference_a_fast_lamp_and_a_small_vial_are_both_followed(fly_rig):
    changes = {"simulation.lamp_loss_per_10_min": 0.5, "simulation.vial_capacity_scc": 400}
    found, stop = doses(Staircase(repeats=20), rigctl.load_rig(fly_rig, CALIBRATED | changes))
    assert stop is None
    assert found == pytest.approx(np.ones(20), abs=0.08)


def test_a_reference_that_runs_dry_stops_the_run_before_the_dose_falls_far(fly_rig):
    rig = rigctl.load_rig(fly_rig, CALIBRATED | {"simulation.reference_capacity_scc": 20})
    found, stop = doses(Staircase(repeats=60, step_s=0.5), rig)
    assert stop
    assert found.min() > 0.85


def test_a_vial_that_has_faded_out_of_reach_stops_the_run(fly_rig):
    rig = rigctl.load_rig(fly_rig, CALIBRATED | {"simulation.vial_capacity_scc": 100})
    found, stop = doses(Triangles(shapes=1, repeats=60), rig)
    assert "Refill the vial" in stop
    assert found.min() > 0.87


def test_a_later_program_knows_how_far_a_vial_has_faded_for_a_day(fly_rig, tmp_path, monkeypatch):
    rig = rigctl.load_rig(fly_rig, CALIBRATED | {"simulation.vial_capacity_scc": 300})
    doses(Staircase(repeats=10), rig, history=RigHistory(tmp_path / "rig.json"))
    left = RigHistory(tmp_path / "rig.json").read().strength["acetone"]
    assert left < 0.8
    faded, once = (
        rigctl.load_rig(rig, {"simulation.odors.acetone.strength": left}),
        Staircase(repeats=1),
    )
    for each in (faded, rig):  # as it was left, and refilled
        found, stop = doses(once, each, history=RigHistory(tmp_path / "rig.json"))
        assert (found, stop) == (pytest.approx([1], abs=0.05), None)
    doses(Staircase(repeats=10), rig, history=RigHistory(tmp_path / "rig.json"))
    tomorrow = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert "weak or spent" in doses(once, faded, history=RigHistory(tmp_path / "rig.json"))[1]


def test_one_vial_of_a_mixture_is_not_raised_for_the_fading_of_the_other(fly_rig):
    line = {"driver": "analog", "role": "odor", "full_scale_sccm": 250, "idle_sccm": 50}
    other = {"valve": {"line": "port0/line2"}, "headspace_ppm": 1000, "flow": "second"}
    changes = {"flow.second": line | {"setpoint": "ao2"}, "vials.other": other}
    changes |= {"vials.acetone.flow": "odor", "vials.hexane.flow": "odor"}
    rig = rigctl.load_rig(
        fly_rig, changes | {"sensors.pid.ppm_per_v": {"acetone": 40, "other": 40}}
    )

    class OnlyTheOtherFades(SimulatedPath):
        def __call__(self, rows):
            self._airflow._vials["other"].headspace_ppm *= 0.995
            return super().__call__(rows)

    mixture = ConcentrationSeries(
        levels_ppm=[50], second_odor="other", second_levels_ppm=[45], repeats=70
    )
    acetone = [
        true.sum() / (50 * 500) for _, true, _ in deliver(mixture, rig, 0, OnlyTheOtherFades)
    ]
    assert max(acetone) < 1.2
