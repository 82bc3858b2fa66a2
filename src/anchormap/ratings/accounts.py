"""Rival accounts of a rater, and their average by how well each predicts the ratings.

One lets any measure count for anything. It can learn any rater, slowly. The other says that the rater weighs whole
groups roughly as stated, and needs far fewer cards where that is so. An account of roughly equal groups is left out:
it gains next to nothing where it is true, and where it is false it fits as well and makes the intervals too narrow.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.special import log_ndtr, logsumexp, softmax

from anchormap.arrays import Array, Matrix, Vector
from anchormap.ratings.judgement import least_of
from anchormap.ratings.preparation import Measure, group_members, weights
from anchormap.ratings.sampler import Draws, Terms, sample_posterior

PRIOR = np.array(
    [
        [2, 2, 2, 1, 0.5, 0.3],  # All measures together may count for anything.
        [0.3, 0.7, 3, 2, 0.5, 0.15],  # So may a group, but seldom for nothing.
        [8, 2, 0.6, 0.5, 0.4, 0.2],  # Most measures count only through their group, but any one may dominate.
        [8, 1, 0.3, 0.2, 0.2, 0.2],  # Few raters judge by the weakest group.
        [0.1, 0.1, 0.1, 0.1, 1, 4],  # A first guess at the groups' weights is most of the rating.
        [0.05, 0.05, 0.3, 4, 3, 0.2],  # A stated weight is often a third off.
    ]
)
STATED_LOG_ODDS = 3.0
TEMPER = 2.0
"""Differences in predictive fit are noisy, so they count for this many times less than a likelihood."""


@dataclass(frozen=True)
class Account:
    """`basis` is (measures, terms). Two more terms may follow, for the weakest group."""

    basis: Matrix
    terms: Terms
    log_odds: float = 0.0


def _unit(sums: Matrix, covariance: Matrix) -> Vector:
    return np.sqrt(np.maximum(((covariance @ sums) * sums).sum(axis=0), 1e-12))


@dataclass(frozen=True)
class Design:
    """What a rating may rest on: each measure, and the weakest group. That last comes twice, as the expert
    sees it on the card and as its members have it. `covariance` is that of the filled rows."""

    free: Account
    groups: Matrix
    covariance: Matrix

    def of_cards(self, averaging: sparse.csr_array, filled: Matrix, shown: Matrix | None) -> Matrix:
        """`shown` has the rows' groups as a rater was shown them, with NaN where a row reports none of one.

        A rater's weakest group is among those. Taken from the filled measures instead, it misfits the most
        extreme cards, and single measures get the blame.
        """
        means = filled @ self.groups
        if shown is not None:
            means = np.where(np.isnan(shown), means, shown)
        return np.column_stack([averaging @ filled, least_of(averaging @ means), averaging @ least_of(means)])

    def near(self, means: Matrix, shares: Vector) -> Account:
        """The groups' `means` count by these `shares`, give or take a part of each."""
        guess, slack = means @ shares[:, None], means * np.maximum(shares, 0.5 / len(shares))
        family = np.r_[4, np.full(len(shares), 5), 3, 3]
        basis = np.column_stack([guess, slack]) / _unit(guess, self.covariance)
        return Account(basis, Terms(family < 5, family, PRIOR), STATED_LOG_ODDS)

    def accounts(self, stated: Vector | None) -> list[Account]:
        # In the mean that a card shows of a group, a measure counts as often as it is reported.
        means = self.groups**2 / (self.groups**2).sum(axis=0)
        return [self.free] if stated is None else [self.free, self.near(means, stated)]


