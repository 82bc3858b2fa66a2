"""Expectation propagation against numerical integration, on two terms whose scales have fixed shares."""

import numpy as np
import pytest
from scipy.special import ndtr

from anchormap.organizing.scoring.posterior import LEVEL_VARIANCE, Responses, Terms, fit_posterior
from anchormap.organizing.tuning import SCALES

SHARES = np.array([0.2, 0.1, 0.1, 0.2, 0.3, 0.1])
TERMS = Terms(np.array([True, False]), np.zeros(2, int), 1e6 * SHARES[None])


def cells(edges):
    """The cells' middles, and the mass that the prior gives them."""
    return (edges[1:] + edges[:-1]) / 2, np.diff(ndtr(edges[:, None] / SCALES), axis=0) @ SHARES


def integrated(design, responses, noise):
    """The posterior mean and spread of both coefficients and the level. The first term is signed."""
    edges = np.linspace(0, 1, 45) ** 2 * 3
    (first, first_mass), (second, second_mass) = cells(edges), cells(np.r_[-edges[:0:-1], edges])
    grid = np.ix_(first, second, np.linspace(-1, 1, 41))
    weight = np.outer(first_mass, second_mass)[:, :, None] * np.exp(-(grid[2] ** 2) / (2 * LEVEL_VARIANCE))
    for terms, low, high, own in zip(design, responses.low, responses.high, noise, strict=True):
        value = sum(term * each for term, each in zip(terms, grid, strict=True))
        weight = weight * (ndtr((high - value) / own) - ndtr((low - value) / own))
    mean, square = (np.array([(weight * each**power).sum() for each in grid]) / weight.sum() for power in (1, 2))
    prior = np.outer(first_mass, second_mass).sum() * np.sqrt(2 * np.pi * LEVEL_VARIANCE) / 0.05
    return mean, np.sqrt(square - mean**2), np.log(weight.sum() / prior)


@pytest.mark.parametrize("kind", ["ratings", "choices"])
@pytest.mark.parametrize(("size", "within"), [(30, 0.25), (120, 0.06)])
def test_the_fit_has_the_posteriors_mean_and_spread(kind, size, within, rng):
    """A term that may well be zero has a posterior with two humps, which a normal one holds too tightly."""
    design = np.column_stack([rng.normal(size=(size, 2)), np.ones(size)])
    value = design @ [0.6, -0.4, 0.1] + 0.5 * rng.normal(size=size)
    low, high = np.floor(2 * value) / 2, np.floor(2 * value) / 2 + 0.5
    if kind == "choices":
        low, high = np.where(value > 0, 0, -np.inf), np.where(value > 0, np.inf, 0)
    responses = Responses(low, high, np.ones(size), np.zeros(size), np.zeros(size, int), np.ones(size, bool))
    fit = fit_posterior(design, responses, TERMS)
    mean, spread, evidence = integrated(design, responses, fit.noise)
    assert fit.log_evidence == pytest.approx(evidence, abs=0.5)
    drawn = fit.draws(100)
    assert (drawn.mean(axis=0) - mean) / spread == pytest.approx(0, abs=0.1)
    assert drawn.std(axis=0) == pytest.approx(spread, rel=within)


def test_the_noise_is_learned_for_each_source(rng):
    design, source = np.column_stack([rng.normal(size=(400, 2)), np.ones(400)]), np.arange(400) % 2
    value = design @ [0.6, -0.4, 0.1] + np.array([0.2, 0.8])[source] * rng.normal(size=400)
    responses = Responses(value - 0.005, value + 0.005, np.ones(400), np.zeros(400), source, np.ones(400, bool))
    assert fit_posterior(design, responses, TERMS).noise[:2] == pytest.approx([0.2, 0.8], rel=0.15)
