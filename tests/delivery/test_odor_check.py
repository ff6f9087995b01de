"""What the PID's tests make of traces that are built by hand, and of real ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigctl import Phase, Trial
from rigctl.analysis import odor_path
from rigctl.config.layout import Layout
from rigctl.delivery.compile.program import compile_trial
from rigctl.delivery.dose import untuned
from rigctl.delivery.pid.odor_check import EARLY_ODOR, LATE_ODOR, Expectation, Level, check_odor

PULSE = np.repeat([0, 1.0, 0], [1000, 1000, 2500])
EXPECTED = Expectation(1.0, Level(1000, 1.0, 0.9, 1.1, "too low", "too high"))


def verdict(trace, expected=EXPECTED, zero_v=0.05, seed=0):
    noisy = zero_v + trace + np.random.default_rng(seed).normal(0, 0.003, len(trace))
    return check_odor("pid", noisy, np.empty(0), slice(1000, 2000), expected, 3e-4)


@given(st.floats(0.1, 10), st.floats(-1, 1), st.integers(0, 800), st.floats(0.001, 0.4))
def test_the_level_is_the_gain_whatever_the_zero_the_delay_and_the_lag(gain, zero_v, delay, lag_s):
    kernel = np.exp(-np.arange(4000) / (1000 * lag_s))
    trace = np.convolve(np.roll(PULSE, delay), kernel / kernel.sum())[: len(PULSE)]
    found = verdict(gain * trace, zero_v=zero_v)
    assert found.level == pytest.approx(gain, rel=0.03)
    if not 0.87 < gain < 1.14:
        assert found.stop_advice == ("too low" if gain < 1 else "too high")
    elif 0.93 < gain < 1.07:
        assert found.problem is None


def test_a_gain_that_jumps_at_the_very_end_of_the_odor_is_caught():
    late = PULSE * np.where(np.arange(len(PULSE)) >= 1990, 10, 1)
    assert "peaked at" in verdict(late).problem


def test_a_stuck_valve_is_told_from_a_sticky_odor():
    anything = Expectation(np.inf)
    assert verdict(np.repeat([0, 1.0], [1000, 3500]), anything).problem == LATE_ODOR
    assert verdict(np.repeat([0, 1.0, 0], [300, 1700, 2500]), anything).problem == EARLY_ODOR
    sticky = np.r_[PULSE[:2000], np.exp(-np.arange(2500) / 5000)]
    assert verdict(sticky, anything).problem is None


def test_nothing_is_a_problem_only_where_something_should_have_shown():
    assert verdict(0 * PULSE, Expectation(np.inf)).problem == "no odor arrived at pid"
    assert verdict(0 * PULSE, Expectation(0.1)).problem == "no odor arrived at pid"
    assert verdict(0 * PULSE, Expectation(0.005)).problem is None


@pytest.mark.parametrize("odor", ["acetone", "linalool"])
def test_real_pulses_lie_between_the_slowest_and_the_fastest_path(recordings, fly_rig, odor):
    import pyabf

    pid, valve = pyabf.ABF(recordings / "pid-pulses" / f"{odor}.abf").data
    pulses, layout = odor_path.pulses(valve, pid, rate_hz=1000), Layout(fly_rig)
    plateau_v = pulses[-1].signal[pulses[-1].valve > 0][-1000:].mean()
    for pulse in pulses:
        (is_open,) = np.nonzero(pulse.valve)
        during = slice(is_open[0], is_open[-1] + 1)
        found = check_odor("pid", pulse.signal, np.empty(0), during, Expectation(np.inf), 3e-4)
        assert found.problem is None
        phases = [
            Phase("air", 0.3),
            Phase("odor", len(is_open) / 1000, odor="acetone"),
            Phase("air", 3),
        ]
        program = compile_trial(Trial("pulse", phases), 0, fly_rig, layout)
        nominal = untuned.nominal(program, "acetone", fly_rig, layout)
        ratio = found.reading.area / (plateau_v * len(is_open))
        assert (
            not found.is_measurable
            or 0.95 * nominal.least_yield < ratio < 1.05 * nominal.most_yield
        )
