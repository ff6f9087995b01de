import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from rigctl.analysis import navigation_code as nav
from rigctl.analysis.plume import SHAPE_PX, Plume
from rigctl.errors import InputError
from support.information import brute_force, information

few_values = st.lists(st.lists(st.integers(0, 7), min_size=1, max_size=12), min_size=2, max_size=4)


@given(few_values, st.integers(1, 5), st.sampled_from([0, 0.2, 0.7, -0.5]))
def test_optimal_code_equals_brute_force(rows, n_words, penalty):
    code = nav.optimal_code(rows, n_words=n_words, penalty=penalty)
    bits, entropy = information(rows, code.cuts)
    assert (code.information_bits, code.entropy_bits) == pytest.approx((bits, entropy), abs=1e-12)
    assert bits - penalty * entropy == pytest.approx(brute_force(rows, n_words, penalty), abs=1e-11)
    assert not np.isin(code.cuts, np.concatenate(rows)).any()
    if not penalty:
        assert len(code.cuts) + 1 == min(n_words, len(set(np.concatenate(rows))))


def test_quantile_candidates_keep_ties_together_and_the_code_is_best_among_them():
    rows = np.random.default_rng(0).lognormal([[0], [0.5], [1]], 1, (3, 500)).clip(min=2)
    ensemble = nav.Ensemble(rows)
    candidates = ensemble.candidates(16)
    assert 7 < len(candidates) < 16
    assert np.sum(rows < candidates[0]) == np.sum(rows == 2)
    found = nav.optimal_code(rows, n_words=3, n_quantiles=16).information_bits
    assert found == pytest.approx(brute_force(rows, 3, 0, candidates))


def test_rare_whiffs_get_all_their_words_and_separate_locations_all_their_bits():
    rng = np.random.default_rng(3)
    whiffs = rng.lognormal(np.arange(6)[:, None], 1, (6, 20_000)) * (rng.random((6, 20_000)) < 0.01)
    code, finest = (nav.optimal_code(whiffs, n_words=8, n_quantiles=n) for n in (256, 2048))
    assert len(code.cuts) == 7
    assert code.information_bits == pytest.approx(finest.information_bits, rel=0.01)
    apart = np.arange(7)[:, None] + 0.9 * rng.random((7, 3000))
    assert nav.optimal_code(apart, n_words=7).information_bits == pytest.approx(np.log2(7))


def test_all_word_counts_at_once_match_one_at_a_time_at_any_scale():
    rows = np.random.default_rng(1).exponential([[1], [2], [4]], (3, 900))
    for n, code in nav.optimal_codes(rows, max_words=6).items():
        assert nav.optimal_code(1e-12 * rows, n_words=n).cuts == pytest.approx(1e-12 * code.cuts)


def test_a_location_weighs_the_same_however_long_it_is():
    a, b = np.random.default_rng(2).exponential([[1], [3]], (2, 400))
    for make in (nav.optimal_code, nav.hill_code, nav.equalised_code):
        padded = make([np.tile(a, 8), [*b, np.nan]], n_words=4)
        assert padded.information_bits == pytest.approx(
            make([a, b], n_words=4).information_bits, 0.02
        )
    assert nav.equalised_code([np.tile(a, 8), b], n_words=4).quantiles == pytest.approx(
        [0.25, 0.5, 0.75]
    )


def test_the_hill_code_takes_equal_steps_of_the_bound_fraction():
    rows = np.random.default_rng(3).exponential([[1], [5]], (2, 500)) - 0.2
    bound = rows.clip(0) / (rows.clip(0) + 2 * rows.mean())
    words = nav.hill_code(rows, n_words=5, factor=2).words(rows)
    assert np.array_equal(words, np.minimum(np.floor(5 * bound), 4))


def test_extrapolation_removes_the_bias_of_correlated_samples():
    noise = np.random.default_rng(4).standard_normal((12, 16, 900))
    tables = [nav.compare(rows, n_words=[8]) for rows in signal.lfilter([1], [1, -0.9], noise)]
    mean = np.mean([t[["raw_bits", "information_bits", "heldout_bits"]].iloc[0] for t in tables], 0)
    assert mean[0] > 0.025
    assert np.abs(mean[1:]).max() < mean[0] / 3


