"""Synthetic sensillum recordings with known spikes, and the scores of a sorting."""

import numpy as np
from scipy.signal import lfilter

from rigctl.sim.animals.electrode import Electrode
from rigctl.sim.animals.fly import Firing
from rigctl.sim.settings.fly import FlySettings

PEAK_HZ = 200


def pulses(seconds):
    """A's rate in each millisecond: every 5 s, half a second at the peak and then a decay."""
    t = np.arange(1000 * seconds) / 1000 % 5 - 2
    return 8 + (PEAK_HZ - 8) * (t > 0) * np.exp(-np.maximum(t - 0.5, 0) / 0.5)


def simulated(seed, seconds=60, rate_hz=20000, **settings):
    """The simulator's electrode. Gives the voltage, and each unit's true peak times."""
    rate, settings = pulses(seconds), FlySettings(**settings)
    a, b = Firing(seed, "A").advance(rate), Firing(seed, "B").advance(0 * rate + settings.b_rate_hz)
    voltage = Electrode(seed, "e", rate_hz // 1000, settings).advance(a, b, len(rate))
    return voltage, {"A": (a + 0.8) / 1000, "B": (b + 0.8) / 1000}


def foreign(seed, seconds=30):
    """Unlike the simulator in waveform, rate, scale, polarity, noise, hum and law of shrinking."""
    rng = np.random.default_rng(seed)
    rate_hz, width = rng.choice([10000, 15000, 20000, 25000, 44100]), rng.uniform(0.2, 0.5)
    lobe, gap, tau = rng.uniform(0.2, 0.9), rng.uniform(2, 3.5), rng.choice([0.01, 0.05, 0.25])
    t, rate = np.arange(seconds * rate_hz) / rate_hz, pulses(seconds)
    keep = np.exp(-0.001 / tau)
    shrunk = 1 - 0.4 * lfilter([1 - keep], [1, -keep], rate) / PEAK_HZ
    voltage = lfilter([1], [1, -rng.uniform(0, 0.6)], rng.standard_normal(len(t)))
    voltage *= rng.uniform(0.03, 0.07) / voltage.std()
    mains = rng.choice([50, 60]) + rng.normal(0, 0.03)
    voltage += sum(
        rng.uniform(0, 0.5) / k**1.5 * np.sin(2 * np.pi * k * mains * t) for k in (1, 2, 3, 5)
    )
    true = {}
    for unit, hz, size, wide in (
        ("A", rate, shrunk, width),
        (
            "B",
            0 * rate + rng.uniform(5, 20),
            0 * rate + rng.uniform(0.3, 0.5),
            width * rng.uniform(0.85, 1.2),
        ),
    ):
        times, free_s = [], 0.01
        for ms in np.flatnonzero(rng.random(len(hz)) < hz / (1000 - 2.5 * hz))[:-1]:
            if (at := (ms + rng.random()) / 1000) > free_s:
                times.append(at)
                free_s, near = (
                    at + 0.003,
                    slice(int((at - 0.003) * rate_hz), int((at + 0.006) * rate_hz)),
                )
                u = 1000 * (t[near] - at) / wide
                shape = np.exp(-(u**2) / 2) - lobe * np.exp(-((u - gap) ** 2) / 5)
                voltage[near] += shape / shape.max() * size[ms] * rng.normal(1, 0.05)
        true[unit] = np.array(times)
    for at in rng.integers(0, len(t) - 2000, seconds // 6):
        voltage[at : at + 2000] += rng.normal(0, 6) * np.exp(-np.arange(2000) / rng.uniform(5, 300))
    return (voltage + 3) * rng.choice([-1, 1]) * 10 ** rng.uniform(-4, 3), rate_hz, true


def matched(times, others, within_s=0.001):
    """Which of `times` have one of `others` near."""
    first, last = np.searchsorted(others, [times - within_s, times + within_s])
    return last > first


def f1(found, true, within_s=0.001):
    hits = min(matched(true, found, within_s).sum(), matched(found, true, within_s).sum())
    return 2 * hits / (len(found) + len(true))


def peak_recall(found, true):
    return matched(true[(true % 5 > 2.1) & (true % 5 < 2.5)], found).mean()


def bee(recordings):
    """A real taste sensillum at 30 kHz (R. H. Parkinson, GRNsuite), and its author's spikes."""
    stem = recordings / "sensillum-voltage" / "20231103-M05-sucr-100-Gal-A1-02"
    marked = np.loadtxt(f"{stem}_detected_spikes.csv", delimiter=",", skiprows=1)[:, 0]
    return np.loadtxt(f"{stem}.txt", skiprows=6), marked + 2.3323
