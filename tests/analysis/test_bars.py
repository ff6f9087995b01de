import numpy as np
import pytest

from rigctl.analysis import bars
from rigctl.analysis.rates import smooth

TIMES_S = (np.arange(200) + 0.5) / 100


def fitted(rate):
    counts = np.random.default_rng(0).poisson(0.6 * rate)
    return counts / 0.6, bars.bars(counts, bin_s=0.01, n_trials=60)


def test_free_knots_follow_a_sharp_peak_better_than_any_fixed_window():
    rate = 20 + 100 * np.exp(-(((TIMES_S - 0.5) / 0.02) ** 2)) + 15 * np.sin(3 * TIMES_S)
    observed, found = fitted(rate)
    best = min(np.std(smooth(observed, n) - rate) for n in range(1, 20))
    assert np.std(found.rate_hz - rate) < 0.7 * best
    assert np.mean((found.band_hz[0] < rate) & (rate < found.band_hz[1])) > 0.85
    assert found.n_knots > fitted(0 * rate + 30)[1].n_knots + 3


def test_silence_stays_silent():
    assert fitted(60.0 * (TIMES_S > 1.2))[1].band_hz[1, :100].max() < 3


def test_the_sampler_returns_its_prior_when_the_data_says_nothing():
    rng, knots, seen = np.random.default_rng(0), np.array([5.0]), []
    for _ in range(30000):
        other, log_odds = bars._propose(knots, 30, rng)
        if 0 < len(other) <= 4 and other[0] > 0 and other[-1] < 30:
            knots = other if np.log(rng.random()) < log_odds else knots
        seen.append(len(knots))
    assert np.bincount(seen)[1:] / len(seen) == pytest.approx([0.25] * 4, abs=0.03)
