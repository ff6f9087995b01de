"""Against the simulator's true concentration, on rigs that the courier knows nothing of."""

from datetime import datetime

import numpy as np
import pytest

import rigctl
from rigctl.analysis import fidelity
from rigctl.errors import InputError, RunError
from rigctl.model.commissioning import Record
from rigctl.protocols import (
    ConcentrationSeries,
    PulseTrain,
    Staircase,
    Triangles,
    Waveform,
    WhiteNoise,
)
from rigctl.protocols.starters import MOUSE
from rigctl.sim.physics.pid import Pid
from support import tuning_errors
from support.other_plant import OtherPlant
from support.rigs import SimulatedPath, deliver, drawn

# For tests of the tuner's own precision, which a wandering vial and a curved PID would hide.
STEADY = {"simulation.vial_wander": 0, "simulation.pid_compression": 0}
STEADY |= {"simulation.reference_capacity_scc": 1e6}


@pytest.mark.parametrize("plant", [SimulatedPath, OtherPlant])
def test_shapes_come_within_three_percent_and_closer_than_by_a_static_calibration(plant):
    for _, _, tuned, static in tuning_errors.shapes(3, triangles=2, plant=plant):
        assert tuned < 0.03
        assert static > 1.5 * tuned


def test_on_a_steady_and_linear_rig_shapes_come_within_one_percent():
    rig, shapes = rigctl.load_rig(drawn(3), STEADY), Triangles(shapes=2, repeats=5)
    assert tuning_errors.errors(shapes, rig, 3, SimulatedPath)[:, -1].max() < 0.01


@pytest.mark.slow
def test_frozen_repeats_hold_though_the_vial_and_the_lamp_fade(fly_rig):
    # Five times the usual fading, so that twelve repeats show what sixty would.
    fading = {"simulation.vial_capacity_scc": 640, "simulation.lamp_loss_per_10_min": 0.1}
    rig, spreads = rigctl.load_rig(fly_rig, STEADY | fading), {}
    for name, delivery in (("on", {"reference_every_s": 12}), ("blind", {"reference": False})):
        protocol = WhiteNoise(fresh_trials=0, frozen_trials=12, delivery=delivery)
        played = tuning_errors.noise(protocol, rig, 0)[2:]
        spreads[name] = np.sqrt(np.mean(fidelity.deviations(played, rate_hz=1000) ** 2))
    assert spreads["on"] < 0.005 < spreads["blind"]


@pytest.mark.slow
def test_an_untuned_vial_loses_13_percent_over_60_noise_trials(fly_rig):
    protocol = WhiteNoise(fresh_trials=0, frozen_trials=61, interval_s=0.1, **tuning_errors.UNTUNED)
    played = tuning_errors.noise(protocol, rigctl.load_rig(fly_rig, STEADY), 0)
    assert played[-1].mean() / played[0].mean() == pytest.approx(0.87, abs=0.005)


@pytest.mark.slow
def test_noise_has_its_mean_and_contrast_and_a_flat_spectrum():
    mean, contrast, range_db = tuning_errors.flatness(4, 102, 0.35, trials=4)
    assert abs(mean) < 0.02
    assert abs(contrast) < 0.05
    assert range_db < 3


@pytest.mark.parametrize("lag_s", [0.03, 0.1])
def test_a_slow_rig_refuses_noise_and_states_its_bandwidth(fly_rig, lag_s):
    rig = rigctl.load_rig(fly_rig, {"simulation.analog_flow_lag_s": lag_s})
    with pytest.raises(InputError, match=r"needs about (29|30) Hz") as refusal:
        next(deliver(WhiteNoise(), rig, 0))
    reach_hz = float(str(refusal.value).split("could reach ")[1].split()[0])
    first_order_hz = np.sqrt(1 / 0.3**2 - 1) / (2 * np.pi * lag_s)
    assert 0.7 * first_order_hz < reach_hz < first_order_hz
    slow = WhiteNoise(bandwidth_hz=int(reach_hz), contrast=0.2, fresh_trials=1, frozen_trials=0)
    ((_, true, _),) = deliver(slow, rig, 0)
    assert true[2000:10000].std() == pytest.approx(0.2 * 66, rel=0.05)


def calibrated_at(rig, strength):
    """A rig whose acetone is not as labelled, and was so when it was calibrated."""
    found = {"acetone": {"was": ["acetone", 1000, 50 / 750], "headspace_ppm": 1000 * strength}}
    values = {"gain": 1, "v_per_ppm": {"acetone": 0.025}, "vials": found}
    when = datetime.now().astimezone()
    record = Record(procedure="calibration", when=when, simulated=True, findings=(), values=values)
    return rigctl.load_rig(rig, {"simulation.odors.acetone.strength": strength}).with_record(record)


def test_a_calibrated_vial_that_is_too_weak_is_refused_with_its_range(fly_rig):
    with pytest.raises(InputError, match=r"can give 1\.\d+ to 1[36]\d\.?\d* ppm"):
        next(deliver(Triangles(), calibrated_at(fly_rig, 0.5), 0))


