"""Whole runs with something wrong, judged by the simulator's true concentration."""

import shutil
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

import rigctl
from rigctl.config import records
from rigctl.errors import InputError, RunError
from rigctl.model.commissioning import Finding, Record
from rigctl.protocols import ConcentrationSeries, OdorPanel, Staircase
from rigctl.protocols.starters import FLY, MOUSE
from rigctl.report import truth

STEPS = Staircase(step_s=0.6, interval_s=1.5, repeats=3)
PEAK_PPM = 110
PANEL = OdorPanel(odors=["hexanal", "benzaldehyde", "2-heptanone"], camera=False, interval_s=1)
SIM = {"sim": True, "speed": "max", "seed": 1}


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    rig = shutil.copy(FLY / "rig.toml", tmp_path_factory.mktemp("calibrated"))
    assert rigctl.commission(rig, "calibration", **SIM).passed
    return rig


@pytest.fixture
def out(tmp_path):
    return tmp_path / "s.zarr"


def true_ppm(session):
    return [truth.stored(session, s.index, "concentration_ppm").read() for s in session.segments]


def assert_dose_and_stored_ppm_are_right(session, peak_ppm=PEAK_PPM):
    true = true_ppm(session)
    assert max(ppm.max() for ppm in true) < 1.25 * peak_ppm
    for trial in session.trials:
        if (
            trial.status == "completed"
            and not trial.blank
            and session.channels["pid"].unit == "ppm"
        ):
            start, stop = (round(1000 * t) for t in (trial.odor_on_s, trial.odor_off_s))
            stored = session.signal("pid", trial.index)
            per_tick, first = round(session.rate_hz("pid") / 1000), round(1000 * trial.start_s)
            mean = stored[(start - first) * per_tick : (stop - first) * per_tick].mean()
            assert mean == pytest.approx(true[trial.segment][start:stop].mean(), rel=0.08)


@pytest.mark.parametrize(
    ("changes", "faults", "message"),
    [
        ({"simulation.odors.hexane.strength": 1.9}, [], r'reference "hexane" read 1\.[89]'),
        ({"simulation.odors.hexane.strength": 0.55}, [], r"read 1\.[78].*\n.*a weak reference"),
        ({"simulation.odors.acetone.strength": 0.6}, [], r'"acetone" read 0\.[56].*\n.*weak or'),
        ({"simulation.odors.acetone.strength": 8}, [], r'"acetone" read [78]\.'),
        ({"sensors.pid.reference": None, "simulation.pid_v_per_ppm": 0.01375}, [], r"read 0\.5"),
        ({"sensors.pid.reference": None, "simulation.pid_v_per_ppm": 0.0025}, [], r"read 0\.1"),
        ({"simulation.pid_compression": 0.8}, [], "expected level|PID saturates"),
        ({}, ["leaky-vial@0"], "Likely causes?: .*a leak"),
        ({}, ["leak=0.84@0"], r"odor flow was 8\d% of its setpoint"),
        ({}, ["dead-pid@0"], "pid was flat"),
        ({}, ["empty-vial@0"], "no odor arrived"),
    ],
)
def test_readings_that_disagree_stop_the_run_before_any_trial(
    calibrated, out, changes, faults, message
):
    with pytest.raises(RunError, match=message):
        rigctl.run(STEPS, rigctl.load_rig(calibrated, changes), out, faults=faults, **SIM)
    session = rigctl.open_session(out)
    assert (session.finish_reason, session.trials) == ("fault", [])
    assert_dose_and_stored_ppm_are_right(session)


def test_a_lamp_that_dims_both_vials_alike_is_followed(calibrated, out):
    dim = rigctl.load_rig(calibrated, {"simulation.pid_v_per_ppm": 0.01375})
    session = rigctl.run(STEPS, dim, out, **SIM)
    assert session.trials_completed == 3
    assert true_ppm(session)[0].max() == pytest.approx(PEAK_PPM, rel=0.06)
    assert_dose_and_stored_ppm_are_right(session)


