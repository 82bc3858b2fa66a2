import numpy as np
import pytest
from pydiffmap.diffusion_map import DiffusionMap as OracleMap
from scipy.sparse.linalg import ArpackNoConvergence
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.metrics import adjusted_rand_score

import anchormap as am
from anchormap.organizing.mapping import concentration, separation
from anchormap.organizing.paper.fitted_map import LocalMetric, fit_chart
from anchormap.organizing.paper.trees import (
    Tree,
    cosine_affinity,
    coupled_trees,
    earth_movers_features,
    folders,
    tree_fill,
)
from anchormap.tables.filling import GaussianModel, fit_gaussian


@pytest.fixture
def strip(rng):
    return rng.random((500, 2)) * [4, 1]


def test_diffusion_map_equals_pydiffmap(strip):
    ours = am.DiffusionMap(4, n_neighbors=30, epsilon=0.08, t=0).fit(strip)
    # pydiffmap divides by 4 epsilon, and gives the eigenvalues of (P - I) / epsilon.
    theirs = OracleMap.from_sklearn(alpha=0, k=30, epsilon=0.02, n_evecs=4).fit(strip)
    assert ours.eigenvalues_ == pytest.approx(1 + 0.02 * theirs.evals, abs=1e-8)
    assert np.abs(np.corrcoef(ours.embedding_.T, theirs.evecs.T).diagonal(4)) == pytest.approx(1, abs=1e-6)


def test_new_rows_shuffled_rows_and_duplicates_get_the_fitted_values(strip, rng):
    model = am.DiffusionMap(3).fit(strip)
    assert model.transform(strip[7:9]) == pytest.approx(model.embedding_[7:9], abs=1e-9)
    assert model.transform(model._landmarks) == pytest.approx(model._diffusion.vectors * model.eigenvalues_, abs=1e-9)
    rows = np.r_[rng.permutation(500), np.zeros(200, int)]
    assert am.DiffusionMap(3).fit_transform(strip[rows]) == pytest.approx(model.embedding_[rows], abs=1e-9)


def test_harmonics_are_skipped_and_an_outlier_takes_no_axis(strip):
    points = np.vstack([strip, [500, 500]])
    plain, skipping = (am.DiffusionMap(skip_harmonics=skip).fit_transform(points)[:-1] for skip in (False, True))
    assert abs(spearmanr(skipping[:, 0], strip[:, 0])[0]) > 0.98
    assert abs(spearmanr(skipping[:, 1], strip[:, 1])[0]) > 0.7 > 0.2 > abs(spearmanr(plain[:, 1], strip[:, 1])[0])


def test_a_graph_in_pieces_is_joined_and_reported(strip):
    model = am.DiffusionMap().fit(np.vstack([strip, strip[:300] + 100]))
    assert model.n_pieces_ == 2
    assert model.eigenvalues_[0] < 0.995
    assert adjusted_rand_score(model.embedding_[:, 0] > 0, np.arange(800) < 500) == 1


def test_a_solver_that_fails_is_replaced(strip, monkeypatch):
    def fail(*_, **__):
        failures.append(ArpackNoConvergence("no", [], []))
        raise failures[-1]

    expected, failures = am.DiffusionMap().fit_transform(strip), []
    monkeypatch.setattr("scipy.sparse.linalg.LinearOperator.matvec", fail)
    assert am.DiffusionMap().fit_transform(strip) == pytest.approx(expected, abs=1e-7)
    assert failures


def test_local_metric_equals_its_formula(strip):
    metric = LocalMetric(strip)
    precisions, gap = metric.precisions(strip[:2]), strip[0] - strip[1]
    assert metric(strip[:1])[0, 1] == pytest.approx(gap @ precisions.sum(axis=0) @ gap / 2)


def test_the_chart_keeps_both_sides_of_a_strip_and_flags_far_rows(strip):
    coordinates, is_far = fit_chart(strip).place(np.vstack([strip, [9, 9]]))
    assert list(np.flatnonzero(is_far)) == [500]
    assert cdist(coordinates[:-1, :2].T, strip.T, lambda a, b: abs(spearmanr(a, b)[0])).diagonal().min() > 0.6


def test_cosine_uses_shared_measures_only_and_drops_negatives():
    affinity = cosine_affinity(np.array([[1, 2, np.nan], [2, 4, 100], [-1, -2, 0]]))
    assert affinity[0] == pytest.approx([1, 1, 0])


def test_earth_movers_distance_equals_the_sum_over_folders(rng):
    values, tree = rng.normal(size=(2, 5)), Tree(np.array([3, 0, 4, 1, 2]))
    listed = [[3, 0, 4, 1, 2], [3, 0], [4, 1, 2], [1, 2], [3], [0], [4], [1], [2]]
    expected = sum(len(folder) / 5 * abs(np.diff(values[:, folder].mean(axis=1))[0]) for folder in listed)
    assert np.abs(np.diff(earth_movers_features(values, tree), axis=0)).sum() == pytest.approx(expected)


def test_coupled_trees_find_planted_blocks(rng):
    kind, topic = rng.permutation(120) % 2, rng.permutation(16) % 2
    values = np.where(kind[:, None] == topic, 1.0, -1.0) + rng.normal(size=(120, 16))
    trees = coupled_trees(np.where(rng.random(values.shape) < 0.1, np.nan, values))
    assert len(set(topic[trees.measures.order[:8]])) == 1
    halves = folders(trees.row_affinity, np.arange(120), 2)
    assert abs(kind[halves[0]].mean() - kind[halves[1]].mean()) > 0.95
    assert sorted(map(len, folders(trees.row_affinity, np.arange(120), 7))) == [17] * 6 + [18]


def test_tree_fill_is_the_sum_over_the_smallest_informed_folder():
    filled, height = tree_fill(np.array([[np.nan, 2, np.nan, np.nan], [np.nan] * 4]), Tree(np.arange(4)))
    assert filled.tolist() == [[1, 2, 0.5, 0.5], [0] * 4]
    assert height.tolist() == [[1, 0, 2, 2], [3] * 4]


def test_gaussian_fill_is_the_conditional_normal_and_its_spread_is_honest(rng):
    covariance = 0.6 + 0.4 * np.eye(5)
    (gaps,) = GaussianModel(np.zeros(5), np.linalg.inv(covariance)).gaps(np.array([[1.0, *[np.nan] * 4]]))
    assert (gaps.expected[0, 0], gaps.covariance[0, 0, 0]) == pytest.approx((0.6, 0.8**2))
    truth = rng.multivariate_normal(np.zeros(5), covariance, 4_000)
    seen = np.where(rng.random(truth.shape) < 0.4, np.nan, truth)
    model, variance = fit_gaussian(seen), np.zeros(seen.shape)
    for gaps in model.gaps(seen):
        variance[gaps.cells] = np.diagonal(gaps.covariance, axis1=1, axis2=2)
    assert np.std((model.fill(seen) - truth)[np.isnan(seen)] / np.sqrt(variance[np.isnan(seen)])) == pytest.approx(
        1, abs=0.05
    )


def test_diagnostics_on_cases_worked_by_hand():
    assert concentration(np.eye(40) * 5)["mean_share"][0] == pytest.approx(0.5, abs=0.03)
    assert separation(np.array([0.0, 0, 1, 1]), np.full(4, 0.5)) == {"left": 0, "right": 0.5}
