import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from rigctl.analysis import glomeruli, nmf
from rigctl.errors import InputError
from rigctl.model.settings.bulb import GlomeruliSettings
from rigctl.online.imaging.conditions import Conditions

TIMES = np.arange(-50, 61) / 100
LATENCIES = st.lists(st.sampled_from([0.01, 0.02, 0.03, 0.05, np.nan]), min_size=1, max_size=12)


def rises(onsets, amplitudes):
    since = np.maximum(TIMES - np.asarray(onsets)[:, None], 0)
    return np.asarray(amplitudes)[:, None] * (1 - np.exp(-since / 0.04)) * np.exp(-since / 0.5)


def slow(rng, memory, *shape):
    white = rng.standard_normal((*shape, 300 + len(TIMES)))
    return signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], white)[..., 300:]


def bulb(seed, n_trials, n_blanks=0, shared=0.5):
    """70 of 200 ROIs respond, with jitter, in noise that is correlated in time and across ROIs."""
    rng, n = np.random.default_rng(seed), n_trials + n_blanks
    onsets, loadings = np.sort(rng.uniform(0.02, 0.22, 70)), rng.normal([1, 0], 0.4, (200, 2))
    dff = 0.8 * slow(rng, 0, n, 200) + 0.4 * slow(rng, 0.9, n, 200)
    dff += shared * loadings @ slow(rng, 0.98, n, 2)
    for trial in dff[:n_trials]:
        trial[:70] += rises(onsets + rng.normal(0, 0.004, 70), np.linspace(8, 4, 70))
    return dff[:n_trials], dff[n_trials:], onsets


@pytest.mark.parametrize("memory", [0, 0.9])
@pytest.mark.parametrize("n_trials", [1, 10])
def test_silent_traces_fool_the_published_rule_but_not_the_default(memory, n_trials):
    white = np.random.default_rng(1).standard_normal((n_trials, 2000, 211))
    noise = signal.lfilter([1], [1, -memory], white)[..., 100:]
    assert np.isfinite(glomeruli.latencies(noise, TIMES, method="published")).mean() > 0.55
    assert np.isfinite(glomeruli.latencies(noise, TIMES)).mean() < 0.005


def test_onsets_are_finer_than_a_frame_whatever_the_amplitude():
    rng = np.random.default_rng(2)
    onsets, amplitudes = rng.uniform(0.02, 0.3, 120), np.repeat([4, 12, 40], 40)
    dff = rises(onsets, amplitudes) + rng.standard_normal((10, 120, len(TIMES)))
    errors = (glomeruli.latencies(dff, TIMES) - onsets).reshape(3, 40)
    assert np.abs(errors.mean(axis=1)).max() < 0.004
    assert errors.std() < 0.004


def test_a_response_to_clean_air_is_not_taken_for_odor():
    rng = np.random.default_rng(3)
    air = rises([0.03] * 40, [6] * 40)
    odor = air + rises([0.12] * 40, [8] * 10 + [0] * 30)
    dff, blanks = (mean + rng.standard_normal((10, 40, len(TIMES))) for mean in (odor, air))
    found = glomeruli.latencies(dff, TIMES, blanks=blanks)
    assert found[:10] == pytest.approx(0.12, abs=0.015)
    assert np.isnan(found[10:]).all()


def test_traces_without_noise_are_handled():
    found = glomeruli.latencies(rises([0.08, 0.08], [1, 0])[None], TIMES)
    assert found == pytest.approx([0.08, np.nan], abs=0.005, nan_ok=True)


@given(LATENCIES)
def test_ranks_equal_scipy_with_non_responders_tied_last(latency):
    assert glomeruli.ranks(latency) == pytest.approx(stats.rankdata(np.nan_to_num(latency, nan=9)))


@given(LATENCIES, st.integers(1, 6), st.randoms())
def test_primacy_never_depends_on_roi_order_nor_holds_a_non_responder(latency, size, random):
    latency = np.array(latency)
    order = random.sample(range(len(latency)), len(latency))
    weights = glomeruli.primacy_weights(latency, size)
    assert glomeruli.primacy_weights(latency[order], size) == pytest.approx(weights[order])
    assert weights.sum() == pytest.approx(min(size, np.isfinite(latency).sum()))
    assert np.isfinite(latency[glomeruli.primacy_set(latency, size)]).all()


def test_times_in_milliseconds_are_refused():
    with pytest.raises(InputError, match="in seconds"):
        glomeruli.latencies(np.zeros((1, 1, len(TIMES))), TIMES * 1000)