@pytest.mark.parametrize("fault", ["pid-gain@24", "pid-lamp=0.7@24", "leaky-tubing=0.7@24"])
def test_a_sudden_change_spoils_its_trial_and_a_blind_resume_is_stopped_too(calibrated, out, fault):
    with pytest.raises(RunError, match=r"In trial 1.*\nLikely causes.*\n.*--resume"):
        rigctl.run(STEPS, calibrated, out, faults=[fault], **SIM)
    with pytest.raises(RunError, match="reference"):
        rigctl.run(STEPS, calibrated, out, faults=[fault.replace("24", "0")], resume=True, **SIM)
    assert [trial.status for trial in rigctl.open_session(out).trials] == ["completed", "bad"]
    mended = rigctl.run(STEPS, calibrated, out, resume=True, **SIM)
    assert (mended.finish_reason, mended.trials_completed) == ("completed", 3)
    assert_dose_and_stored_ppm_are_right(mended)


def test_an_uncalibrated_run_does_not_make_up_for_a_pid_that_changed_across_a_resume(fly_rig, out):
    steps = STEPS.model_copy(update={"levels_ppm": [40]})
    rig = rigctl.load_rig(fly_rig, {"sensors.pid.reference": None, "sensors.pid.gain": 5})
    rigctl.run(steps, rig, out, max_trials=1, **SIM)
    with pytest.raises(InputError, match=r"sensors\.pid\.gain was 5\.0, and is 1\.0"):
        rigctl.run(steps, rigctl.load_rig(rig, {"sensors.pid.gain": 1}), out, resume=True, **SIM)
    with pytest.raises(RunError, match=r"read 0\.[12]\d times"):  # only the switch was turned
        rigctl.run(steps, rig, out, resume=True, faults=["pid-gain=0.2@0"], **SIM)
    assert_dose_and_stored_ppm_are_right(rigctl.open_session(out), 40)


def test_a_calibrated_run_may_be_resumed_at_another_gain(calibrated, out):
    rigctl.run(STEPS, calibrated, out, max_trials=1, **SIM)
    turned = rigctl.load_rig(calibrated, {"sensors.pid.gain": 2})
    session = rigctl.run(STEPS, turned, out, resume=True, **SIM)
    assert session.trials_completed == 3
    assert_dose_and_stored_ppm_are_right(session)


def test_a_second_run_takes_up_a_vial_as_faded_as_the_first_left_it(calibrated, tmp_path):
    small = rigctl.load_rig(calibrated, {"simulation.vial_capacity_scc": 100})
    steps = STEPS.model_copy(update={"repeats": 8})
    with rigctl.connect(small, **SIM) as rig:
        first = rig.run(steps, tmp_path / "a.zarr")
        second = rig.run(steps, tmp_path / "b.zarr", max_trials=1)
    assert first.delivery(7).strength["acetone"] < 0.85
    assert true_ppm(second)[0].max() == pytest.approx(PEAK_PPM, rel=0.08)


def test_a_turned_gain_switch_leaves_no_wrong_ppm_in_a_panel(mouse_rig, out):
    rig = rigctl.load_rig(mouse_rig, {"sensors.pid.ppm_per_v": 40})
    with pytest.raises(RunError, match=r"read (9|10)\.\d+ times"):
        rigctl.run(PANEL, rig, out, faults=["pid-gain@9"], **SIM)
    session = rigctl.open_session(out)
    assert session.trials_completed >= 1
    assert_dose_and_stored_ppm_are_right(session, 10)


def test_first_trials_that_nothing_confirmed_are_excluded_when_the_pid_has_changed(mouse_rig, out):
    unlabelled = {f"vials.{odor}.headspace_ppm": None for odor in PANEL.odors}
    rig = rigctl.load_rig(mouse_rig, unlabelled | {"sensors.pid.ppm_per_v": 40})
    panel = PANEL.model_copy(update={"blanks_per_block": 0, "repeats": 2})
    assert "nothing checks the PID's calibration" in rigctl.check(panel, rig).cautions[0]
    with pytest.raises(RunError, match="excluded, since the PID may have changed"):
        rigctl.run(panel, rig, out, faults=["pid-gain@5"], **SIM)
    stopped = rigctl.open_session(out)
    assert [trial.status for trial in stopped.trials[:3]] == ["completed", "excluded", "excluded"]
    assert_dose_and_stored_ppm_are_right(stopped, 10)
    mended = rigctl.run(panel, rig, out, resume=True, **SIM)
    assert mended.trials_completed == 6
    assert_dose_and_stored_ppm_are_right(mended, 10)


