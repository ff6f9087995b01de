import numpy as np
import pytest
from scipy import signal

from rigctl.delivery import tune
from rigctl.errors import InputError


class Plant:
    """Shares no structure with the tuner's model: it rings, has backlash, and bends its output."""

    def __init__(self, seed, rate_hz=1000, **changes):
        self.rng = rng = np.random.default_rng(seed)
        usual = {"lag": 0.04, "delay": 0.05, "wall": 0.05, "wall_s": 0.5, "gain": 60, "noise": 0.5}
        usual |= {"fade": 0.01, "bend": 0.1, "ring_hz": 25, "band": 0.004, "offset": 0}
        self.__dict__ |= {k: v * rng.uniform(0.5, 1.5) for k, v in (usual | changes).items()}
        self.rate_hz, self.plays, self.ceiling, self.zero = rate_hz, 0, np.inf, 0
        self.slew = np.inf

    def true(self, command):
        def lag(x, tau):
            keep = np.exp(-1 / (tau * self.rate_hz))
            return signal.lfilter([1 - keep], [1, -keep], x)

        held, aims = 0.0, []
        for value in command.tolist():
            move = min(max(held, value - self.band), value + self.band) - held
            aims.append(held := held + min(max(move, -self.slew), self.slew))
        flow = signal.lfilter(
            *signal.iirfilter(2, self.ring_hz, btype="low", fs=self.rate_hz), aims
        )
        share = lag(np.where(flow > 0.03, flow, 0), self.lag)
        odor = self.gain * (1 - self.fade) ** self.plays * share / (1 + self.bend * share)
        odor += self.wall * (lag(odor, self.wall_s) - odor)
        return self.offset + np.pad(odor, (round(self.delay * self.rate_hz), 0))[: len(command)]

    def __call__(self, command):
        assert 0 <= command.min() <= command.max() <= 5
        seen = self.true(command) + self.noise * self.rng.standard_normal(len(command))
        self.plays += 1
        return np.minimum(seen + self.zero, self.ceiling)


def shape(kind, rate_hz=1000):
    t = np.arange(0, 4 if kind == "triangle" else 11.5, 1 / rate_hz)
    if kind == "triangle":
        sharp = np.interp(t, [0.5, 1.3, 2.5], [0, 80, 0])
    else:
        sharp = np.array([0, 30, 60, 80, 60, 30, 0])[np.searchsorted(np.arange(0.5, 11, 2), t)]
    return signal.sosfiltfilt(signal.butter(2, 10, fs=rate_hz, output="sos"), sharp)


def error(plant, target, plays=6):
    command = tune(target, plant, rate_hz=plant.rate_hz, limits=(0, 5), max_plays=plays)
    assert plant.plays == plays
    return np.sqrt(np.mean((plant.true(command) - target) ** 2)) / np.ptp(target)


@pytest.mark.parametrize("seed", range(3))
def test_six_plays_bring_an_unknown_plant_within_one_percent(seed):
    assert error(Plant(seed), shape("triangle")) < 0.01


@pytest.mark.parametrize(
    "changes",
    [{"delay": 0.25}, {"offset": 3}, {"gain": 400, "bend": 0}, {"fade": 0.04}],
)
def test_delay_offset_gain_and_fading_need_not_be_known(changes):
    plant = Plant(7, 200, wall=0.02, lag=0.02, **changes)
    plant.ceiling = 500
    assert error(plant, shape("staircase", 200) + plant.offset) < 0.015


@pytest.mark.parametrize("zero", [-5, 8])
def test_a_sensors_offset_is_not_taken_for_odor(zero):
    plant = Plant(3, 200)
    plant.zero = zero
    assert error(plant, shape("triangle", 200)) < 0.01


def test_a_slew_limit_that_only_the_probe_meets_does_not_mislead():
    plant = Plant(3, 200, lag=0.01)
    plant.slew = 20 / 200
    assert error(plant, shape("triangle", 200)) < 0.01


def test_an_unreachable_peak_stays_within_the_limits_and_spoils_nothing_else():
    plant, target = Plant(1, 200, gain=12), shape("triangle", 200)
    got = plant.true(tune(target, plant, rate_hz=200, limits=(0, 5), max_plays=6))
    assert got.max() < 70
    assert np.abs(got - target)[110:130].max() < 2


@pytest.mark.parametrize(
    ("play", "message"),
    [
        (lambda u: np.zeros(len(u)), "flat"),
        (lambda u: np.random.default_rng(0).standard_normal(len(u)), "does not follow"),
        (lambda u: u[1:], "must give 800 numbers"),
    ],
)
def test_a_sensor_that_tells_nothing_is_named(play, message):
    with pytest.raises(InputError, match=message):
        tune(shape("triangle", 200), play, rate_hz=200, limits=(0, 5), max_plays=3)
