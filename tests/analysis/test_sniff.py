import numpy as np
import pytest
from scipy.signal import lfilter

from rigctl.analysis import sniff
from rigctl.analysis.gate import ExhalationGate
from rigctl.sim.animals.breathing import Breathing, SniffSensor

SENSORS = [("pressure", "negative"), ("thermistor", "positive"), ("flow", "positive")]


def breathe(kind, polarity, range_hz=(2, 10)):
    flow, onsets = Breathing(5, range_hz).advance(60_000)
    return flow, np.array(onsets) / 1000, SniffSensor(5, "s", kind, polarity).advance(flow)


def errors(found, true):
    return np.abs(found - true[1:-1, None]).min(axis=1)


def lagged(flow, ms):
    return lfilter([1 - np.exp(-1 / ms)], [1, -np.exp(-1 / ms)], flow)


def paused_breaths(pause_ms):
    inhale, exhale = (np.sin(np.pi * np.arange(n) / n) for n in (150, 350 - pause_ms))
    breath = np.r_[inhale, -exhale * inhale.sum() / exhale.sum(), np.zeros(pause_ms)]
    return np.tile(breath, 20), np.arange(20) / 2


@pytest.mark.parametrize(("kind", "polarity"), SENSORS)
def test_each_breath_has_one_onset_close_to_the_true_one(kind, polarity):
    _, true, volts = breathe(kind, polarity)
    found = sniff.inhalation_onsets(volts, rate_hz=1000, sensor=kind, polarity=polarity)
    assert abs(len(found) - len(true)) <= 2
    assert np.quantile(errors(found, true), 0.95) < (0.02 if kind == "thermistor" else 0.004)


@pytest.mark.parametrize("kind", ["pressure", "thermistor", "flow"])
@pytest.mark.parametrize("polarity", ["positive", "negative"])
def test_the_polarity_is_found(kind, polarity):
    _, true, volts = breathe(kind, polarity)
    assert sniff.find_polarity(volts, rate_hz=1000, sensor=kind) == polarity
    assert np.median(errors(sniff.inhalation_onsets(volts, rate_hz=1000, sensor=kind), true)) < 0.01


def test_a_shape_that_does_not_tell_gives_no_polarity():
    even = np.sin(np.arange(10_000) / 40)
    assert sniff.find_polarity(even, rate_hz=1000, sensor="flow") is None
    # A quick thermistor and long pauses look like the opposite wiring of a slow one.
    quick = lagged(paused_breaths(150)[0], 40)
    assert sniff.find_polarity(quick, rate_hz=1000, sensor="thermistor") != "negative"


@pytest.mark.parametrize("pause_ms", [30, 60, 135])
@pytest.mark.parametrize("lag_ms", [40, 150])
def test_a_thermistor_that_cools_in_the_pause_still_gives_the_inhalation(pause_ms, lag_ms):
    flow, true = paused_breaths(pause_ms)
    options = {"rate_hz": 1000, "sensor": "thermistor", "polarity": "positive"}
    assert errors(sniff.inhalation_onsets(lagged(flow, lag_ms), **options), true).max() < 0.015


@pytest.mark.parametrize("lag_ms", [15, 40])
def test_a_thermistor_that_settles_in_a_long_pause_gives_no_extra_breath(lag_ms):
    flow, true = paused_breaths(200)
    options = {"rate_hz": 1000, "sensor": "thermistor", "polarity": "positive"}
    found = sniff.inhalation_onsets(lagged(flow, lag_ms), **options)
    assert found[(found > 0.1) & (found < 9.6)] == pytest.approx(true[1:], abs=0.015)


def test_a_thermistor_shows_two_inhalations_that_come_with_no_exhalation_between():
    lobe = np.sin(np.pi * np.arange(120) / 120)
    breaths = np.tile(np.r_[lobe, -lobe], 10)
    flow = np.r_[breaths, lobe, np.zeros(80), lobe, -2 * lobe, breaths]
    options = {"rate_hz": 1000, "sensor": "thermistor", "polarity": "positive"}
    found = sniff.inhalation_onsets(lagged(flow, 2000), **options)
    assert found[(found > 2.3) & (found < 2.7)] == pytest.approx([2.4, 2.6], abs=0.015)


def test_a_known_lag_is_undone_even_without_a_pause():
    flow, true = paused_breaths(0)
    found = sniff.inhalation_onsets(lagged(flow, 40), rate_hz=1000, sensor="thermistor", lag_s=0.04)
    assert errors(found, true).max() < 0.005


@pytest.mark.parametrize(("kind", "polarity"), SENSORS)
@pytest.mark.parametrize("told", [True, False])
def test_the_gate_fires_while_the_mouse_breathes_out(kind, polarity, told):
    flow, _, volts = breathe(kind, polarity, (2, 8))
    gate = ExhalationGate(rate_hz=1000, sensor=kind, polarity=polarity if told else None)
    gate.feed(volts[:10_000])
    fired = []
    for start in range(10_000, 50_000, 1000):
        gate.feed(volts[start : start + 300])
        gate.arm()
        fired += [k for k in range(start + 300, start + 1000) if gate.feed(volts[k : k + 1])]
        gate.disarm()
    assert len(fired) >= 38
    assert (flow[np.add(fired, 2)] < 0).all()


@pytest.mark.parametrize("alive_ms", [0, 40, 90, 300])
def test_a_dead_sensor_gives_no_breath_and_opens_no_gate(alive_ms):
    noise = 1e-3 * np.random.default_rng(0).standard_normal(5000)
    gate = ExhalationGate(rate_hz=1000, sensor="pressure", polarity="negative")
    gate.feed(np.r_[breathe("pressure", "negative")[2][:alive_ms], noise[alive_ms:2000]])
    gate.arm()
    assert not any(gate.feed(noise[k : k + 1]) for k in range(2000, 3000))
    assert not len(sniff.inhalation_onsets(noise, rate_hz=1000, sensor="pressure"))
