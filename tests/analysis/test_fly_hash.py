from itertools import combinations
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigctl.analysis import fly_hash
from rigctl.analysis.fly_hash import Exposure, FlyHash, Habituation, NoveltyFilter, overlaps
from rigctl.errors import InputError


def odors(n, d=50, seed=0):
    return np.random.default_rng(seed).exponential(size=(n, d))


def test_a_tag_is_the_top_5_percent_of_sums_of_six_inputs():
    fly, x = FlyHash(50, seed=1), odors(20)
    wiring, tags = fly.wiring.toarray(), fly.tags(x)
    assert (set(wiring.ravel()), set(wiring.sum(axis=1))) == ({0, 1}, {6})
    assert wiring.sum(axis=0) == pytest.approx(240, rel=0.25)
    drive = x @ wiring.T
    assert np.array_equal(tags, drive >= np.sort(drive)[:, [-100]])


def test_tags_ignore_concentration_and_batching_even_with_ties():
    x = np.random.default_rng(1).integers(-2, 4, (200, 24))
    fly = FlyHash(24, seed=2)
    tags = fly.tags(x)
    assert set(tags.sum(axis=1)) == {100}
    assert np.array_equal(tags, FlyHash(24, seed=2).tags(1e-7 * x + 3e-7))
    assert np.array_equal(tags[150:151], fly.tags(x[150]))
    assert tags[:, :1000].sum() == pytest.approx(tags.sum() / 2, rel=0.06)
    assert not fly.tags([np.zeros(24), np.full(24, 0.1)]).any()


def test_one_active_glomerulus_gives_a_short_tag_without_filler():
    fly = FlyHash(500, seed=0)
    assert np.array_equal(fly.tags(np.eye(3, 500)), fly.wiring.toarray().T[:3] > 0)


def test_unrelated_odors_share_little_unless_bernoulli_wiring_is_left_uncentred():
    def shared(**options):
        tags = FlyHash(50, seed=0, **options).tags(odors(60))
        return overlaps(tags[:30], tags[30:]).mean()

    assert max(shared(), shared(projection="bernoulli")) < 0.07
    assert shared(projection="bernoulli", normalise=False) > 0.2


def test_the_moments_of_a_bernoulli_projection():
    (x, other), p, m = odors(2), 6 / 50, 100_000
    y, y_other = FlyHash(50, seed=3, n_cells=m, projection="bernoulli").project([x, other])
    assert y.mean() == pytest.approx(p * x.sum(), rel=0.01)
    assert np.mean(y**2) == pytest.approx(p * (1 - p) * x @ x + p**2 * x.sum() ** 2, rel=0.02)
    step = x - other
    expected = m * p * ((1 - p) * step @ step + p * step.sum() ** 2)
    assert np.sum((y - y_other) ** 2) == pytest.approx(expected, rel=0.02)


def test_the_projections_length_concentrates_as_cells_are_added():
    x, p = odors(1)[0], 6 / 50
    squares = FlyHash(50, seed=4, n_cells=200_000, projection="bernoulli").project(x)[0] ** 2
    ratios = squares / (p * (1 - p) * x @ x + p**2 * x.sum() ** 2)
    few, many = (np.abs(ratios.reshape(-1, m).mean(axis=1) - 1) for m in (20, 2000))
    assert many.max() < 0.1
    assert few.mean() / many.mean() == pytest.approx(10, rel=0.25)


def test_the_norms_of_exponential_inputs():
    x, delta = odors(20_000), 0.1
    assert np.sum(x**4, 1).mean() / np.sum(x**2, 1).mean() ** 2 == pytest.approx(6 / 50, rel=0.04)
    for power, mean in ((1, 1), (2, 2), (4, 24)):
        stray = np.abs(np.sum(x**power, axis=1) / (50 * mean) - 1)
        assert np.mean(stray > 2**power / np.sqrt(50 * delta)) < delta


def test_the_wine_example():
    def novelty(*cells):
        tags = [np.isin(np.arange(16), each) for each in cells]
        return NoveltyFilter(16).present(np.array(tags))[-1]

    assert novelty([3, 6, 12], [3, 6, 14], [2, 8, 14]) == pytest.approx(2 / 3)
    assert novelty([1, 8, 12], [3, 6, 14], [1, 3, 6]) == 0