@pytest.mark.slow
def test_a_panel_follows_a_lamp_that_slowly_dims_all_its_vials(mouse_rig, out):
    changes = {"sensors.pid.ppm_per_v": 40, "simulation.lamp_loss_per_10_min": 0.04}
    rig = rigctl.load_rig(mouse_rig, changes | {"daq.rate_hz": 2000, "camera": None})
    slow = {"interval_s": 60, "blanks_per_block": 0, "repeats": 12, "dilutions": [0.08]}
    session = rigctl.run(PANEL.model_copy(update=slow), rig, out, **SIM)
    assert 0.96 ** (session.duration_s / 600) < 0.87
    assert_dose_and_stored_ppm_are_right(session, 16)


@pytest.mark.parametrize(
    ("fault", "message"), [("stuck-valve", "stuck"), ("empty-vial", "no odor")]
)
@pytest.mark.parametrize("headspace_ppm", [200, None])
def test_a_stuck_valve_and_an_empty_vial_show_at_two_percent(
    mouse_rig, out, fault, message, headspace_ppm
):
    rig = rigctl.load_rig(
        mouse_rig, {f"vials.{o}.headspace_ppm": headspace_ppm for o in PANEL.odors}
    )
    with pytest.raises(RunError, match=message):
        rigctl.run(
            PANEL.model_copy(update={"dilutions": [0.02]}), rig, out, faults=[f"{fault}@0"], **SIM
        )
    assert len(rigctl.open_session(out).trials) <= 7


def test_check_and_the_run_name_the_trials_that_are_too_faint_to_check(mouse_rig, out):
    changes = {"vials.hexanal.headspace_ppm": 1, "vials.benzaldehyde.detectable": False}
    changes["simulation.odors.benzaldehyde.pid_v_per_ppm"] = 1e-9
    rig, panel = rigctl.load_rig(mouse_rig, changes), PANEL.model_copy(update={"repeats": 1})
    (caution,) = rigctl.check(panel, rig).cautions
    assert caution.startswith("2 trials will go unchecked")
    assert ("hexanal" in caution, "benzaldehyde" in caution, "heptanone" in caution) == (1, 1, 0)
    session = rigctl.run(panel, rig, out, **SIM)
    assert (session.trials_completed, [note.text for note in session.notes]) == (4, [caution])


def test_an_odor_that_was_expected_to_be_faint_is_checked_once_it_has_been_seen(mouse_rig, out):
    changes = {"vials.hexanal.headspace_ppm": 1, "simulation.odors.hexanal.strength": 200}
    panel = PANEL.model_copy(update={"odors": ["hexanal"], "blanks_per_block": 0})
    with pytest.raises(RunError, match="no odor arrived"):
        rigctl.run(panel, rigctl.load_rig(mouse_rig, changes), out, faults=["empty-vial@12"], **SIM)


def test_an_odor_that_a_noisy_pid_hides_is_said_to_go_unchecked(mouse_rig, out):
    rig = rigctl.load_rig(mouse_rig, {"simulation.pid_noise_v": 0.5})
    panel = PANEL.model_copy(update={"odors": ["hexanal"], "dilutions": [0.02], "repeats": 2})
    (note,) = rigctl.run(panel, rig, out, **SIM).notes
    assert '"hexanal" is too faint for the noise of the PID' in note.text


def test_a_run_that_got_nothing_fails_and_one_that_got_part_is_incomplete(bench, cli):
    fly = bench("fly")
    code, errors = fly.launch(
        "--speed", "max", "--fault", "empty-vial@0", "--max-trials", "1"
    ).finish()
    assert (code, rigctl.open_session(fly.out).finish_reason) == (1, "fault")
    assert "No trial with odor was completed. In the bad ones, no odor arrived" in errors
    code, errors = fly.launch("--speed", "max", "--fault", "dead-pid@6.5", "--resume").finish()
    assert (code, rigctl.open_session(fly.out).finish_reason) == (3, "incomplete")
    assert "1 planned trial stayed bad" in errors


