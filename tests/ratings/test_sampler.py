"""The Gibbs sampler against numerical integration, on two terms of one family."""

import numpy as np
import pytest
from scipy.special import log_ndtr, ndtr

from anchormap.ratings.sampler import NOISE_PRIOR, SCALES, FitData, Terms, sample_posterior

SHARES = np.array([0.6, 0.2, 0.1, 0.2, 0.3, 0.3])
DESIGN = np.array(
    [[-1.5, -1, -0.6, -0.2, 0.1, 0.5, 0.9, 1.6, 1.9], [0.3, -1.2, 1.1, -0.9, 1.4, -0.3, 0.2, 1.3, -0.4]]
).T
RATINGS = np.array([3.0, 6, 2, 7, 4, 5, 8, 6, 8])


def cells(edges):
    """The cells' middles, and the mass that a normal of each scale gives them."""
    return (edges[1:] + edges[:-1]) / 2, np.diff(ndtr(edges[:, None] / SCALES), axis=0)


def integrated(rows, ends):
    """The posterior mean and spread of the intercept, both coefficients and the noise. The first term is signed."""
    unit, edges = RATINGS.std(), np.linspace(0, 1, 25) ** 2 * 4
    (first, first_mass), (second, second_mass) = cells(edges), cells(np.r_[-edges[:0:-1], edges])
    # With the Dirichlet shares integrated out, the second term's scale is drawn from Polya's urn.
    prior = first_mass @ (np.outer(SHARES, SHARES) + np.diag(SHARES)) @ second_mass.T
    grid = np.ix_(np.linspace(-2, 13, 61), unit * first, unit * second, unit * np.geomspace(0.12, 12, 24))
    intercept, first, second, noise = grid
    count, size = NOISE_PRIOR
    log_density = -count * np.log(noise) - count * (unit * size / noise) ** 2 / 2
    for (x, y), rating in zip(DESIGN[rows], RATINGS[rows], strict=True):
        miss = (rating - intercept - x * first - y * second) / noise
        if ends and rating in ends:
            log_density = log_density + log_ndtr(0.5 / noise + (miss if rating == ends[0] else -miss))
        else:
            log_density = log_density - miss**2 / 2 - np.log(noise)
    weight = np.exp(log_density - log_density.max()) * prior[:, :, None]
    mean, square = (np.array([(weight * each**power).sum() for each in grid]) / weight.sum() for power in (1, 2))
    return mean, np.sqrt(square - mean**2)


@pytest.mark.parametrize("ends", [None, (2, 8)])
def test_draws_have_the_posteriors_mean_and_spread(ends):
    used = np.array([np.ones(9, bool), np.arange(9) != 3])
    terms = Terms(np.array([True, False]), np.zeros(2, int), SHARES[None])
    draws = sample_posterior(FitData(DESIGN, RATINGS, used, ends), terms, chains=1_000, seed=0)
    for at, rows in enumerate(used):
        drawn = np.column_stack([draws.intercept[at], draws.coefficients[at], draws.noise[at]])
        mean, spread = integrated(rows, ends)
        assert (drawn.mean(axis=0) - mean) / spread == pytest.approx(0, abs=0.04)
        assert drawn.std(axis=0) == pytest.approx(spread, rel=0.05)
