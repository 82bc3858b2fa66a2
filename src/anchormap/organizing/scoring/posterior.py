"""A Bayesian linear fit whose prior lets a few terms matter a lot, and holds terms to their signs.

Experts dwell on a few measures. A normal prior can't believe that, understates its own doubt threefold, and so asks
the wrong next questions. Here each coefficient's prior is a mixture of normals (half-normals where the sign is known),
whose shares are learned within each family of terms. The fit is by expectation propagation (Minka 2001), which needs
no random numbers and is small enough for the interview's page to repeat.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import log_ndtr, ndtr

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector
from anchormap.organizing import tuning

LEVEL_VARIANCE = 25.0
STEPS, DAMPING, SETTLED = 40, 0.5, 0.002
_TRIED = np.linspace(-2, 2, 5)


@dataclass(frozen=True)
class Terms:
    """For each term: whether its coefficient can't be negative, and its family. `prior` is (families, scales),
    and holds the imaginary terms that were seen at each scale before any rating."""

    is_signed: Mask
    family: Indices
    prior: Matrix


@dataclass(frozen=True)
class Responses:
    """Each says that a value, plus normal noise, lay from `low` to `high`; or else, by the chance `slip`, nothing.

    Its noise is `spread` times a unit that is learned for its `source`. Only the `used` are learned from.
    """

    low: Vector
    high: Vector
    spread: Vector
    slip: Vector
    source: Indices
    used: Mask

    def only(self, used: Mask) -> Self:
        return replace(self, used=self.used & used)

    def _ends(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        deviation = np.sqrt(variance)
        return ((self.low - mean) / deviation).clip(-35, 30), ((self.high - mean) / deviation).clip(-30, 35)

    def chance(self, mean: Array, variance: Array) -> Array:
        """Of each response, where the noisy value has these moments. Responses are the last axis."""
        low, high = self._ends(mean, variance)
        # In the lower tail the difference keeps its digits.
        side = np.where(low > 0, -1, 1)
        return np.abs(ndtr(side * high) - ndtr(side * low)) * (1 - 2 * self.slip) + self.slip + 1e-300

    def sites(self, mean: Vector, variance: Vector, noise: Vector) -> Matrix:
        """The precision and pull of the normal observation that would move these moments as each response does."""
        total = variance + noise**2
        low, high = self._ends(mean, total)
        first, last = np.exp(-(np.array([low, high]) ** 2) / 2) * (1 - 2 * self.slip) / self.chance(mean, total)
        slope = (first - last) / np.sqrt(2 * np.pi * total)
        bend = (slope**2 + (high * last - low * first) / np.sqrt(2 * np.pi) / total).clip(0, 1 / total)
        precision = bend / (1 - variance * bend)
        return np.array([precision, slope * (1 + variance * precision) + mean * precision]) * self.used


def _log_mass(mean: Vector, variance: Vector) -> Vector:
    """The log integral of the exp(pull x - precision x^2 / 2) that has these moments, but for a constant."""
    return (np.log(variance) + mean**2 / variance) / 2


@dataclass(frozen=True)
class Posterior:
    """The coefficients' `mean`, with the level last. `without` has the mean and variance of each response's value as
    the others predict it. `noise` is each response's, and `precisions` those of the prior's and the responses'
    sites. `terms_evidence` is the prior's part in `log_evidence`."""

    design: Matrix
    responses: Responses
    mean: Vector
    without: Matrix
    noise: Vector
    precisions: tuple[Vector, Vector]
    terms_evidence: float

    def log_chances(self, shift: Array | float = 0.0, kept: Array | float = 1.0) -> Array:
        """Of each response, had it been left out, with its value moved by `shift` and a share of its doubt `kept`."""
        return np.log(self.responses.chance(self.without[0] + shift, self.without[1] * kept + self.noise**2))

    def _root(self) -> Matrix:
        return np.linalg.cholesky(self.design.T * self.precisions[1] @ self.design + np.diag(self.precisions[0]))

    @property
    def log_evidence(self) -> float:
        """The log chance of all used responses under the prior, as expectation propagation estimates it."""
        root, (left_mean, left_variance) = self._root(), self.without
        variance = 1 / (1 / left_variance + self.precisions[1])
        each = self.log_chances() + _log_mass(left_mean, left_variance) - _log_mass(self.design @ self.mean, variance)
        whole = ((self.mean @ root) ** 2).sum() / 2 - np.log(np.diag(root)).sum()
        return float(each[self.responses.used].sum() + self.terms_evidence + whole)

    def draws(self, pairs: int) -> Matrix:
        """Mirrored draws, as (draws, terms). Their mean is exact and, with pairs enough, their covariance too."""
        root, normal = self._root(), np.random.default_rng(0).standard_normal((pairs, len(self.mean)))
        if pairs >= len(self.mean):
            normal = np.linalg.qr(normal)[0] * np.sqrt(pairs)
        away = solve_triangular(root.T, normal.T).T
        return self.mean + np.vstack([away, -away])


