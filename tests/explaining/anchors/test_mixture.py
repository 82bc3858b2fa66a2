import mpmath
import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import anchormap as am
from anchormap.arrays import unit_rows
from anchormap.explaining.anchors.clustering import separated
from anchormap.explaining.anchors.mixture import Gaussian, VonMisesFisher, fit_mixture, log_bessel, mixture_space


@pytest.mark.parametrize("dimension", [2, 10, 130, 512, 4096])
def test_log_bessel_equals_mpmath_where_scipy_fails(dimension):
    kappas = np.array([1e-6, 0.5, 10, 300, 2e9])
    exact = [float(mpmath.log(mpmath.besseli(dimension / 2 - 1, kappa))) for kappa in kappas]
    assert log_bessel(dimension / 2 - 1, kappas) == pytest.approx(exact, rel=1e-9, abs=1e-7)


def test_density_equals_scipy_and_planted_components_are_found(rng):
    means, kappas = np.eye(5)[:3], [20, 50, 100]
    points = np.vstack(
        [stats.vonmises_fisher(m, k).rvs(400, random_state=rng) for m, k in zip(means, kappas, strict=True)]
    )
    model = am.VonMisesFisherMixture(3).fit(points)
    assert np.sort(model.concentrations_) == pytest.approx(kappas, rel=0.12)
    parts = zip(model.weights_, model.means_, model.concentrations_, strict=True)
    density = sum(weight * stats.vonmises_fisher(mean, kappa).pdf(points) for weight, mean, kappa in parts)
    assert model.score_samples(points) == pytest.approx(np.log(density))
    assert model.log_likelihood_ == pytest.approx(np.log(density).sum())


def test_gaussian_mixture_equals_scikit_learn(rng):
    points = np.vstack([rng.normal(size=(200, 3)) @ rng.normal(size=(3, 3)) + 4 * at for at in range(3)]) / 6
    ours = fit_mixture(Gaussian(3, ridge=3e-6, prior_rows=0), points, 3, seed=0, tolerance=1e-9)
    theirs = GaussianMixture(3, n_init=10, tol=1e-9, random_state=0).fit(points)
    assert ours.log_likelihood == pytest.approx(theirs.score(points) * len(points), abs=1e-2)


@pytest.mark.parametrize("is_unit", [True, False])
def test_a_wide_embedding_gives_finite_likelihoods_and_the_planted_clusters(is_unit, rng):
    planted = rng.integers(0, 4, 300)
    points = rng.normal(size=(4, 1024))[planted] + rng.normal(size=(300, 1024))
    space = mixture_space(unit_rows(points) if is_unit else points, "auto")
    fits = {k: space.cluster(k, seed=0) for k in (2, 4, 10)}
    assert isinstance(space.family, VonMisesFisher if is_unit else Gaussian)
    assert np.isfinite([fit.log_likelihood for fit in fits.values()]).all()
    assert adjusted_rand_score(planted, fits[4].labels) == 1


def test_the_rule_for_k_stops_at_the_first_failure():
    assert separated({2: [0.0], 3: [0.0, 0.1, 0.2], 4: [0.3] * 6}) == [2, 3]
    assert separated({2: [0.3], 3: [0.0, 0.0, 0.01]}) == [3]
    assert separated({2: [0.3], 3: [1e-9, 1e-9, 0.8]}) == [3]
    assert separated({2: [0.3], 3: [0.02, 0.1, 0.8]}) == []


def test_restarts_on_a_sketch_find_the_clusters_of_a_wide_embedding(rng):
    planted = rng.integers(5, size=1_500)
    points = rng.normal(size=(5, 100))[planted] + rng.normal(size=(1_500, 100))
    space = mixture_space(points, "vmf")
    found, whole = space.cluster(5, seed=0, restarts=20), fit_mixture(space.family, space.points, 5, seed=0)
    assert len(set(zip(found.labels, planted, strict=True))) == 5
    assert found.log_likelihood == pytest.approx(whole.log_likelihood)
