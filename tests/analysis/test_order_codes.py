import numpy as np
import pytest

from rigctl.analysis.order_code import Options, Study, decoding, mixtures, nulls, vectors, waves
from rigctl.analysis.order_code.codes import CODES, order
from support.simulated_mice import mice

NAN = np.nan


def test_early_glomeruli_pull_the_q_vector_towards_them():
    line, latency_s = np.arange(4.0)[:, None], np.array([0.3, 0.2, 0.4, 0.1])  # D, B, A, C
    assert vectors.ranks(latency_s).tolist() == [3, 2, 4, 1]
    assert vectors.order_weights(latency_s) == pytest.approx(np.array([-1, 1, -3, 3]) / 20**0.5)
    for weights in (vectors.order_weights(latency_s), vectors.primacy_weights(latency_s, 1)):
        assert vectors.q_vectors(line, weights) > 0


def test_ties_share_and_silent_glomeruli_are_never_primary():
    latency_s = np.array([[0.1, NAN], [0.2, NAN], [0.2, NAN], [NAN, NAN]])
    assert vectors.primacy(latency_s, [2, 9])[..., 0].T.tolist() == [[1, 0.5, 0.5, 0], [1, 1, 1, 0]]
    assert nulls.never_primary(latency_s, 2).tolist() == [0, 0.5, 0.5, 1]
    for rng in (None, np.random.default_rng(0)):
        assert not vectors.order_weights(latency_s, rng)[:, 1].any()


def test_the_pseudoinverse_predicts_ranks_in_a_long_cloud_and_the_projection_does_not():
    rng = np.random.default_rng(0)
    round_cloud = rng.standard_normal((300, 5))
    latency_s = -round_cloud @ rng.standard_normal((5, 20))
    points = round_cloud * [8, 3, 1, 1, 1] + 5
    assert waves.wave_test(points, latency_s, rng, splits=2).mean > 0.93
    assert waves.wave_test(points, latency_s, rng, splits=2, inverse="projection").mean < 0.7


def test_waves_are_lost_in_both_shuffles(planted_study):
    r = {
        name: np.mean([t.mean for t in tests.values()])
        for name, tests in planted_study.waves.items()
    }
    assert r["observed"] > 0.55 > 0.4 > r["joint_shuffle"] > 0.05 > abs(r["rank_shuffle"])


def test_scores_equal_a_search_of_every_template():
    q = np.random.default_rng(1).standard_normal((3, 6, 2, 2))
    given = np.ones((3, 6, 2), dtype=bool)

    def hit(query, templates, odor):
        return np.linalg.norm(templates - query, axis=1).argmin() == odor

    cases = list(np.ndindex(3, 6, 2))
    within = [hit(q[a, o, c], q[a, :, 1 - c], o) for a, o, c in cases]
    across = [hit(q[a, o, c], np.delete(q, a, 0).mean(axis=(0, 2)), o) for a, o, c in cases]
    assert decoding.score("concentrations", q, given).accuracy == pytest.approx(np.mean(within))
    assert decoding.score("animals", q, given).accuracy == pytest.approx(np.mean(across))


def test_both_codes_decode_held_out_odors_and_their_shuffles_do_not(planted_study):
    for (code, task), result in planted_study.held_out.items():
        assert np.mean(result.correct) > (0.2 if code == "hash" else 0.55), (code, task)
        assert np.mean(result.shuffled) < 0.06
    assert {code for code, _ in planted_study.held_out} == set(CODES)


def test_animals_with_nothing_in_common_fool_the_papers_score_but_not_the_held_out_one():
    rng = np.random.default_rng(2)
    animals = [a.shuffled(rng, axis=1) for a in mice("cross-animal", 3, sizes=(80, 80))[0]]
    unrelated = Study(animals, options=Options(n_dims=15, max_dims=2))
    spaces = {15: unrelated.coordinates}
    papers = decoding.in_sample(order, animals, spaces, unrelated.clusters, unrelated.options)
    held_out = decoding.held_out(animals, 15, unrelated.options, {"order": order})
    assert papers["animals"][15, "direct"].accuracy > 0.7
    assert np.mean(held_out["order", "animals"].correct) < 0.12


def test_only_a_hull_passes_the_null_receptor_test(planted_study):
    animals, odors, _ = mice("odor-space", 7, sizes=(200,), receptor_cloud="hull")
    assert Study(animals, odors, Options(n_dims=6, max_dims=2, surrogates=8)).hull.passed
    assert not planted_study.hull.passed


def test_a_midpoint_a_fifth_aside_adds_little_to_the_path():
    found = mixtures.triangles(*np.array([[[1.0, 0, 0]], [[0.5, 0.5, 0.08**0.5]], [[0, 1, 0]]]))
    measures = found.detour / found.direct, found.along, found.aside, found.off_plane_deg
    assert np.ravel(measures) == pytest.approx([1.077, 0.5, 0.2, 21.8], rel=1e-3)


def test_morphs_lie_in_order_between_their_components():
    animals, odors, _ = mice("morphs", 5, sizes=(120,))
    mixed = Study(animals, odors, Options(n_dims=6, max_dims=2)).mixtures
    assert len(mixed.share) == 57
    assert mixed.triangles.between.mean() > 0.9
    assert mixtures.in_order(mixed.series, mixed.share, mixed.triangles.along) > 0.9
    assert np.median(mixed.triangles.aside) < np.median(mixed.arbitrary.aside) / 3