def test_a_larger_response_to_the_second_sniff_does_not_move_the_onset():
    mean = rises([0.05] * 10, [6] * 10) + rises([0.3] * 10, [18] * 10)
    dff = mean + np.random.default_rng(4).standard_normal((8, *mean.shape))
    assert glomeruli.latencies(dff, TIMES) == pytest.approx(0.05, abs=0.01)


def test_intervals_cover_the_onsets_and_probabilities_mean_what_they_say():
    covered, right, expected = [], [], []
    for seed in range(6):
        dff, blanks, onsets = bulb(seed, 6, 6)
        found = glomeruli.estimate(dff, TIMES, blanks=blanks)
        covered += list((found.low_s[:70] <= onsets) & (onsets <= found.high_s[:70]))
        right += list(found.primacy_set < 10)
        expected.append(found.primacy_confidence)
        assert found.primacy_probability.sum() == pytest.approx(10)
        assert found.blank_false_positive_rate < 0.01
    assert 0.85 <= np.mean(covered) <= 0.96
    assert np.mean(right) == pytest.approx(np.mean(expected), abs=0.08)


@pytest.mark.parametrize("shared", [0.5, 2])
def test_slow_noise_that_rois_share_gives_few_false_responders_in_one_trial(shared):
    found = np.isfinite([glomeruli.latencies(bulb(k, 1, 0, shared)[0], TIMES) for k in range(12)])
    assert found[:, 70:].mean() < 0.01
    assert found[:, :20].mean() > 0.7


@pytest.mark.parametrize("lost", [12 * TIMES, -2 * np.exp(-TIMES / 0.4)])
def test_bleaching_neither_hides_a_response_nor_makes_one(lost):
    dff, _, onsets = bulb(0, 8, shared=0)
    found = glomeruli.latencies(dff - lost, TIMES)
    assert np.abs(found[:70] - onsets).mean() < 0.004
    assert np.isfinite(found[70:]).mean() < 0.02


@pytest.mark.parametrize("rate_hz", [25, 1000])
def test_other_frame_rates_and_a_short_baseline(rate_hz):
    rng, times = np.random.default_rng(0), np.arange(-0.2, 1, 1 / rate_hz)
    onsets = rng.uniform(0.02, 0.2, 30)
    dff = 1 - np.exp(-np.maximum(times - onsets[:, None], 0) / 0.06)
    found = glomeruli.latencies(dff + rng.normal(0, 0.03, (5, *dff.shape)), times)
    assert found == pytest.approx(onsets, abs=0.008)


@pytest.mark.parametrize("method", ["published", "osm", "mor"])
def test_the_2_sd_rule_is_as_printed_and_depends_on_amplitude(method):
    dff = rises([0.08] * 3, [30, 9, 3]) + np.where(TIMES < 0, (-1) ** np.arange(len(TIMES)), 0)
    threshold = 2 * np.std([1, -1] * 5, ddof=1)
    first = [TIMES[np.argmax(trace > threshold)] for trace in dff]
    assert glomeruli.latencies(dff[None], TIMES, method=method) == pytest.approx(first)
    assert first[2] > first[0] + 0.03
    finer = glomeruli.latencies(dff[None], TIMES, method=method, interpolate=True)
    assert [np.interp(t, TIMES, x) for t, x in zip(finer, dff, strict=True)] == pytest.approx(
        [threshold] * 3
    )


def test_centring_by_time_loses_a_response_that_all_odors_share():
    means = np.array([rises([0.05, 0.05], [20, size]) for size in (0, 0, 20)])
    means += np.where(TIMES < 0, (-1) ** np.arange(len(TIMES)), 0) * np.c_[[1, -1, 0.5]][..., None]
    found = {
        centring: glomeruli.latencies(
            means[2:], TIMES, method="osm", centre=glomeruli.centre_of(means, centring)
        )
        for centring in ("none", "per-time", "scalar")
    }
    assert np.isnan(found["per-time"]).tolist() == [True, False]
    assert found["none"][0] < found["scalar"][0]


def test_the_cra_rule_sums_up_to_a_boundary_that_blanks_set():
    dff, blanks, onsets = bulb(0, 10, 10)
    found = glomeruli.latencies(dff, TIMES, blanks=blanks, method="cra")
    assert np.isfinite(found[70:]).mean() < 0.02
    assert np.nanmax(found) <= 0.36
    assert (found[:40] > onsets[:40]).all()
    assert stats.spearmanr(found[:40], onsets[:40]).statistic > 0.8
    assert np.isfinite(glomeruli.latencies(dff, TIMES, method="cra")[70:]).mean() > 0.02


def test_random_ranks_put_only_the_non_responders_in_disorder():
    found = glomeruli.ranks([0.03, np.nan, 0.01, np.nan, np.nan], np.random.default_rng(0))
    assert found[[0, 2]].tolist() == [2, 1]
    assert sorted(found[[1, 3, 4]]) == [3, 4, 5]


