import numpy as np
import pytest
from scipy.signal import lfilter

from rigctl.analysis import sniff, spikes
from rigctl.sim.breathing import Breathing, SniffSensor

SENSORS = [("pressure", "negative"), ("thermistor", "positive"), ("flow", "positive")]


def breathe(kind, polarity):
    flow, onsets = Breathing(5).advance(120_000)
    return flow, np.array(onsets) / 1000, SniffSensor(5, "s", kind, polarity).advance(flow)


@pytest.mark.parametrize(("kind", "polarity"), SENSORS)
def test_each_breath_has_one_onset_close_to_the_true_one(kind, polarity):
    _, true, volts = breathe(kind, polarity)
    found = sniff.inhalation_onsets(volts, rate_hz=1000, sensor=kind, polarity=polarity)
    errors = found[np.abs(found - true[1:-1, None]).argmin(axis=1)] - true[1:-1]
    assert abs(len(found) - len(true)) <= 2
    assert np.quantile(np.abs(errors), 0.95) < (0.03 if kind == "thermistor" else 0.006)


@pytest.mark.parametrize(("kind", "polarity"), SENSORS)
def test_the_gate_fires_while_the_mouse_breathes_out(kind, polarity):
    flow, _, volts = breathe(kind, polarity)
    gate, fired = sniff.ExhalationGate(rate_hz=1000, sensor=kind, polarity=polarity), []
    for start in range(0, 60_000, 1000):
        gate.feed(volts[start : start + 300])
        gate.arm()
        fired += [k for k in range(start + 300, start + 1000) if gate.feed(volts[k : k + 1])]
        gate.disarm()
    assert len(fired) >= 58
    assert np.mean(flow[fired] < 0) >= 0.9


@pytest.mark.parametrize("alive_ms", [0, 40, 90, 300])
def test_a_dead_sensor_gives_no_breath_and_opens_no_gate(alive_ms):
    noise = 1e-3 * np.random.default_rng(0).standard_normal(5000)
    gate = sniff.ExhalationGate(rate_hz=1000, sensor="pressure")
    gate.feed(np.r_[breathe("pressure", "negative")[2][:alive_ms], noise[alive_ms:2000]])
    gate.arm()
    assert not any(gate.feed(noise[k : k + 1]) for k in range(2000, 3000))
    assert not len(sniff.inhalation_onsets(noise, rate_hz=1000, sensor="pressure"))


@pytest.mark.parametrize("sign", [1, -1])
def test_spikes_are_found_once_each_under_mains_hum(sign):
    rng = np.random.default_rng(0)
    times, t = np.cumsum(rng.uniform(0.005, 0.05, 150)), np.arange(100_000) / 20000
    voltage = 3 * np.sin(2 * np.pi * 50 * t) + rng.normal(0, 0.1, len(t))
    for at in times:
        voltage += sign * (
            np.exp(-(((t - at) / 3e-4) ** 2)) - 0.4 * np.exp(-(((t - at - 1e-3) / 5e-4) ** 2))
        )
    assert spikes.detect(voltage, rate_hz=20000) == pytest.approx(times, abs=2e-4)


def test_a_thermistor_that_cools_in_the_pause_still_gives_the_inhalation():
    half = lambda n: np.sin(np.pi * np.arange(n) / n)  # noqa: E731
    flow = np.tile(np.r_[half(150), -0.7 * half(215), np.zeros(135)], 20)
    cooling = lfilter([1], [1, -np.exp(-1 / 150)], flow)
    found = sniff.inhalation_onsets(-cooling, rate_hz=1000, sensor="thermistor")
    assert found[found > 0.25][:19] == pytest.approx(np.arange(1, 20) / 2, abs=0.025)