def test_bad_trials_in_a_row_are_bounded_though_blanks_come_between(mouse_rig, out):
    rig = rigctl.load_rig(mouse_rig, {"quality.max_replacements": 0})
    with pytest.raises(RunError, match="after 5 bad trials in a row"):
        rigctl.run(PANEL, rig, out, faults=["empty-vial@0"], **SIM)
    trials = rigctl.open_session(out).trials
    assert [trial.status for trial in trials if not trial.blank] == ["bad"] * 5
    assert any(trial.blank for trial in trials)


def test_old_and_failed_commissioning_is_said_by_check_and_by_run(calibrated, tmp_path, cli):
    rig, now = shutil.copy(calibrated, tmp_path), datetime.now().astimezone()
    (old,) = rigctl.load_rig(calibrated).commissioning
    records.store(
        tmp_path / "rig.toml", old.model_copy(update={"when": now - timedelta(days=1095)})
    )
    leak = (Finding("vials.acetone", False, "9 sccm go missing"),)
    records.store(
        tmp_path / "rig.toml", Record(procedure="leak", when=now, simulated=True, findings=leak)
    )
    printed = cli("check", FLY / "staircase.toml", "--rig", rig, "--sim")
    alarms = []
    session = rigctl.run(
        STEPS,
        rig,
        tmp_path / "s.zarr",
        max_trials=1,
        on_progress=lambda r: alarms.extend(r.alarms),
        **SIM,
    )
    for text in (printed, " ".join(alarms), " ".join(note.text for note in session.notes)):
        assert "calibration result is 1095 days old" in text
        assert "failed leak" in text


def test_a_blank_vial_with_odor_is_refused_or_named(mouse_rig, out):
    for blank_vial in ("hexanal", "butyric acid"):
        with pytest.raises(InputError, match="so it is no blank"):
            rigctl.check(PANEL.model_copy(update={"blank_vial": blank_vial}), mouse_rig)
    unlabelled = rigctl.load_rig(mouse_rig, {"vials.butyric acid.headspace_ppm": None})
    panel = PANEL.model_copy(update={"blank_vial": "butyric acid", "repeats": 1})
    (note,) = rigctl.run(panel, unlabelled, out, **SIM).notes
    assert 'In the blank "butyric acid", the PID rose' in note.text


def test_ppm_that_cannot_be_tuned_are_refused_from_a_vial_that_is_not_as_labelled(mouse_rig):
    found = {"hexanal": {"was": ["hexanal", 200, 0.05], "headspace_ppm": 380}}
    values = {"gain": 1, "v_per_ppm": {"hexanal": 0.025}, "vials": found}
    when = datetime.now().astimezone()
    record = Record(procedure="calibration", when=when, simulated=False, findings=(), values=values)
    panel = OdorPanel(stimuli=[{"odor": "hexanal", "ppm": 10}], camera=False)
    with pytest.raises(InputError, match=r"1\.90 times the ppm asked for.*380 ppm"):
        rigctl.check(panel, mouse_rig.with_record(record))


def test_a_standard_calibrates_a_pid_that_has_no_reference(tmp_path):
    rig = shutil.copy(FLY / "rig.toml", tmp_path)
    changes = {"sensors.pid.reference": None, "vials.hexane.standard": True}
    (record,) = rigctl.commission(rig, "calibration", overrides=changes, **SIM).records
    assert np.isclose(record.values["v_per_ppm"]["acetone"], 0.025, rtol=0.04)


def test_an_untuned_pulse_whose_flow_has_not_settled_is_bad_or_refused(fly_rig, out):
    series = ConcentrationSeries(levels_ppm=[10], baseline_s=0.1, delivery={"tuning": False})
    slow = rigctl.load_rig(fly_rig, {"simulation.analog_flow_lag_s": 0.15})
    with pytest.raises(RunError, match=r"flow\.odor had not settled"):
        rigctl.run(series, slow, out, **SIM)
    with pytest.raises(InputError, match="would start at the wrong concentration"):
        rigctl.check(series, rigctl.load_rig(slow, {"flow.odor.readback": None}))