@pytest.mark.parametrize("negatives", ["offset", "clip"])
def test_nmf_keeps_what_tells_odors_apart_and_learns_only_from_training_trials(negatives):
    rng, odors = np.random.default_rng(0), np.repeat([0, 1, 2], 6)
    patterns = 6 * (rng.random((3, 40)) < 0.3)
    true = np.array([rises([0.05] * 40, patterns[odor]) for odor in odors])
    dff = true + rng.standard_normal(true.shape) + slow(rng, 0.98, len(odors), 1)
    options = {"n_factors": 8, "negatives": negatives, "train": np.arange(18) % 6 > 0}
    clean = nmf.denoise(dff, TIMES, odors, **options)
    assert np.std(clean - true) < 0.7 * np.std(dff - true)
    relabelled = np.where(options["train"], odors, 2 - odors)
    assert np.array_equal(nmf.denoise(dff, TIMES, relabelled, **options), clean)


@pytest.mark.parametrize(
    ("n_trials", "confidence", "surveying", "stops"),
    [
        (3, 0.92, False, True),
        (2, 0.99, False, False),
        (9, 0.8, False, False),
        (9, None, False, False),
        (9, 0.99, True, False),
    ],
)
def test_a_condition_stops_once_its_set_is_probably_right(n_trials, confidence, surveying, stops):
    found = {"n_trials": n_trials, "primacy_confidence": confidence}
    results = {"glomeruli": {"a": found}, "imaging": {"surveying": surveying}}
    assert bool(glomeruli.stable_primacy(results, "a")) == stops
    assert glomeruli.stable_primacy(results, "b") is None


def test_errors_in_time_zero_neither_delay_the_onsets_nor_blur_their_order():
    rng = np.random.default_rng(5)
    onsets, lags = rng.uniform(0.08, 0.2, 40), rng.normal(0, 0.035, 16)
    dff = np.array([rises(onsets + lag, [20] * 40) for lag in lags])
    found = glomeruli.estimate(dff + rng.standard_normal(dff.shape), TIMES)
    assert found.latency_s == pytest.approx(onsets + lags.mean(), abs=0.005)
    assert found.primacy_confidence > 0.95
    # The mean of so few lags is uncertain, and the intervals say so.
    assert np.median(found.high_s - found.low_s) == pytest.approx(3.29 * lags.std() / 4, rel=0.2)


def test_intervals_do_not_shrink_past_the_error_of_the_form():
    rng = np.random.default_rng(6)
    onsets = rng.uniform(0.02, 0.3, 70)
    dff = rises(onsets, [70] * 70) + rng.standard_normal((10, 70, len(TIMES)))
    found = glomeruli.estimate(dff, TIMES)
    assert np.mean((found.low_s <= onsets) & (onsets <= found.high_s)) > 0.85


def test_a_marginal_score_counts_only_where_weak_responses_are_common():
    noise = np.random.default_rng(7).standard_normal((4, 1500, len(TIMES)))

    def false_responders(size):
        dff = noise + rises([0.05] * 1500, [size] * 100 + [0] * 1400)
        found = np.isfinite(glomeruli.latencies(dff, TIMES, false_positive_rate=0.005))
        assert found[:100].mean() > 0.9
        return found[100:].sum()

    assert false_responders(8) <= 1 < false_responders(1.2)


def test_after_nmf_the_cra_boundary_comes_from_blanks_as_recorded():
    rng, settings = np.random.default_rng(8), GlomeruliSettings(method="cra", denoise="nmf")
    sizes = 8 * (rng.random((4, 60)) < 0.35) * np.c_[[0, 1, 1, 1]]
    onsets, odors = rng.uniform(0.02, 0.2, (4, 60)), np.tile(np.arange(4), 8)
    dff = np.array([rises(onsets[k], sizes[k]) for k in odors])
    dff += rng.standard_normal(dff.shape)
    conditions = Conditions(settings, TIMES)
    for k, epoch in zip(odors, dff, strict=True):
        conditions.add(str(k), epoch, blank=k == 0)
    results, clean = conditions.results(final=True), nmf.denoise(dff, TIMES, odors)
    found = np.isfinite(np.array([results[k][0]["latency_s"] for k in "123"], float))
    options = {"blanks": clean[odors == 0], "method": "cra"}
    naive = np.isfinite(
        [glomeruli.latencies(clean[odors == k], TIMES, **options) for k in (1, 2, 3)]
    )
    assert found[sizes[1:] > 0].mean() > 0.95
    assert found[sizes[1:] == 0].sum() < naive[sizes[1:] == 0].sum() / 2
