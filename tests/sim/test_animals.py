import numpy as np
import pytest

from rigctl.sim.animals.breathing import Breathing
from rigctl.sim.animals.bulb import Bulb
from rigctl.sim.animals.fly import Neuron


def rate(*levels_ppm):
    return Neuron(0, "n").advance(np.repeat(np.array(levels_ppm, float), 5000))[0]


def test_the_neuron_follows_both_the_level_and_the_gradient():
    # Kim et al. report about 40 and 50 Hz at these levels, and 70 Hz just after the step.
    stairs = rate(40, 80, 40)
    assert stairs[[4999, 9999]] == pytest.approx([40, 50], abs=4)
    assert stairs[5000:5300].max() > 65
    assert stairs[10000:10300].min() < 25


def test_the_neuron_adapts_so_that_no_lnp_model_is_exact():
    # The last 400 ms are the same, but what came before them is not.
    recent = np.full(400, 60.0)
    low, high = (Neuron(0, "n").advance(np.r_[np.full(5000, m), recent])[0][-1] for m in (20, 120))
    assert low > high + 3


def test_the_neuron_does_not_depend_on_the_block_size():
    ppm, neuron = np.random.default_rng(0).uniform(0, 100, 3000), Neuron(0, "n")
    pieces = [neuron.advance(part)[1] for part in np.array_split(ppm, 77)]
    assert np.concatenate(pieces) == pytest.approx(Neuron(0, "n").advance(ppm)[1])


def test_the_mouse_breathes_irregularly_from_2_to_10_hz():
    rates = 1000 / np.diff(Breathing(0).advance(300_000)[1])
    assert 2 <= rates.min() < 2.5
    assert 9 < rates.max() <= 10


def test_more_odor_recruits_more_glomeruli_sooner_in_the_same_order():
    weak, strong = (Bulb(0, 250, ["a"]).inhale(0, np.array([ppm])) for ppm in (3.0, 30.0))
    both = np.isfinite(weak)
    assert np.isfinite(strong).sum() > both.sum() > 0
    assert (strong[both] < weak[both]).all()
    assert (np.argsort(strong[both]) == np.argsort(weak[both])).all()
