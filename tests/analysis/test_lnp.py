import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import subspace_angles
from scipy.signal import lfilter

from rigctl.analysis import lnp, manifold
from rigctl.analysis.lnp.moments import Moments
from rigctl.analysis.nonlinearity import Nonlinearity
from rigctl.analysis.rates import psth, smooth
from rigctl.errors import InputError
from support.model_cells import Cell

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


@pytest.mark.parametrize("method", ["recommended", "ridge"])
def test_a_regularised_kernel_is_not_blurred_by_a_coloured_stimulus(method):
    x, spikes, _ = cell(lambda v: 100 / (1 + np.exp(-2 * v)), colour=0.97)
    fresh, _, rate = cell(lambda v: 100 / (1 + np.exp(-2 * v)), 20, colour=0.97, seed=1)
    ridge, sta = (lnp.fit(x, spikes, rate_hz=1000, n_lags=60, method=m) for m in (method, "sta"))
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
    trials = np.random.default_rng(0).poisson(0.045, (60, 50000)) * 1000.0
    repeats = [lnp.Repeats.of(np.zeros(50000), trial) for trial in trials]
    held = lnp.HeldOut([sum(repeats[1:], repeats[0])], 20)
    found = held.score(held.predicted(lambda x: x + 45))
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


OPTIONS = {"rate_hz": 1000, "n_lags": 60}


def spikes_at(rate, rng):
    return (np.repeat(np.arange(len(rate)), rng.poisson(rate / 1000)) + 0.5) / 1000


def test_the_recommended_fit_from_24_s_beats_the_sta_from_120_s_and_its_band_covers():
    covered = []
    for seed in range(500, 506):
        model_cell = Cell(seed)
        x, new = model_cell.stimulus(120), model_cell.stimulus(10)
        spikes, options = model_cell.spikes(x), {"rate_hz": 1000, "n_lags": 300}
        models = lnp.fit(x[:24000], spikes, **options), lnp.fit(x, spikes, method="sta", **options)
        short, long = (np.std(model.predict(new) - model_cell.rate(new)) for model in models)
        assert short < long
        low, high = models[0].band()
        covered.append(np.mean((low <= model_cell.kernel) & (model_cell.kernel <= high)))
    assert np.mean(covered) > 0.8


def test_the_fit_does_not_depend_on_the_unit_or_sign_of_the_stimulus():
    x, spikes, _ = cell(lambda v: 40 * np.exp(v), 20, colour=0.8)
    one, other = (lnp.fit(scale * x, spikes, **OPTIONS) for scale in (1, -1e-6))
    assert other.kernels == pytest.approx(-one.kernels, abs=0.01)
    assert other.predict(-1e-6 * x) == pytest.approx(one.predict(x), rel=0.05, abs=0.5)


def test_a_kernel_one_bin_wide_is_not_smoothed_away():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(30000)
    model = lnp.fit(x, spikes_at(40 * np.exp(np.roll(x, 70)), rng), rate_hz=1000, n_lags=100)
    assert model.kernels[0, 70] > 0.9


def test_the_history_term_finds_a_refractory_period():
    x, candidates, _ = cell(lambda v: 200 / (1 + np.exp(-2 * v)), 40, colour=0.8)
    spikes = [0.0]
    for time_s in candidates:
        spikes += [time_s] * int(time_s - spikes[-1] > 0.0055)
    model, plain = (lnp.fit(x, spikes, history_s=s, **OPTIONS) for s in (0.03, 0))
    assert model.history.kernel[1:5].max() < -3
    assert np.abs(model.history.kernel[12:]).max() < 0.3
    assert model.predict(x).mean() == pytest.approx(len(spikes) / 40, rel=0.02)
    bins = (1000 * np.array(spikes[1:])).astype(int)
    assert np.log(model.predict(x, spikes)[bins] / plain.predict(x)[bins]).mean() > 0.2


def test_mid_is_unbiased_where_a_skewed_stimulus_misleads_the_sta():
    rng = np.random.default_rng(0)
    x = np.exp(0.25 * lfilter([1], [1, -0.95], rng.standard_normal(120_000)))
    drive = lfilter(KERNEL, [1], x - x.mean())
    spikes = spikes_at(150 / (1 + np.exp(2 - 4 * drive / drive.std())), rng)
    mid, sta = (lnp.fit(x, spikes, method=m, **OPTIONS).kernels[0] @ KERNEL for m in ("mid", "sta"))
    assert mid > 0.95 > 0.85 > sta


def test_a_second_filter_is_found_and_is_significant_only_where_there_is_one():
    x, one, rate = cell(lambda v: 150 / (1 + np.exp(-3 * v)), 60, colour=0.8)
    other = np.linalg.qr(np.column_stack([KERNEL, np.gradient(KERNEL)]))[0].T
    drive = lfilter(other[1], [1], x - 50)
    two = spikes_at(rate * (drive / drive.std()) ** 2, np.random.default_rng(1))
    assert [lnp.stc_significance(x, s, **OPTIONS).n_dimensions for s in (one, two)] == [1, 2]
    for method in ("mid2", "stc", "whitened-stc"):
        found = lnp.fit(x, two, method=method, **OPTIONS).outputs(x)
        true = np.array([lfilter(kernel, [1], x - 50) for kernel in other])
        assert np.cos(subspace_angles(found.T, true.T)).min() > 0.9, method


