"""A Bayesian linear fit whose prior lets a few terms matter a lot, and holds terms to their signs.

Experts dwell on a few measures. A normal prior can't believe that, understates its own doubt
threefold, and so asks the wrong next questions. Here each coefficient's prior is a mixture of normals
(half-normals where the sign is known), whose shares are learned within each family of terms. Gibbs
sampling runs all chains, and all held-out sets, side by side.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from anchormap.arrays import Array, Indices, Mask, Matrix

# A term's effect for one standard deviation of it, in standard deviations of the ratings. Rows spread
# wider than the cards that average them, so one term's effect can exceed 1.
SCALES = np.array([0.004, 0.02, 0.06, 0.18, 0.5, 1.4])
NOISE_PRIOR = (2.0, 0.2)
BURN_IN, SWEEPS = 40, 100


@dataclass(frozen=True)
class Terms:
    """For each term: whether its coefficient can't be negative, and its family. `prior` is (families, scales),
    and holds the imaginary terms that were seen at each scale before any rating."""

    is_signed: Mask
    family: Indices
    prior: Matrix


@dataclass(frozen=True)
class FitData:
    """`design` is (observations, terms). `used` is (sets, observations), and says what each counts for in each set.

    The `ratings` are the same for all sets, or have a row for each. One at an end of the scale, if that has `ends`,
    says only that the card is at least that good or bad.
    """

    design: Matrix
    ratings: Array
    used: Array
    ends: tuple[float, float] | None = None

    def log_likelihood(self, fitted: Array, noise: Array) -> Array:
        """Of each rating, as (sets, draws, observations)."""
        ratings, noise = np.broadcast_to(self.ratings, self.used.shape)[:, None], noise[..., None]
        density = -np.log(noise * np.sqrt(2 * np.pi)) - ((ratings - fitted) / noise) ** 2 / 2
        if self.ends is None:
            return density
        low, high = self.ends
        beyond = np.where(ratings >= high, fitted - high, low - fitted) + 0.5
        return np.where((ratings >= high) | (ratings <= low), log_ndtr(beyond / noise), density)


class Draws(NamedTuple):
    """Posterior draws, with axes (sets of observations, draws) and then terms, on the ratings' scale."""

    intercept: Array
    coefficients: Array
    noise: Array

    def fitted(self, design: Matrix) -> Array:
        """As (sets, draws, observations)."""
        return self.intercept[..., None] + self.coefficients @ design.T


def _above(bound: Array, rng: np.random.Generator) -> Array:
    """Standard normal draws that exceed the bound."""
    return -ndtri_exp(log_ndtr(-bound) - rng.standard_exponential(bound.shape))


def _draw_coefficient(
    pull: Array, precision: Array, log_shares: Array, is_signed: bool, rng: np.random.Generator
) -> tuple[Array, Array]:
    """One coefficient and its scale's number, given a likelihood exp(pull b - precision b^2 / 2)."""
    spread = 1 / np.sqrt(precision[..., None] + SCALES**-2)
    z = pull[..., None] * spread
    evidence = log_shares + np.log(spread / SCALES) + z**2 / 2 + (log_ndtr(z) if is_signed else 0)
    scale = (evidence + rng.gumbel(size=z.shape)).argmax(axis=-1)
    spread = 1 / np.sqrt(precision + SCALES[scale] ** -2)
    z = pull * spread
    drawn = np.maximum(z + _above(-z, rng), 0) if is_signed else z + rng.standard_normal(z.shape)
    return drawn * spread, scale


def sample_posterior(data: FitData, terms: Terms, *, chains: int, seed: int) -> Draws:
    """Fit each set of observations. Each term must have a standard deviation of 1 over the table's rows."""
    design, ratings, used, ends = data.design, data.ratings, data.used, data.ends
    rng, unit = np.random.default_rng(seed), ratings.std()
    counts = used.sum(axis=1)[:, None]
    centers, level = used @ design / counts, (used * ratings).sum(axis=1, keepdims=True) / counts
    grams = np.array(
        [(design - center).T * counted @ (design - center) for counted, center in zip(used, centers, strict=True)]
    )
    sides = np.zeros(len(design)) if ends is None else 1.0 * (ratings >= ends[1]) - (ratings <= ends[0])
    shape, width = (len(used), chains), design.shape[1]
    coefficients, scales = np.zeros((*shape, width)), np.zeros((*shape, width), int)
    noise, offset = np.full(shape, 0.3), np.zeros(shape)
    families = np.eye(len(terms.prior))[terms.family]
    given = np.broadcast_to(((ratings - level) / unit)[:, None], (*shape, len(design)))
    latent, kept = given, []
    log_shares = np.broadcast_to(np.log(terms.prior), (*shape, *terms.prior.shape))
    for sweep in range(BURN_IN + SWEEPS):
        weighted = latent * used[:, None]
        pulls = weighted @ design - weighted.sum(axis=2, keepdims=True) * centers[:, None] - coefficients @ grams
        for term in range(width):
            own, old = grams[:, term, term, None], coefficients[..., term].copy()
            coefficients[..., term], scales[..., term] = _draw_coefficient(
                (pulls[..., term] + own * old) / noise,
                own / noise,
                log_shares[..., terms.family[term], :],
                terms.is_signed[term],
                rng,
            )
            pulls -= (coefficients[..., term] - old)[..., None] * grams[:, None, term]
        tallies = families.T @ (scales[..., None] == np.arange(len(SCALES)))
        log_shares = np.log(rng.gamma(tallies + terms.prior) + 1e-300)
        offset = weighted.sum(axis=2) / counts + np.sqrt(noise / counts) * rng.standard_normal(shape)
        intercept = offset - (coefficients * centers[:, None]).sum(axis=2)
        fitted = coefficients @ design.T + intercept[..., None]
        misfit = ((latent - fitted) ** 2 * used[:, None]).sum(axis=2)
        noise = (NOISE_PRIOR[0] * NOISE_PRIOR[1] ** 2 + misfit) / rng.chisquare(NOISE_PRIOR[0] + counts, shape)
        if sides.any():
            spread = np.sqrt(noise)[..., None]
            beyond = fitted + sides * spread * _above((sides * (given - fitted) - 0.5 / unit) / spread, rng)
            latent = np.where(sides != 0, beyond, given)
        if sweep >= BURN_IN and sweep % 4 == 0:
            kept.append((level + unit * intercept, unit * coefficients, unit * np.sqrt(noise)))
    return Draws(*(np.concatenate(each, axis=1) for each in zip(*kept, strict=True)))