def make_design(measures: Sequence[Measure], covariance: Matrix, reported: Vector) -> Design:
    """`covariance` is that of the filled rows, and `reported` the share of core rows with each measure."""
    directed = np.array([measure.direction != 0 for measure in measures])
    groups = group_members(measures)[1] * (directed * np.sqrt(np.maximum(reported, 0.01)))[:, None]
    groups = groups[:, groups.any(axis=0)]
    overall = weights(measures) * (groups / (groups > 0).sum(axis=0)).sum(axis=1)
    sums = np.column_stack([overall, groups]) if directed.any() else groups
    sums = sums / _unit(sums, covariance)
    family = np.r_[np.minimum(np.arange(sums.shape[1]), 1), np.full(len(measures), 2), 3, 3]
    is_signed = np.r_[np.ones(sums.shape[1], bool), directed, True, True]
    free = Account(np.column_stack([sums, np.eye(len(measures))]), Terms(is_signed, family, PRIOR))
    return Design(free, sums[:, 1:], covariance)


def log_likelihood(fitted: Array, noise: Array, ratings: Array, ends: tuple[float, float] | None) -> Array:
    """Of each rating. One at an end of the scale says only that the card is at least that good or bad."""
    density = -np.log(noise * np.sqrt(2 * np.pi)) - ((ratings - fitted) / noise) ** 2 / 2
    if ends is None:
        return density
    beyond = np.where(ratings >= ends[1], fitted - ends[1], ends[0] - fitted) + 0.5
    return np.where((ratings >= ends[1]) | (ratings <= ends[0]), log_ndtr(beyond / noise), density)


def predictive_fit(likelihood: Array) -> Array:
    """Each rating's log density had it been left out, by WAIC (Watanabe 2010). Draws are the last axis but one."""
    return logsumexp(likelihood, axis=-2) - np.log(likelihood.shape[-2]) - likelihood.var(axis=-2)


def fitted_ratings(draws: Draws, cards: Matrix) -> Array:
    """As (sets, draws, cards)."""
    return draws.intercept[..., None] + draws.coefficients @ cards.T


def _sample(
    account: Account,
    cards: Matrix,
    ratings: Array,
    used: Array,
    chains: int,
    seed: int,
    ends: tuple[float, float] | None,
) -> Draws:
    basis = block_diag(account.basis, np.eye(2))[:, : len(account.terms.family)]
    draws = sample_posterior(cards @ basis, ratings, used, account.terms, chains=chains, seed=seed, ends=ends)
    coefficients = draws.coefficients @ basis.T
    # An account of groups has no term for a measure without a direction, and no other may count against a row.
    return replace(draws, coefficients=coefficients if account.terms.family[0] < 4 else np.maximum(coefficients, 0))


def sample_accounts(
    accounts: Sequence[Account],
    cards: Matrix,
    ratings: Array,
    used: Array,
    *,
    chains: int,
    seed: int,
    ends: tuple[float, float] | None,
    open_mind: float,
) -> Draws:
    """As `sample_posterior`, with each account's share of the draws by its fit. `cards` is `Design.of_cards`,
    and the coefficients are for its columns. The first account keeps at least the share `open_mind`."""
    each = [_sample(account, cards, ratings, used, chains, seed, ends) for account in accounts]
    if len(each) == 1:
        return each[0]
    given = np.broadcast_to(ratings, used.shape)[:, None]
    likelihoods = (log_likelihood(fitted_ratings(own, cards), own.noise[..., None], given, ends) for own in each)
    fits = np.array([(predictive_fit(likelihood) * used).sum(axis=1) for likelihood in likelihoods])
    shares = softmax((fits + np.array([account.log_odds for account in accounts])[:, None]) / TEMPER, axis=0)
    shares = (1 - open_mind) * shares + open_mind * np.eye(len(each))[:, :1]
    sets, draws = np.indices(each[0].noise.shape)
    chosen = ((draws + 0.5) / each[0].noise.shape[1] > shares.cumsum(axis=0)[:-1, :, None]).sum(axis=0)
    parts = zip(*((own.intercept, own.coefficients, own.noise) for own in each), strict=True)
    return Draws(*(np.array(part)[chosen, sets, draws] for part in parts))