def test_both_extrapolations_pass_through_the_blocks_as_a_polynomial_fit_does():
    rows = np.random.default_rng(5).exponential([[1], [2], [3]], (3, 400))
    bits = [
        np.mean([nav.hill_code(part, n_words=4).information_bits for part in np.hsplit(rows, n)])
        for n in (1, 2, 4)
    ]
    for degree, method in ((1, "recommended"), (2, "published")):
        table = nav.compare(rows, n_words=[4], method=method).set_index("code")
        assert table.information_bits["hill"] == pytest.approx(
            np.polyfit([1, 2, 4], bits, degree)[-1]
        )


def test_turbulence_favours_high_cuts_and_a_boundary_closes_the_gap():
    shares = {}
    for setting in ("turbulent", "boundary"):
        rows = Plume(setting, seed=1).filmed(nav.grids(SHAPE_PX)["full"], 4000)
        bits = nav.compare(rows, n_words=[4]).set_index("code").information_bits
        shares[setting] = bits / bits["optimal"], nav.optimal_code(rows, n_words=2).quantiles[0]
    (turbulent, high), (boundary, middle) = shares.values()
    assert turbulent["equalised"] < 0.85 < 0.9 < turbulent["hill"]
    assert boundary["equalised"] > 0.95
    assert high > 0.7 > 0.6 > middle


def test_a_seed_gives_one_plume_at_any_rate_and_a_plume_is_intermittent():
    times, points = np.arange(6000) / 30, [[20, 0], [10, 1]]
    fine = Plume(seed=3).at(points, times)
    assert Plume(seed=3).at(points[1:], times[5::7]) == pytest.approx(fine[1:, 5::7], abs=1e-4)
    assert abs(np.corrcoef(fine[0], Plume(seed=4).at(points, times)[0])[0, 1]) < 0.1
    steady = Plume("boundary", seed=3).at(points, times)[0]
    assert np.median(fine[0]) < 0.1 * fine[0].mean()
    assert np.median(steady) > 0.9 * steady.mean()


def test_a_movie_is_flat_fielded_and_its_obscured_points_are_left_out():
    rng = np.random.default_rng(6)
    truth, dark, gain = (
        rng.random((20, 40, 60)),
        rng.integers(90, 110, (40, 60)),
        rng.uniform(2e4, 3e4, (40, 60)),
    )
    gain[:, :12] = 0
    frames, flat = (dark + gain * truth).round().astype("u2"), dark + gain
    runs = [nav.Movie(part, dark.astype("u2"), flat, source=0.5) for part in np.split(frames, 2)]
    full = nav.Environment.of_movie("tunnel", runs).grids["full"]
    assert len(full.points) == 35
    rows, columns = full.points.T
    assert np.array(full.samples[0]) == pytest.approx(2 * truth[:, rows, columns].T, abs=2e-4)
    assert np.array(full.samples[2]) == pytest.approx(
        2 * truth[:, rows - 3, columns + 3].T, abs=2e-4
    )


def test_corrected_counts_do_not_give_their_pixel_away():
    rng = np.random.default_rng(7)
    flat = rng.uniform(20, 40, (1, 8))
    counts = (flat * rng.normal(1, 0.2, (4000, 1, 8))).round().astype("u2")
    rows = nav.Movie(counts, flat=flat).at([(0, column) for column in range(8)])
    assert nav.optimal_code(counts[:, 0].T / flat.T, n_words=32).information_bits > 0.5
    assert nav.optimal_code(rows, n_words=32).information_bits < 0.02


def test_grids_turn_with_the_flow():
    right, up = nav.grids((200, 400)), nav.grids((400, 200), flow="up")
    assert [len(points) for points in right.values()] == [49] + [16] * 8
    assert set(right["across, near"][:, 1]) == {40}
    assert set(up["across, near"][:, 0]) == {360}


@pytest.mark.parametrize(
    ("samples", "n_words", "message"),
    [([1, 2, 3], 2, "location, time"), ([[1, np.inf]], 2, "infinity"), ([[1, 2]], 2.5, "n_words")],
)
def test_bad_arguments_are_named(samples, n_words, message):
    with pytest.raises(InputError, match=message):
        nav.optimal_code(samples, n_words=n_words)
