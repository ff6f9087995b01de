import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from rigctl.analysis import lnp
from rigctl.analysis.moments import Moments
from rigctl.analysis.rates import psth, smooth
from rigctl.errors import InputError

LAGS = np.arange(60)
KERNEL = np.exp(-((LAGS - 12) ** 2) / 30) - 0.4 * np.exp(-((LAGS - 28) ** 2) / 80)
KERNEL /= np.linalg.norm(KERNEL)


def cell(nonlinearity, seconds=120, colour=0.0, seed=0):
    rng = np.random.default_rng(seed)
    x = lfilter([1], [1, -colour], rng.standard_normal(1000 * seconds))
    drive = lfilter(KERNEL, [1], x)
    rate = nonlinearity(drive / drive.std())
    counts = rng.poisson(rate / 1000)
    return x + 50, (np.repeat(np.arange(len(x)), counts) + 0.5) / 1000, rate


@given(st.integers(0, 999), st.integers(1, 12), st.integers(40, 200))
def test_sta_and_stc_equal_brute_force(seed, n_lags, n):
    rng = np.random.default_rng(seed)
    x, bins = rng.normal(5, 2, n), np.append(rng.integers(0, n, 60), n - 1)  # some share a bin
    window = lambda i: [x[i - lag] for lag in range(n_lags)]  # noqa: E731
    prior = np.array([window(i) for i in range(n_lags - 1, n)])
    triggered = np.array([window(i) for i in bins if i >= n_lags - 1])
    change = np.atleast_2d(np.cov(triggered.T, bias=True) - np.cov(prior.T, bias=True))

    options = {"rate_hz": 1000, "n_lags": n_lags}
    assert lnp.sta(x, bins / 1000, **options) == pytest.approx(triggered.mean(0) - prior.mean(0))
    found = lnp.stc(x, bins / 1000, **options)
    rebuilt = found.filters.T @ np.diag(found.eigenvalues) @ found.filters
    assert rebuilt == pytest.approx(change, abs=1e-9)
    assert (np.diff(np.abs(found.eigenvalues)) <= 0).all()


@given(st.integers(0, 999), st.integers(10, 90))
def test_moments_of_pieces_add_up_to_those_of_the_whole(seed, cut):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=100), rng.poisson(1, 100).astype(float)
    whole = Moments.of(x, y, 8, spiking=True)
    parts = [Moments.of(x[s], y[s], 8, spiking=True) for s in (slice(cut), slice(cut - 7, None))]
    for name, value in vars(parts[0] + parts[1]).items():
        assert value == pytest.approx(getattr(whole, name))


def test_stc_finds_a_direction_in_which_spikes_lower_the_variance():
    x, spikes, _ = cell(lambda v: 150 * np.exp(-(v**2) * 2))
    found = lnp.stc(x, spikes, rate_hz=1000, n_lags=60)
    assert found.eigenvalues[0] < 0
    assert abs(found.filters[0] @ KERNEL) > 0.95


def test_the_recommended_kernel_is_not_blurred_by_a_coloured_stimulus():
    x, spikes, _ = cell(lambda v: 100 / (1 + np.exp(-2 * v)), colour=0.97)
    fresh, _, rate = cell(lambda v: 100 / (1 + np.exp(-2 * v)), 20, colour=0.97, seed=1)
    ridge, sta = (lnp.fit(x, spikes, rate_hz=1000, n_lags=60, method=m) for m in lnp.METHODS[:2])
    assert ridge.kernels[0] @ KERNEL > 0.95 > 0.8 > sta.kernels[0] @ KERNEL
    assert np.sqrt(np.mean((ridge.predict(fresh) - rate) ** 2)) < 0.2 * rate.std()


def test_the_2d_model_predicts_a_cell_that_has_no_sta():
    x, spikes, rate = cell(lambda v: 40 * v**2)
    model = lnp.fit(x, spikes, rate_hz=1000, n_lags=60, method="stc")
    assert np.corrcoef(model.predict(x), rate)[0, 1] > 0.9


def test_a_graded_response_may_be_negative():
    x, _, trace = cell(lambda v: 5 * np.tanh(v) + 5, 20)
    model = lnp.fit_response(x, trace - 5, rate_hz=1000, n_lags=60)
    assert np.abs(model.predict(x) - (trace - 5))[60:].mean() < 0.15


def test_the_noise_floor_of_poisson_firing_is_as_theory_says():
    halves = np.random.default_rng(0).poisson(30 * 0.045, (2, 50000)) * 1000 / 30
    found = lnp.score(
        np.full(50000, 45.0), halves.mean(0), np.diff(halves, axis=0)[0] / 2, n_smooth=20
    )
    assert [found.rmse, found.noise_floor] == pytest.approx([np.sqrt(45 / 0.02 / 60)] * 2, rel=0.05)


def test_smoothing_and_psth_windows_are_centred():
    for n in (4, 5):
        assert smooth(np.arange(50.0), n)[5:-5] == pytest.approx(np.arange(5, 45))
    centres, rate = psth([np.array([0.51]), np.array([0.51])], duration_s=1)
    assert centres[rate > 0] == pytest.approx([0.475, 0.5, 0.525, 0.55])
    assert rate.max() == 10


@pytest.mark.parametrize(
    ("stimulus", "spikes", "message"),
    [
        ([1.0, np.nan] * 50, [0.05], "NaN"),
        (np.arange(100), [6700.0], "in seconds"),
        ([1, 2], [0], "n_lags"),
    ],
)
def test_bad_arguments_are_named(stimulus, spikes, message):
    with pytest.raises(InputError, match=message):
        lnp.sta(stimulus, spikes, rate_hz=1000, n_lags=10)