@pytest.mark.slow
def test_a_vial_that_fades_out_of_reach_never_drives_a_flow_past_its_limit(fly_rig):
    rig = rigctl.load_rig(fly_rig, {"simulation.vial_capacity_scc": 60})
    errors = [delivery.error for delivery, *_ in deliver(Triangles(shapes=1, repeats=10), rig, 0)]
    assert errors[-1] > 0.05  # the interlocks, in `prepare`, have passed every trial


@pytest.mark.parametrize("protocol", [ConcentrationSeries(repeats=1), PulseTrain(repeats=2)])
def test_pulses_have_the_height_asked_for_from_a_vial_that_is_not_as_labelled(fly_rig, protocol):
    for delivery, true, _ in deliver(protocol, calibrated_at(fly_rig, 0.7), 0):
        assert (delivery.unit, delivery.tuning) == ("ppm", "level")
        height = np.median(true[true > 0.7 * true.max()])
        assert height == pytest.approx(delivery.requested.max(), rel=0.1)


def test_brief_pulses_are_not_raised_for_a_slow_controller_that_they_never_pass(fly_rig):
    rig = rigctl.load_rig(fly_rig, {"simulation.analog_flow_lag_s": 0.1})
    ((_, true, _),) = deliver(PulseTrain(ppm=40, rates_hz=[2], pulses=3, repeats=1), rig, 0)
    assert true.max() == pytest.approx(40, rel=0.1)


@pytest.mark.parametrize(
    "protocol",
    [Triangles(shapes=1, peak_ppm=40, repeats=5), ConcentrationSeries(levels_ppm=[40], repeats=5)],
)
def test_a_pid_that_is_knocked_aside_stops_the_run_and_brings_no_overdose(
    fly_rig, protocol, monkeypatch
):
    peaks, sense = [], Pid.advance
    monkeypatch.setattr(
        Pid, "advance", lambda pid, ppm, faults: sense(pid, ppm * (0.7 if peaks[1:] else 1), faults)
    )
    trials = deliver(protocol, rigctl.load_rig(fly_rig), 0)
    peaks.extend(next(trials)[1].max() for _ in range(2))
    with pytest.raises(RunError, match=r"read 0\.[67]\d times the expected level"):
        next(trials)
    assert peaks == pytest.approx([40] * 2, rel=0.1)


def test_a_draught_at_the_pid_is_not_made_up_for_in_the_next_trial(fly_rig, monkeypatch):
    peaks, sense = [], Pid.advance

    def draughty(pid, ppm, faults):
        lost = (len(peaks) == 1) & (abs(np.arange(ppm.shape[1]) - 2000) < 12)
        return sense(pid, ppm * ~lost, faults)

    monkeypatch.setattr(Pid, "advance", draughty)
    protocol = Triangles(shapes=1, peak_ppm=80, repeats=3)
    for _, true, _ in deliver(protocol, rigctl.load_rig(fly_rig, STEADY), 0):
        peaks.append(true.max())
    assert peaks == pytest.approx([80] * 3, rel=0.03)


@pytest.mark.slow
def test_pulses_through_serial_controllers_and_a_final_valve_reach_their_height(tmp_path):
    rig = rigctl.load_rig(MOUSE / "rig.toml", {"camera": None})
    protocol = ConcentrationSeries(odor="2-heptanone", levels_ppm=[6, 15], repeats=1, interval_s=1)
    session = rigctl.run(protocol, rig, tmp_path / "s.zarr", sim=True, speed="max", seed=0)
    true = session.as_zarr()["truth/0/concentration_ppm"][:]
    peaks = [true[round(1000 * t.start_s) : round(1000 * t.stop_s)].max() for t in session.trials]
    assert peaks == pytest.approx([t.params["ppm"] for t in session.trials], rel=0.1)


def test_a_probe_that_a_valve_may_not_give_is_refused_before_the_run(fly_rig):
    rig = rigctl.load_rig(fly_rig, {"vials.acetone.valve.max_on_s": 2})
    with pytest.raises(InputError, match=r"probe opens vials\.acetone for 3 s"):
        rigctl.check(ConcentrationSeries(), rig)


def test_a_mixture_gives_each_odor_its_waveform_at_a_constant_total_flow(fly_rig):
    line = {"driver": "analog", "role": "odor", "full_scale_sccm": 250, "idle_sccm": 50}
    second = {"flow.second": line | {"setpoint": "ao2"}, "vials.hexane.flow": "second"}
    second |= {"vials.acetone.flow": "odor", "sensors.pid.reference": None}
    rig = rigctl.load_rig(fly_rig, second | {"sensors.pid.ppm_per_v": {"acetone": 40}})
    ramp = np.linspace(20, 80, 2000)

    class Morph(rigctl.Protocol):
        def trials(self, rng):
            other = rigctl.Component("hexane", ppm=3 * ramp[::-1])
            mix = rigctl.Phase("mix", 2, odor="acetone", ppm=ramp, mixed_with=[other])
            yield rigctl.Trial("mix", [rigctl.Phase("air", 1), mix, rigctl.Phase("air", 2)])

    ((delivery, true, _),) = deliver(Morph(), rig, 0)
    assert delivery.unit == "V"  # the PID cannot tell the two apart
    assert delivery.error < 0.03
    assert true[1100:2900] == pytest.approx(ramp[100:-100], abs=2.5)
    with pytest.raises(InputError, match="an odor line for each"):
        rigctl.check(Morph(), fly_rig)


