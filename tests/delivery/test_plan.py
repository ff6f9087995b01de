import itertools
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rigctl
from rigctl import Phase, Trial
from rigctl.delivery.compile import plumbing
from rigctl.delivery.plan import programs
from rigctl.errors import InputError
from rigctl.model.commissioning import Record
from rigctl.protocols import (
    ConcentrationSeries,
    OdorPanel,
    Plume,
    Staircase,
    Triangles,
    Waveform,
    WhiteNoise,
)


def only(*phases):
    class Only(rigctl.Protocol):
        def trials(self, rng):
            yield Trial("x", phases)

    return Only()


def flows_of(rig, phase):
    return plumbing.flows(rig, plumbing.requests(rig, phase), phase)


@given(ppm=st.floats(4, 260), carrier=st.sampled_from(["fixed", "complementary"]))
def test_the_flows_mix_to_the_concentration_asked_for(fly_rig, ppm, carrier):
    flows, _ = flows_of(fly_rig, Phase("p", 1, odor="acetone", ppm=ppm, carrier=carrier))
    assert 1000 * flows["odor"] / (flows["odor"] + flows["air"]) == pytest.approx(ppm)
    assert flows["air"] == pytest.approx(700 if carrier == "fixed" else 750 - flows["odor"])


@pytest.mark.parametrize(
    ("protocol", "message"),
    [
        (Staircase(levels_ppm=[400]), "asks for 400 ppm, but .* 3.333 to 333.3 ppm"),
        (Staircase(levels_ppm=[1]), "asks for 1 ppm"),
        (Staircase(odor="aceton"), 'Did you mean "acetone"'),
        (Staircase(step_s=30), "longer than its max_on_s"),
        (OdorPanel(odors=["acetone"]), "no .camera."),
        (OdorPanel(odors=["acetone"], camera=False), "final valve|sniff sensor"),
        (only(Phase("p", 1, odor="acetone", ppm=np.ones(999))), "1000 milliseconds"),
        (only(Phase("p", -1)), "lasts -1 s"),
    ],
)
def test_the_fly_rig_refuses(fly_rig, protocol, message):
    with pytest.raises(InputError, match=message):
        rigctl.check(protocol, fly_rig)


@pytest.mark.parametrize(
    ("protocol", "message"),
    [
        (WhiteNoise(odor="hexanal", mean_ppm=5), "too slow to follow"),
        (OdorPanel(odors=["hexanal", "butyric acid"], after_s=0, interval_s=0), "vial_gap_s"),
        (OdorPanel(odors=["hexanal"], dilutions=[0.5]), "0.001 to 0.1 of the total flow"),
    ],
)
def test_the_mouse_rig_refuses(mouse_rig, protocol, message):
    with pytest.raises(InputError, match=message):
        rigctl.check(protocol, mouse_rig)


def test_an_endless_protocol_is_refused_unless_it_is_limited(fly_rig):
    class Endless(rigctl.Protocol):
        def trials(self, rng):
            return itertools.repeat(Trial("x", [Phase("p", 100)]))

    with pytest.raises(InputError, match="past the limit"):
        rigctl.check(Endless(), fly_rig)
    assert rigctl.check(Endless(), fly_rig, max_trials=3).duration_s == 301


def test_an_overlong_protocol_is_refused_before_any_trial_is_compiled(
    fly_rig, monkeypatch, tmp_path
):
    monkeypatch.setattr("rigctl.delivery.plan.compile_trial", None)
    with pytest.raises(InputError, match="past the limit"):
        rigctl.check(Staircase(repeats=20_000), fly_rig)
    with pytest.raises(ValueError, match="past the limit"):
        Plume(repeats=20_000)
    header = ",".join(f"w{k}" for k in range(25))
    (file := tmp_path / "w.csv").write_text(f"time_s,{header}\n0{',9' * 25}\n3600{',9' * 25}")
    with pytest.raises(InputError, match="its waveforms run past the limit"):
        rigctl.check(Waveform(file=file), fly_rig)


def test_commissioned_controllers_must_settle_even_without_tuning(fly_rig):
    slow = {"flows": {"odor": {"lag_s": 0.1, "dead_time_s": 0}}}
    about = {"when": "2027-01-01T00:00Z", "simulated": False, "findings": ()}
    rig = fly_rig.with_record(Record(procedure="flow-steps", values=slow, **about))
    untuned = {"delivery": {"tuning": False}, "repeats": 1}
    with pytest.raises(InputError, match="Commissioning gave its lag as 100 ms"):
        rigctl.check(ConcentrationSeries(**untuned, baseline_s=0.1), rig)
    plan = rigctl.check(ConcentrationSeries(**untuned), rig)
    assert pickle.loads(pickle.dumps(plan)).n_trials == 5  # as the window gets it


def test_serial_controllers_count_as_slow_until_they_are_commissioned(mouse_rig):
    with pytest.raises(InputError, match="Until it is commissioned"):
        rigctl.check(ConcentrationSeries(odor="hexanal", levels_ppm=[2], baseline_s=0.1), mouse_rig)


def test_the_estimates_match_a_recording(mouse_session):
    about = mouse_session.about
    panel = OdorPanel(
        **{key: value for key, value in about["protocol"].items() if key != "protocol"}
    )
    plan = rigctl.check(panel, rigctl.Rig(**about["rig"]))
    arrays = mouse_session.segments[0].arrays.values()
    assert plan.duration_s == pytest.approx(mouse_session.duration_s, rel=0.1)
    assert plan.disk_bytes == pytest.approx(
        sum(len(a) * a.stream.row_bytes for a in arrays), rel=0.15
    )


def test_a_triangle_ends_without_a_puff_while_its_valve_shuts(fly_rig):
    (program,) = programs(Triangles(shapes=1, repeats=1), fly_rig, 0, None)
    rows = np.concatenate([step.render(0, step.n_ticks) for step in program.steps])
    assert len(rows) == 8000
    assert rows[2999:3050, 1] == pytest.approx(2.5)  # the odor line's least flow
    assert rows[3050, 1] == 50


@given(dilution=st.floats(0.0011, 0.09), carrier=st.sampled_from(["fixed", "complementary"]))
def test_the_dilutor_gives_the_dilution_asked_for(dilution, carrier):
    rig = rigctl.load_rig(Path(__file__).parents[2] / "examples/rigs/two-cassettes.toml")
    flows, _ = flows_of(rig, Phase("p", 1, odor="pinene", dilution=dilution, carrier=carrier))
    supply, drawn = 500 + flows["odor2"] + flows["air2"], flows.get("vacuum", 0)
    mixed = flows["odor2"] / supply * (supply - drawn) / (supply - drawn + flows.get("makeup", 0))
    assert mixed == pytest.approx(dilution)