def test_a_loading_without_headspaces_is_still_checked(tmp_path, monkeypatch):
    monkeypatch.setattr("rigctl.core.locks.shared_folder", lambda: tmp_path)
    rigctl.init("mouse", tmp_path)
    (tmp_path / "p.csv").write_text("odor\neugenol\nlimonene\n")
    protocol, rig = tmp_path / "p.toml", tmp_path / "rig.toml"
    protocol.write_text(
        'protocol = "odor-panel"\npanel = "p.csv"\ncamera = false\ninterval_s = 1\n'
    )
    rigctl.load_vials(protocol, rig)
    assert rigctl.load_rig(rig).vials["eugenol"].headspace_ppm is None
    with pytest.raises(RunError, match="no odor arrived"):
        rigctl.run(protocol, rig, tmp_path / "s.zarr", faults=["empty-vial@0"], **SIM)


def starter_dilutions():
    for name in ("odor-panel", "odor-space", "cross-animal", "morphs"):
        for dilution in rigctl.load_protocol(MOUSE / f"{name}.toml").dilutions:
            yield name, {"dilutions": [dilution]}
    yield "habituation", {}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "changes"), list(starter_dilutions()))
@pytest.mark.parametrize(
    ("fault", "message"), [("stuck-valve", "stuck"), ("empty-vial", "no odor")]
)
def test_a_stuck_valve_and_an_empty_vial_show_in_every_starter_panel(
    out, name, changes, fault, message
):
    rig = MOUSE / ("rig.toml" if name == "odor-panel" else "rig-two-lines.toml")
    changes = changes | {"camera": False, "interval_s": 1}
    with pytest.raises(RunError, match=message):
        rigctl.run(
            MOUSE / f"{name}.toml", rig, out, overrides=changes, faults=[f"{fault}@0"], **SIM
        )
    with_odor = [trial for trial in rigctl.open_session(out).trials if not trial.blank]
    # A final valve sticks as it first opens, which only the next trial can show.
    assert sum(trial.status == "completed" for trial in with_odor) <= (fault == "stuck-valve")


@pytest.mark.parametrize(("low", "for_s"), [(0.5, 0.3), (0.1, 0.1), (0.75, 0.3), (0.1, 0.02)])
def test_a_draught_at_the_pid_is_never_made_up_for(calibrated, out, low, for_s):
    faults = [f"pid-lamp={low}@19.8", f"pid-gain={1 / low}@{19.8 + for_s}"]
    session = rigctl.run(Staircase(repeats=3, interval_s=2), calibrated, out, faults=faults, **SIM)
    assert session.trials[0].odor_on_s < 19.8 < session.trials[0].odor_on_s + 1.5
    assert (session.trials[0].status == "bad") == (for_s >= 0.1 and low <= 0.5)
    (true,) = true_ppm(session)
    for trial in session.trials:
        first_step = true[round(1000 * trial.odor_on_s) :][:1900]
        assert first_step.max() < 1.2 * 40


def test_a_pid_that_fails_late_in_a_trial_spoils_it(calibrated, out):
    steps = Staircase(repeats=1, interval_s=2)
    with pytest.raises(RunError):
        rigctl.run(steps, calibrated, out, faults=["pid-lamp=0.3@28.5"], **SIM)
    first = rigctl.open_session(out).trials[0]
    assert first.odor_off_s - 1.5 < 28.5 < first.odor_off_s
    assert "for a while" in first.problems[0]


def test_a_weak_odor_is_compared_as_closely_as_its_noise_allows(mouse_rig, out):
    rig = rigctl.load_rig(mouse_rig, {"sensors.pid.ppm_per_v": 40})
    weak = PANEL.model_copy(update={"dilutions": [0.008], "blanks_per_block": 0})
    assert "near the PID's noise" in rigctl.check(weak, rig).cautions[0]
    with pytest.raises(RunError, match=r"read 0\.[45]\d times"):
        rigctl.run(weak, rig, out, faults=["pid-gain=0.5@0"], **SIM)
    assert rigctl.open_session(out).trials_completed == 0