def test_a_waveform_from_a_file_equals_that_from_a_function(tmp_path):
    (tmp_path / "w.csv").write_text("time_ms,bump (ppb)\n0,0\n400,90000\n1000,0\n")
    (tmp_path / "p.toml").write_text('protocol = "waveform"\nfile = "w.csv"\nrepeats = 2\n')
    function = Waveform(
        function=lambda t: np.interp(t, [0, 0.4, 1], [0, 90, 0]), duration_s=1, repeats=2
    )
    (*_, (delivery, first, _)), (*_, (_, second, _)) = (
        deliver(p, drawn(1), 0) for p in (rigctl.load_protocol(tmp_path / "p.toml"), function)
    )
    assert first == pytest.approx(second, abs=1e-3)
    assert delivery.condition == "bump"
    assert delivery.error < 0.01


@pytest.mark.slow
def test_a_calibrated_run_stores_ppm_its_volts_and_its_delivery(tmp_path, fly_rig):
    changes = {"sensors.pid.ppm_per_v": {"acetone": 40}, "daq.rate_hz": 5000}
    changes |= {"simulation.lamp_loss_per_10_min": 0.5, "simulation.odors.acetone.strength": 0.95}
    changes |= STEADY
    rig, out = rigctl.load_rig(fly_rig, changes), tmp_path / "s.zarr"
    protocol = Staircase(step_s=0.5, repeats=4, interval_s=3, delivery={"reference_every_s": 1})
    rigctl.run(protocol, rig, out, sim=True, speed="max", max_trials=3, seed=0)
    session = rigctl.open_session(out)
    assert [p.purpose for p in session.puffs] == [*["reference", "probe"] * 2, *["reference"] * 3]
    assert [trial.index for trial in session.trials] == [0, 1, 2]
    planned_s = rigctl.check(protocol, rig, max_trials=3).duration_s
    played_s = sum(each.stop_s - each.start_s for each in [*session.puffs, *session.trials])
    assert planned_s == pytest.approx(played_s, rel=0.1)  # idling would depend on the computer
    trial, delivery = session.trials[2], session.delivery(2)
    plateau = slice(2100, 2400)
    true = session.as_zarr()["truth/0/concentration_ppm"][round(1000 * trial.start_s) :][plateau]
    ppm, volts = (
        session.signal("pid", 2, raw=raw).reshape(-1, 5).mean(axis=1)[plateau].mean()
        for raw in (False, True)
    )
    assert session.channels["pid"].unit == delivery.unit == "ppm"
    assert [ppm, delivery.delivered[plateau].mean()] == pytest.approx([110] * 2, rel=0.01)
    # This lamp dims ten times faster than the rules expect, so it is followed with a lag.
    assert true.mean() == pytest.approx(110, rel=0.05)
    assert volts < 0.96 * true.mean() / 40  # the lamp has dimmed
    report = rigctl.analyze(session, tmp_path / "report")
    assert "Odor delivery" in report.read_text(encoding="utf-8")
    assert (report.parent / "tables/delivery.csv").is_file()


def test_a_pulse_starts_at_its_level_or_is_refused_with_the_time_that_its_flows_need(fly_rig):
    rig = rigctl.load_rig(fly_rig, {"simulation.analog_flow_lag_s": 0.1})
    series = {"levels_ppm": [10, 160], "repeats": 2, "interval_s": 0.5}
    with pytest.raises(InputError, match=r'"acetone 10 ppm".*has 0\.1 s to settle') as refusal:
        list(deliver(ConcentrationSeries(**series, baseline_s=0.1), rig, 0))
    need_s = float(str(refusal.value).split("needs about ")[1].split()[0])
    for _, true, program in deliver(ConcentrationSeries(**series, baseline_s=need_s), rig, 0):
        pulse = true[round(1000 * need_s) + 50 :][:450]
        assert pulse[[0, -1]] == pytest.approx([program.params["ppm"]] * 2, rel=0.2)
    list(deliver(ConcentrationSeries(**series, baseline_s=0.1), fly_rig, 0))  # fast controllers


def test_a_leak_that_swallows_the_weakest_pulse_does_not_send_its_flow_up(fly_rig):
    class Leaking(SimulatedPath):
        def __init__(self, rig, seed):
            super().__init__(rig, seed, {"leaky-vial": (0, 0.03)})

    with pytest.raises(RunError, match="a leak"):
        next(deliver(ConcentrationSeries(levels_ppm=[10, 120]), fly_rig, 0, Leaking))
