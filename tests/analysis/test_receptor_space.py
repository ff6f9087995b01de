import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from scipy.spatial import procrustes
from scipy.spatial.distance import pdist, squareform
from sklearn.isotonic import IsotonicRegression

from rigctl.analysis.order_code import Animal, Options, Study, clusters, embed, kendall_distances
from rigctl.analysis.order_code.distances import MAX_GLOMERULI
from rigctl.analysis.order_code.space import Space
from rigctl.errors import InputError


@given(arrays(float, (4, 9), elements=st.sampled_from([-0.0, 0, 1, 1 + 1e-12, 7, -3e20])))
def test_distances_are_one_less_scipys_tau_b(values):
    expected = [[1 - stats.kendalltau(a, b).statistic for b in values] for a in values]
    assert kendall_distances(values[:1], values)[0] == pytest.approx(expected[0], nan_ok=True)
    upper = np.triu_indices(4, 1)
    assert kendall_distances(values)[upper] == pytest.approx(np.array(expected)[upper], nan_ok=True)


def test_distances_do_not_depend_on_how_the_pairs_are_blocked():
    values = np.random.default_rng(0).standard_normal((600, 130)).round(1)
    expected = 1 - stats.kendalltau(values[3], values[599]).statistic
    assert kendall_distances(values)[3, 599] == pytest.approx(expected)


@pytest.mark.parametrize("ties", ["equal", "free"])
def test_any_rising_function_of_distances_gives_the_points_back(ties):
    points = np.random.default_rng(1).standard_normal((90, 3)) * [3, 2, 1]
    bent = 1e-4 * np.sqrt(squareform(pdist(points)))
    found = embed(bent[:80, :80], n_dims=3, ties=ties)
    assert found.stress < 0.002
    assert procrustes(points, np.vstack([found.coordinates, found.place(bent[80:, :80])]))[2] < 1e-3
    assert np.all(np.diff(found.coordinates.var(axis=0)) < 0)
    assert np.mean(pdist(found.coordinates) ** 2) == pytest.approx(
        np.mean(squareform(bent[:80, :80]) ** 2)
    )


def test_the_stress_is_kruskals_and_a_constant_glomerulus_has_no_place():
    values = np.random.default_rng(2).standard_normal((61, 12))
    values[60] = 0
    distances = kendall_distances(values)
    found = embed(distances, n_dims=4)
    apart = pdist(found.coordinates[:60])
    fitted = IsotonicRegression().fit_transform(squareform(distances[:60, :60]), apart)
    assert found.stress == pytest.approx(np.linalg.norm(apart - fitted) / np.linalg.norm(apart))
    assert np.isnan(found.coordinates[60]).all()


@pytest.mark.parametrize(
    ("distances", "n_dims", "message"),
    [
        (np.ones((3, 4)), 2, "square"),
        (np.eye(4), 2, "give 1 - tau"),
        (np.triu(np.ones((4, 4)), 1), 2, "symmetric"),
        (1 - np.eye(4), 4, "from 1 to 3"),
    ],
)
def test_what_cannot_be_embedded_is_refused(distances, n_dims, message):
    with pytest.raises(InputError, match=message):
        embed(distances, n_dims=n_dims)


def test_the_basins_of_two_clouds_are_merged_into_their_two_clusters():
    rng = np.random.default_rng(3)
    true = np.arange(400) < 150
    points = 0.25 * rng.standard_normal((400, 2)) + np.outer(true, [1.3, 0])
    points[:3] = [0, 1.6]  # an island, which a plain watershed would count
    basins = clusters.watershed(points)
    assert basins.n_peaks > 2
    assert clusters.agreement(basins.of(points), true) > 0.95
    assert (
        clusters.one_cloud_p(points, rng, 39) < 0.03 < clusters.one_cloud_p(points[150:], rng, 39)
    )


def test_the_planted_dimension_and_clusters_are_found_with_acids_first(planted_study, planted):
    assert (planted_study.curve.elbow, planted_study.n_dims) == (4, 4)
    assert np.mean(planted_study.clusters == planted[2]) > 0.93
    acid = np.array([odor.is_acid for odor in planted_study.odors])
    share = planted_study.cluster_share(10)
    assert np.nanmean(share[:, acid]) > 0.9 > 0.5 > np.nanmean(share[:, ~acid])


def test_noise_has_no_dimension():
    noise = Animal.untimed("noise", np.random.default_rng(4).standard_normal((80, 40)))
    assert Study([noise], options=Options(max_dims=8)).curve.elbow is None


def test_more_glomeruli_are_placed_than_one_call_can_compare():
    tuning = np.random.default_rng(0).random((MAX_GLOMERULI + 100, 8))
    space = Space(tuning, [2], Options(landmarks=20))
    assert np.isfinite(space.coordinates(2)).all()
    assert np.allclose(space.distances_from(tuning)[-5:], space.distances_from(tuning[-5:]))