def test_both_novelty_bounds_of_the_binary_model():
    d, b, c, m, n = 50, 25, 6, 100_000, 10
    rng, k = np.random.default_rng(5), m * comb(b, c) / comb(d, c)
    fly, x = FlyHash(d, seed=5, n_cells=m), np.arange(d) < b

    def sharing(on):
        return np.concatenate([rng.permutation(b) < on, rng.permutation(d - b) < b - on])

    def novelty(stored):
        memory = NoveltyFilter(m)
        memory.present(fly.binary_tags(stored))
        return memory.weights @ fly.binary_tags(x)[0] / k

    tags = fly.binary_tags([rng.permutation(x) for _ in range(20)])
    size = fly.binary_tags(x).sum() / k  # this wiring's luck, which the expectation removes
    assert tags.sum(axis=1).mean() == pytest.approx(k, rel=0.02)
    assert 1 > novelty([sharing(b * b // d) for _ in range(n)]) / size >= 1 - n * k / m
    for changed in (1, 2, 3):
        found = novelty([sharing(b - changed)]) / size
        assert found == pytest.approx(1 - comb(b - changed, c) / comb(b, c), abs=0.04)
        assert found <= c * changed / b + 0.02 * (changed == 1)  # where the bound is an equality


def test_a_sized_filter_holds_a_panel_that_fills_the_flys_own():
    x = odors(165)

    def unseen(fly):
        memory, tags = NoveltyFilter(fly.n_cells), fly.tags(x)
        memory.present(tags[:65])
        return np.mean([memory.novelty(tag) for tag in tags[65:]])

    assert unseen(FlyHash(50, seed=0)) < 0.06
    assert unseen(fly_hash.sized_hash(50, 65, seed=0)) == pytest.approx(0.8, abs=0.03)


def test_a_forgetting_filter_decays_and_recovers_up_to_one():
    memory, (a, b) = NoveltyFilter(4, decay=0.4, recovery=0.1), np.eye(2, 4, dtype=bool)
    scores = memory.present(np.array([a, a, b, b, a]))
    assert scores == pytest.approx([1, 0.4, 1, 0.4, 0.16 + 0.2])
    assert memory.weights.max() == 1
    assert np.isnan(memory.novelty(np.zeros(4, bool)))


def test_only_the_ordinary_filter_is_blind_to_distance():
    rng = np.random.default_rng(6)
    x = odors(12, 30).repeat(5, axis=0) + rng.uniform(0, 1.5, (60, 1)) * odors(60, 30, 1)
    table = fly_hash.correlations(fly_hash.compare_filters(x, seed=0, repeats=2))
    found = table[table.decay == 0].groupby("filter").correlation.mean()
    assert found["fly"] > found["locality-sensitive"] > 0.4 > 0.25 > abs(found["ordinary"])


def test_search_improves_with_tag_length_and_gains_nothing_from_the_order_of_rows():
    x = odors(10).repeat(6, axis=0) + 0.3 * odors(60, seed=1)
    table = fly_hash.compare_searches(x, seed=0, tag_sizes=(1, 64), n_neighbours=5, repeats=2)
    found = table.groupby(["tag_size", "method"]).precision.mean()
    assert found[64].min() > 0.97
    assert found[1, "dense signs"] < 0.25


def test_the_most_distinct_odors_are_those_of_brute_force_and_never_noise():
    x = np.vstack([odors(12, 20), 1e-3 * np.random.default_rng(0).standard_normal((2, 20))])
    chosen, alike = fly_hash.most_distinct(x, 4)
    everything = fly_hash.most_distinct(x, 12)[1] - np.eye(12)
    best = min(everything[np.ix_(c, c)].max() for c in combinations(range(12), 4))
    assert (alike - np.eye(4)).max() == best
    assert chosen.max() < 12
    with pytest.raises(InputError, match="Only 12"):
        fly_hash.most_distinct(x, 13)


@given(st.floats(0.01, 0.5), st.floats(0.01, 0.5), st.lists(st.integers(0, 40), max_size=4))
def test_habituation_equals_its_rule_taken_step_by_step(alpha, beta, lengths):
    model, w = Habituation(12, alpha=alpha, beta=beta), np.zeros(12)
    for s, steps in zip(odors(4, 12) * (odors(4, 12, 1) > 0.5), lengths, strict=False):
        model.present(s, steps)
        for _ in range(steps):
            w = (1 - beta) * w + alpha * np.maximum(s - w, 0)
    assert model.weights == pytest.approx(w, abs=1e-9)


def test_habituation_closes_on_its_limit_by_1_less_alpha_and_beta_in_each_step():
    s, model, errors = odors(1)[0], Habituation(50, alpha=0.05, beta=0.01), []
    for _ in range(50):
        errors.append(s * 5 / 6 - model.weights)
        model.present(s)
    assert np.array(errors[1:]) / errors[:-1] == pytest.approx(0.94)
    model.present(s, np.inf)
    assert model.weights == pytest.approx(s * 5 / 6)


@pytest.mark.parametrize("share", [5 / 6, 0.9, 1])
def test_a_mixture_close_to_the_background_has_an_empty_tag_after_habituation(share):
    fly, threshold = FlyHash(50, seed=7), 1.0
    x = odors(40)
    x *= 0.999 * threshold * 0.06 / (6 * 0.01) / x.max(axis=1, keepdims=True)
    for s, other in zip(x[:20], x[20:], strict=True):
        model, mixture = Habituation(50), share * s + (1 - share) * other
        assert fly.tags(model.respond(mixture), threshold=threshold).sum() == 100
        model.present(s, np.inf)
        assert not fly.tags(model.respond(mixture), threshold=threshold).any()
        assert np.array_equal(fly.tags(model.respond(s)), fly.tags(s))  # with no threshold


def test_habituation_uncovers_the_minor_odor_of_a_mixture():
    means = fly_hash.mixture_trials(odors(12), seed=0).groupby("state").mean()
    assert means.target_named["before"] < 0.05 < 0.95 < means.target_named["after"]
    assert means.with_background["before"] > 0.7 > 0.1 > means.with_background["after"]


@pytest.mark.parametrize("noise", [0, 0.04])
def test_the_fit_recovers_both_rates_and_predicts_an_unfitted_mixture(noise):
    rng, (a, b) = np.random.default_rng(8), odors(2, 30) * (odors(2, 30, 1) > 0.7)
    stimuli = {"a": a, "b": b, "mix": 0.8 * a + 0.2 * b}
    plan = [(name, 1, 12) for name in [*stimuli] * 4] + [("a", 5, 2)] * 15
    plan += [("mix", 1, 20)] + [("a", 1, 20)] * 8
    w, now, exposures = np.zeros(30), 0, []
    for name, on, off in plan:
        true = np.maximum(stimuli[name] - w, 0)
        held = name == "mix" and now > 200
        seen = true * rng.lognormal(0, noise) + rng.normal(0, noise, 30)
        exposures.append(Exposure(name, now / 2, (now + on) / 2, None if held else 1e-3 * seen))
        if held:
            unfitted = len(exposures) - 1, true
        for s in [stimuli[name]] * on + [0] * off:
            w = 0.985 * w + 0.08 * np.maximum(s - w, 0)
        now += on + off
    fit = fly_hash.fit_habituation(exposures, step_s=0.5)
    assert (np.abs(np.log([fit.alpha / 0.08, fit.beta / 0.015])) < 3 * fit.log_errors + 1e-3).all()
    assert fit.log_errors.max() < 0.1
    assert 1e3 * fit.predicted[unfitted[0]] == pytest.approx(
        unfitted[1], abs=0.002 + 2 * noise * a.max()
    )


def test_responses_that_do_not_habituate_leave_the_rates_undetermined():
    rng, s = np.random.default_rng(9), odors(1, 20)[0]
    seen = s * rng.lognormal(0, 0.1, (30, 1)) + rng.normal(0, 0.1, (30, 20))
    fit = fly_hash.fit_habituation([Exposure("a", 8 * k, 8 * k + 5, x) for k, x in enumerate(seen)])
    assert not fit.determined