def _marginals(design: Matrix, prior: Matrix, seen: Matrix) -> tuple[Matrix, Matrix]:
    """Means and variances of the coefficients, and of the responses' values, under normal sites."""
    pull = prior[1] + seen[1] @ design
    if len(design) < design.shape[1] / 2:
        scaled = np.sqrt(seen[0])[:, None] * design / prior[0]
        root = np.linalg.cholesky(np.eye(len(design)) + scaled * prior[0] @ scaled.T)
        known = solve_triangular(root, scaled, lower=True)
        mean, variance = pull / prior[0] - known @ pull @ known, 1 / prior[0] - (known**2).sum(axis=0)
        values = design**2 @ (1 / prior[0]) - ((design @ known.T) ** 2).sum(axis=1)
    else:
        covariance = np.linalg.inv(design.T * seen[0] @ design + np.diag(prior[0]))
        mean, variance, values = covariance @ pull, np.diag(covariance), (design @ covariance * design).sum(axis=1)
    return np.array([mean, variance]), np.array([design @ mean, np.maximum(values, 1e-12)])


def _prior_sites(precision: Vector, pull: Vector, shares: Matrix, is_signed: Mask) -> tuple[Matrix, Matrix, Vector]:
    """Each coefficient's site, given a likelihood exp(pull b - precision b^2 / 2); the chance of each scale; and the
    log of that likelihood's mean."""
    spread = (precision[:, None] + tuning.SCALES**-2) ** -0.5
    z = pull[:, None] * spread
    inside = log_ndtr(z) * is_signed[:, None]
    odds = np.log(shares * spread / tuning.SCALES) + z**2 / 2 + inside
    chances = np.exp(odds - odds.max(axis=1, keepdims=True))
    mass = np.log(chances.sum(axis=1) * (1 + is_signed) / shares.sum(axis=1)) + odds.max(axis=1)
    chances /= chances.sum(axis=1, keepdims=True)
    lift = np.exp(-(z**2) / 2 - inside) / np.sqrt(2 * np.pi) * is_signed[:, None]
    means = spread * (z + lift)
    mean = (chances * means).sum(axis=1)
    variance = (chances * (spread**2 * (1 - lift * (z + lift)) + (means - mean[:, None]) ** 2)).sum(axis=1)
    # Doubt about a term's scale can ask for a negative precision, which a normal site can't have.
    own = np.maximum(1 / np.maximum(variance, 1e-10) - precision, tuning.SCALES[-1] ** -2)
    return np.array([own, mean * (own + precision) - pull]), chances, mass


def _noise_units(responses: Responses, without: Matrix, log_units: Vector) -> Vector:
    """The log of each source's unit, moved toward the one under which left-out responses are likeliest."""
    of_source = (responses.source[:, None] == np.arange(len(log_units))) * responses.used[:, None]
    tried = log_units + _TRIED[:, None] * np.minimum(0.3, (1 + of_source.sum(axis=0)) ** -0.5 + 0.05)
    noise = np.exp(tried)[:, responses.source] * responses.spread
    odds = np.log(responses.chance(without[0], without[1] + noise**2)) @ of_source
    odds -= (tried - np.log(tuning.USUAL_NOISE)) ** 2 / (2 * tuning.NOISE_SPREAD**2)
    chances = np.exp(odds - odds.max(axis=0))
    return np.maximum((chances * tried).sum(axis=0) / chances.sum(axis=0), np.log(0.02))


def fit_posterior(design: Matrix, responses: Responses, terms: Terms, *, steps: int = STEPS) -> Posterior:
    """`design` is (responses, terms and then the level). Each term has a standard deviation of 1 over the rows."""
    level, zero = np.array([[1 / LEVEL_VARIANCE], [0]]), np.zeros(len(terms.family))
    sites, chances, _ = _prior_sites(zero, zero, terms.prior[terms.family], terms.is_signed)
    prior, seen, families = (
        np.hstack([sites, level]),
        np.zeros((2, len(design))),
        np.eye(len(terms.prior))[terms.family],
    )
    # Choices alone have no scale, so their noise is the unit. Learning it too makes the fit sure of a wrong answer.
    is_scaled, before = (responses.source == 0).any(), np.inf
    log_units = np.full(responses.source.max(initial=0) + 1, np.log((1 + is_scaled) * tuning.USUAL_NOISE))
    for step in range(steps + 1):
        (mean, variance), (values, doubt) = _marginals(design, prior, seen)
        rest = np.maximum(1 - doubt * seen[0], 1e-6)
        without, noise = np.array([values - doubt * seen[1], doubt]) / rest, np.exp(log_units)
        now = np.r_[mean, log_units / 4]
        shares = (terms.prior + families.T @ chances)[terms.family] - chances
        others = np.maximum(1 / variance - prior[0], 0)[:-1], (mean / variance - prior[1])[:-1]
        sites, chances, mass = _prior_sites(*others, shares, terms.is_signed)
        if step == steps or np.abs(now - before).max() < SETTLED:
            break
        before, log_units = now, _noise_units(responses, without, log_units) if is_scaled else log_units
        seen += DAMPING * (
            responses.sites(without[0], without[1], np.exp(log_units)[responses.source] * responses.spread) - seen
        )
        prior[:, :-1] += DAMPING * (sites - prior[:, :-1])
    of_terms = float((mass - _log_mass(mean, variance)[:-1]).sum() - np.log(LEVEL_VARIANCE) / 2)
    mean[:-1] = np.where(terms.is_signed, np.maximum(mean[:-1], 1e-9), mean[:-1])
    return Posterior(
        design, responses, mean, without, noise[responses.source] * responses.spread, (prior[0], seen[0]), of_terms
    )
