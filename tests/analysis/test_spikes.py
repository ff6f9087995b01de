import numpy as np
import pytest

from rigctl.analysis import spikes
from rigctl.errors import InputError
from support import sensilla


def test_both_units_are_sorted_through_shrinking_overlaps_hum_and_artifacts():
    voltage, true = sensilla.simulated(500, 30)
    found = spikes.sort_sensillum(voltage, rate_hz=20000)
    assert sensilla.f1(found["A"], true["A"]) >= 0.98
    assert sensilla.f1(found["B"], true["B"]) >= 0.9
    assert sensilla.peak_recall(found["A"], true["A"]) >= 0.97


@pytest.mark.parametrize("seed", range(500, 503))
def test_other_waveforms_rates_scales_and_polarities_sort_too(seed):
    voltage, rate_hz, true = sensilla.foreign(seed, 15)
    found = spikes.sort_sensillum(voltage, rate_hz=rate_hz)
    assert sensilla.f1(found["A"], true["A"]) >= 0.98
    assert sensilla.f1(found["B"], true["B"]) >= 0.9


def test_a_lone_unit_that_shrinks_is_not_split():
    voltage, true = sensilla.simulated(500, 10, b_rate_hz=0)
    found = spikes.sort_sensillum(voltage, rate_hz=20000)
    assert len(found["B"]) == 0
    assert sensilla.f1(found["A"], true["A"]) >= 0.99


def test_the_sorting_does_not_depend_on_how_the_voltage_arrives_and_skips_a_gap():
    voltage, true = sensilla.simulated(501, 6)
    voltage[60000:70000] = np.nan
    whole = spikes.Sorter(20000, 2).push(voltage, last=True)
    sorter = spikes.Sorter(20000, 2)
    parts = [sorter.push(part) for part in np.array_split(voltage, 37)]
    parts.append(sorter.push(np.empty(0), last=True))
    assert np.array_equal(np.concatenate([part.times_s for part in parts]), whole.times_s)
    assert np.array_equal(np.concatenate([part.labels for part in parts]), whole.labels)
    recorded = true["A"][(true["A"] < 3) | (true["A"] > 3.5)]
    assert sensilla.f1(whole.times_s[whole.labels == "A"], recorded) > 0.97


@pytest.mark.parametrize(
    "voltage", [[], [1.0] * 9, np.zeros(40000), np.random.default_rng(0).normal(size=100_000)]
)
def test_silence_and_noise_hold_no_spikes(voltage):
    assert len(spikes.sort(voltage, rate_hz=20000).times_s) <= 1


def test_a_slow_rate_is_refused():
    with pytest.raises(InputError, match="4000 Hz"):
        spikes.sort_sensillum(np.zeros(100), rate_hz=1000)


def test_the_authors_spikes_in_a_bee_sensillum_are_found(recordings):
    voltage, marked = sensilla.bee(recordings)
    found = spikes.sort(voltage, rate_hz=30000).times_s
    assert sensilla.matched(marked, found).mean() >= 0.95
    assert np.sum((found > marked[0]) & (found < marked[-1])) < 1.1 * len(marked)


def recording(**units):
    """Each unit's times and sizes, all with one waveform, under hum larger than any spike."""
    t = np.arange(200_000) / 20000
    voltage = np.random.default_rng(0).normal(0, 0.04, len(t))
    voltage += 3 * np.sin(2 * np.pi * 50 * t) + np.sin(2 * np.pi * 150 * t)
    for times_s, sizes in units.values():
        for at_s, size in np.broadcast(times_s, sizes):
            near = slice(int(at_s * 20000) - 60, int(at_s * 20000) + 60)
            u = (t[near] - at_s) / 3e-4
            voltage[near] += size * (1 - u**2) * np.exp(-(u**2) / 2)
    return spikes.sort_sensillum(voltage, rate_hz=20000)


@pytest.mark.parametrize("driven", "AB")
def test_a_unit_keeps_its_label_when_it_abruptly_fires_like_a_clock_and_shrinks(driven):
    rest = {"A": (np.arange(0.05, 9.9, 0.131), 1.0), "B": (np.arange(0.02, 9.9, 0.173), 0.4)}
    times_s, size = rest[driven]
    times_s = np.sort([*times_s[(times_s < 4.99) | (times_s > 8)], *np.arange(5, 8, 0.005)])
    true = rest | {driven: (times_s, size * np.where((times_s > 4.99) & (times_s < 8), 0.6, 1))}
    found = recording(**true)
    assert sensilla.f1(found[driven], times_s) > 0.95
    assert all(sensilla.f1(found[unit], true[unit][0]) > 0.85 for unit in "AB")


def test_an_electrodes_crackle_is_no_neuron_but_a_unit_as_small_is_one():
    rng, pulse = np.random.default_rng(0), np.hanning(15)
    noise, at = rng.normal(size=200_000), np.arange(500, 199_000, 700)
    found = []
    for signs in (rng.choice([-1, 1], len(at)), 1):
        kicks = np.zeros(len(noise))
        kicks[at] = 4.5 * signs
        voltage = noise + np.convolve(kicks, pulse, "same")
        found.append(spikes.Sorter(20000, 2).push(voltage, last=True).times_s)
    assert len(found[0]) == 0
    assert sensilla.f1(found[1], at / 20000) > 0.95


def test_spikes_are_found_under_a_harmonic_of_half_their_size():
    voltage, true = sensilla.simulated(500, 5, hum_mv=0)
    voltage += 0.6 * np.sin(2 * np.pi * 250 * np.arange(len(voltage)) / 20000)
    assert sensilla.f1(spikes.sort_sensillum(voltage, rate_hz=20000)["A"], true["A"]) >= 0.98


def test_a_peek_shows_the_latest_spikes_and_changes_nothing():
    voltage, true = sensilla.simulated(501, 4)
    whole, sorter = spikes.Sorter(20000, 2).push(voltage, last=True), spikes.Sorter(20000, 2)
    first, seen = sorter.push(voltage[:69000]), sorter.peek()
    rest = sorter.push(voltage[69000:], last=True)
    assert np.array_equal(np.append(first.times_s, rest.times_s), whole.times_s)
    latest = true["A"][(true["A"] > 3) & (true["A"] < 3.45)]
    assert sensilla.f1(seen.times_s[seen.labels == "A"], latest) > 0.9