def test_repeats_of_a_frozen_noise_make_no_second_dimension():
    model_cell = Cell(500, tubing_s=0)
    x = model_cell.stimulus(8)
    found = lnp.stc_significance(x, model_cell.spikes(x, 60), rate_hz=1000, n_lags=100)
    assert found.n_dimensions < 2


def test_reverse_correlation_is_the_sta_smoothed_like_the_psth():
    x, spikes, _ = cell(lambda v: 40 * np.exp(v), 20)
    rco, sta = (lnp.fit(x, spikes, method=m, **OPTIONS).kernels[0] for m in ("rco", "sta"))
    assert np.corrcoef(rco[10:50], smooth(sta, 20)[10:50])[0, 1] > 0.999


def test_the_passband_of_an_exponential_kernel_is_as_theory_says():
    kernel = np.exp(-np.arange(300) / 8)
    model = lnp.Model(np.array([kernel, np.gradient(np.roll(kernel, 9))]), 0, None, 1000)
    low_pass, band_pass = model.passbands_hz()
    assert low_pass == pytest.approx([0, 1000 / (2 * np.pi * 8)], abs=0.3)
    assert band_pass[0] > 5


def test_nonlinearities_follow_the_data_and_are_masked_beyond_it():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(2, 20000))
    true = inputs[0] ** 2 - inputs.prod(axis=0)
    noisy = true + rng.normal(size=20000)
    for fitted in (Nonlinearity.ridge(inputs, noisy), Nonlinearity.polynomial(inputs, noisy, 2)):
        assert np.std(fitted(inputs) - true) < 0.15
        assert np.isnan(fitted.masked()[0, 0])
        assert np.isfinite(fitted.masked()[4:11, 4:11]).all()


def test_the_manifold_recovers_its_delay_and_predicts_a_new_triangle():
    t = np.arange(600) / 200
    stimuli = [
        np.interp(t, [0.3, 0.3 + peak, 2.3], [0, height, 0])
        for height in (60, 120, 200)
        for peak in np.linspace(0.2, 1.8, 9)
    ]
    rates = [np.roll(5 + np.sqrt(x) * 4 + np.gradient(x, t).clip(0) / 10, 8) for x in stimuli]
    new, true = stimuli.pop(12), rates.pop(12)
    fitted = manifold.fit(stimuli, rates, rate_hz=200)
    assert fitted.delay_s == pytest.approx(0.04, abs=0.006)
    assert np.std(fitted.predict(new) - true) < 0.1 * true.std()


def test_the_gain_kernel_is_found_where_a_slow_filter_divides_the_response():
    x, plain, _ = cell(lambda v: 60 * np.logaddexp(0, v), 60, colour=0.8)
    slow = np.exp(-((LAGS - 40) ** 2) / 200)
    drive, level = (lfilter(kernel, [1], x - 50) for kernel in (KERNEL, slow))
    rate = 60 * np.logaddexp(0, drive / drive.std() * np.exp(-0.3 * level / level.std()))
    spikes = spikes_at(rate, np.random.default_rng(1))
    model, null = (lnp.fit(x, each, method="gain", **OPTIONS) for each in (spikes, plain))
    assert model.gain_evidence > 4 > null.gain_evidence
    assert np.cos(subspace_angles(model.outputs(x).T, np.column_stack([drive, level]))).min() > 0.9


def test_the_stc_of_many_spikes_keeps_its_precision():
    x, spikes, _ = cell(lambda v: 150 * np.exp(-(v**2)), colour=0.9)
    counts = np.bincount((1000 * spikes).astype(int), minlength=len(x)).astype(float)
    exact = Moments.of(x - 50, counts, 60, spiking=True).stc().eigenvalues
    assert len(spikes) > 10_000
    assert lnp.stc(x, spikes, **OPTIONS).eigenvalues == pytest.approx(exact, abs=1e-6 * -exact[0])


def test_a_fixed_penalty_means_the_same_in_any_unit_and_more_of_it_smooths():
    x, spikes, _ = cell(lambda drive: 40 * np.exp(0.7 * drive), seconds=24, colour=0.8)
    light, usual, rescaled, heavy = (
        lnp.fit(scale * x, spikes, rate_hz=1000, n_lags=60, penalty=penalty).kernels[0]
        for scale, penalty in [(1, 1e-4), (1, 1), (1e-6, 1), (1, 1e4)]
    )
    assert usual @ KERNEL > 0.97
    assert rescaled == pytest.approx(usual, abs=1e-4)
    roughness = [np.sum(np.diff(kernel, 2) ** 2) for kernel in (light, usual, heavy)]
    assert roughness == sorted(roughness, reverse=True)
    for wrong in ({"penalty": 0}, {"penalty": 1, "method": "sta"}):
        with pytest.raises(InputError, match="penalty"):
            lnp.fit(x, spikes, rate_hz=1000, n_lags=60, **wrong)


def test_lagged_sums_hold_across_many_blocks():
    x, y = np.random.default_rng(0).normal(3, 1, (2, 80_001))
    found = Moments.of(x, y, 9, spiking=False).sum_xy
    assert found == pytest.approx(
        [x[8 - lag : len(x) - lag] @ y[8:] for lag in range(9)], rel=1e-12
    )
