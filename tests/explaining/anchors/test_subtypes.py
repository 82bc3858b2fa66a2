from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from anchormap.arrays import correlations, unit_rows
from anchormap.effort import QUICK
from anchormap.explaining.anchors import mixture
from anchormap.explaining.anchors.clustering import find_clusters
from anchormap.explaining.anchors.directions import make_anchor_sets
from anchormap.explaining.anchors.subtypes import TIED, partition, partitions, whitened
from anchormap.explaining.anchors.verdicts import RESAMPLED, recurrences
from anchormap.explaining.settings import ClusterSettings
from anchormap.models.resampling import Fit, Part
from anchormap.runtime import Runtime
from anchormap.survival.outcome import Outcome

ROWS, WIDTH = 300, 200
RUNTIME = Runtime(1, effort=QUICK)


def background(rng):
    return 6 * rng.normal(size=(ROWS, WIDTH)) / np.sqrt(np.arange(1, WIDTH + 1)) + 5


def planted(rng):
    """A subtype that cuts across three sites, which lie further apart."""
    member, site = rng.random(ROWS) < 0.25, rng.integers(3, size=ROWS)
    axes = unit_rows(rng.normal(size=(4, WIDTH)))
    return background(rng) + 10 * member[:, None] * axes[3] + 12 * axes[site], member


def in_folds(embeddings, fold=None):
    rows = np.arange(ROWS)
    fold = rows % len(embeddings) if fold is None else fold
    return [
        Fit(
            Part(rows[fold != at], rows[:0], rows[fold != at], rows[fold == at], at, len(embeddings)),
            SimpleNamespace(search=None),
            SimpleNamespace(embedding=each, second=None),
        )
        for at, each in enumerate(embeddings)
    ]


def deaths(rng, hazard):
    return Outcome(rng.exponential(size=ROWS) / hazard, np.ones(ROWS, bool), np.zeros(ROWS, bool))


def test_the_gain_equals_that_of_scikit_learns_tied_mixture(rng):
    points = whitened(rng.normal(size=(ROWS, 3)) + 6 * np.eye(3)[rng.integers(3, size=ROWS)])
    theirs = GaussianMixture(3, covariance_type="tied", n_init=5, tol=1e-7, random_state=0).fit(points)
    gain = ROWS * theirs.score(points) - stats.norm.logpdf(points).sum()
    ours = partition(points, 3, 0, 20)
    assert ours.gain == pytest.approx(gain, rel=0.005)
    assert adjusted_rand_score(ours.labels, theirs.predict(points)) > 0.98


def test_truncated_axes_equal_the_exact_ones(rng):
    points = background(rng)
    exact = PCA(4, svd_solver="full").fit_transform(points)
    assert np.abs(correlations(mixture.principal_components(points, 16)[:, :4], exact).diagonal()).min() > 0.999


def test_strong_axes_without_gaps_suggest_no_partition(rng):
    assert partitions(background(rng), 4, seed=0, restarts=50) == []


def test_a_subtype_across_sites_is_chosen_pays_for_the_choice_and_comes_back(rng):
    embedding, member = planted(rng)
    fits, settings = in_folds([embedding] * 3), ClusterSettings()
    found = find_clusters(fits, deaths(rng, 3.0**member), settings, RUNTIME)
    assert adjusted_rand_score(found.labels[0], member[fits[0].part.anchor_rows]) > 0.95
    assert found.trials == found.scan["k"].sum() / 2 > 1
    assert found.inflation(3) == 1
    sets = make_anchor_sets(fits, found.labels, [], seed=0)
    again = recurrences(fits, sets, found.method, settings, RUNTIME, held_out=np.zeros((ROWS, 2)), columns=())
    assert again[0].min() >= RESAMPLED


@pytest.mark.parametrize(("ratio", "noise"), [(1.0, 0.0), (3.0, 0.01)], ids=["unrelated", "a space for each fold"])
def test_other_clusters_keep_the_doubled_variance(rng, ratio, noise):
    embedding, member = planted(rng)
    fits = in_folds([embedding + noise * rng.normal(size=embedding.shape) for _ in range(2)])
    found = find_clusters(fits, deaths(rng, ratio**member), ClusterSettings(), RUNTIME)
    assert found.method != TIED
    assert found.inflation(2) == 2


def test_a_cluster_that_lies_in_one_fold_is_no_subtype(rng):
    embedding, member = planted(rng)
    fits = in_folds([embedding] * 3, np.where(member, 2, np.arange(ROWS) % 2))
    assert find_clusters(fits, deaths(rng, 3.0**member), ClusterSettings(), RUNTIME).method != TIED


@pytest.mark.parametrize("width", [16, 32])
def test_a_subtype_beside_strong_axes_is_found_in_a_narrow_embedding(rng, width):
    member, embedding = rng.random(ROWS) < 0.3, background(rng)[:, :width]
    embedding[:, 12] += 9 * member
    fits = in_folds([embedding] * 3)
    found = find_clusters(fits, deaths(rng, 4.0**member), ClusterSettings(), RUNTIME)
    assert found.method == TIED
    assert adjusted_rand_score(found.labels[0], member[fits[0].part.anchor_rows]) > 0.9