@pytest.mark.parametrize("seed", [0, 1])
def test_tuned_pulses_pass_through_serial_controllers_and_a_final_valve(mouse_rig, out, seed):
    rig = rigctl.load_rig(mouse_rig, {"sensors.pid.ppm_per_v": 40, "camera": None})
    series = ConcentrationSeries(odor="hexanal", levels_ppm=[4, 18], repeats=3, interval_s=1)
    session = rigctl.run(series, rig, out, **SIM | {"seed": seed})
    assert (session.trials_completed, len(session.trials)) == (6, 6)
    assert_dose_and_stored_ppm_are_right(session, 18)


def test_a_standard_that_has_changed_alone_fails_the_calibration(calibrated, tmp_path):
    rig = shutil.copy(calibrated, tmp_path)
    wrong = {"faults": ["reference-strength=2.5@0"], **SIM}
    assert rigctl.commission(rig, "calibration", **wrong).passed  # with nothing to compare it with
    with pytest.raises(InputError, match="A standard that is too strong"):
        rigctl.check(STEPS, rig, sim=True)
    shutil.rmtree(tmp_path / "rig.commissioning")
    shutil.copytree(records.folder(Path(calibrated)), tmp_path / "rig.commissioning")
    (record,) = rigctl.commission(rig, "calibration", **wrong).records
    assert "the other vials read as before" in record.findings[-1].text


def test_odor_that_was_given_by_hand_explains_a_faded_vial(calibrated, out):
    with rigctl.connect(rigctl.load_rig(calibrated, {"daq.rate_hz": 2000}), **SIM) as rig:
        rig.set_flow("odor", 250)
        for _ in range(2):
            rig.puff("acetone", 70)
            rig.wait(1)
        session = rig.run(STEPS, out, max_trials=1)
    assert true_ppm(session)[0][-6000:].max() == pytest.approx(PEAK_PPM, rel=0.06)


def test_an_uncalibrated_vial_that_began_part_used_may_be_refilled(fly_rig, out):
    changes = {"simulation.vial_capacity_scc": 100, "sensors.pid.reference": None}
    used = rigctl.load_rig(fly_rig, changes | {"simulation.odors.acetone.strength": 0.8})
    steps = STEPS.model_copy(update={"repeats": 13})
    with pytest.raises(RunError, match="Refill the vial"):
        rigctl.run(steps, used, out, **SIM)
    session = rigctl.run(steps, rigctl.load_rig(fly_rig, changes), out, resume=True, **SIM)
    assert session.finish_reason == "completed"
    assert true_ppm(session)[1].max() < 1.15 * 0.8 * PEAK_PPM


def test_a_leak_that_hides_the_sample_does_not_let_a_strong_vial_be_probed(calibrated, out):
    faults = ["leaky-vial=0.058@0", "vial-strength=8@0"]
    steps = Staircase(delivery={"reference": False})
    with pytest.raises(RunError, match=r"weak sample.*no odor arrived"):
        rigctl.run(steps, calibrated, out, faults=faults, **SIM)
    assert true_ppm(rigctl.open_session(out))[0].max() < PEAK_PPM


def test_a_resume_goes_by_the_probe_if_no_trial_was_completed(fly_rig, out):
    rig = rigctl.load_rig(fly_rig, {"sensors.pid.reference": None})
    with pytest.raises(RunError, match="In trial 0"):
        rigctl.run(STEPS, rig, out, faults=["vial-strength=3@9.3"], **SIM)
    with pytest.raises(RunError):
        rigctl.run(STEPS, rig, out, faults=["vial-strength=3@0"], resume=True, **SIM)
    assert rigctl.open_session(out).trials_completed == 0


def test_a_first_pulse_that_read_low_is_excluded_if_the_next_one_disagrees(mouse_rig, out):
    class Levels(rigctl.Protocol):
        def trials(self, rng):
            series = ConcentrationSeries(
                odor="hexanal", levels_ppm=[4, 16], repeats=1, interval_s=1.5
            )
            weak, strong = sorted(series.trials(rng), key=lambda trial: trial.params["ppm"])
            return [strong, weak, strong]

    rig = rigctl.load_rig(mouse_rig, {"sensors.pid.ppm_per_v": 40, "camera": None})
    with pytest.raises(RunError, match="Trial 1: excluded"):
        rigctl.run(Levels(), rig, out, faults=["pid-lamp=0.5@15.4"], **SIM)
    assert [t.status for t in rigctl.open_session(out).trials] == ["completed", "excluded", "bad"]
