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
from scipy.special import logsumexp, softmax

from anchormap.arrays import Array, Matrix, Vector
from anchormap.ratings.judgement import least_of
from anchormap.ratings.observations import Observations
from anchormap.ratings.preparation import Measure, are_directed, group_members, weights
from anchormap.ratings.sampler import Draws, FitData, Terms, sample_posterior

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

    def near(self, stated: Observations) -> Account:
        """The weights are as stated, give or take their noise."""
        # In the mean that a card shows of a group, a measure counts as often as it is reported.
        directions = stated.directions((self.groups**2).sum(axis=1))
        guess, family = directions @ stated.values[:, None], np.r_[4, np.full(len(stated.values), 5), 3, 3]
        basis = np.column_stack([guess, directions * stated.noise]) / _unit(guess, self.covariance)
        return Account(basis, Terms(family < 5, family, PRIOR), STATED_LOG_ODDS)

    def exactly(self, stated: Observations) -> Account:
        """Only the slope and the level are learned."""
        guess = stated.directions() @ stated.values[:, None]
        return Account(guess / _unit(guess, self.covariance), Terms(np.ones(1, bool), np.array([4]), PRIOR))

    def accounts(self, stated: Observations | None) -> list[Account]:
        return [self.free] if stated is None else [self.free, self.near(stated)]


def make_design(measures: Sequence[Measure], covariance: Matrix, reported: Vector) -> Design:
    """`covariance` is that of the filled rows, and `reported` the share of core rows with each measure."""
    directed = are_directed(measures)
    groups = group_members(measures)[1] * (directed * np.sqrt(np.maximum(reported, 0.01)))[:, None]
    groups = groups[:, groups.any(axis=0)]
    overall = weights(measures) * (groups / (groups > 0).sum(axis=0)).sum(axis=1)
    sums = np.column_stack([overall, groups]) if directed.any() else groups
    sums = sums / _unit(sums, covariance)
    family = np.r_[np.minimum(np.arange(sums.shape[1]), 1), np.full(len(measures), 2), 3, 3]
    is_signed = np.r_[np.ones(sums.shape[1], bool), directed, True, True]
    free = Account(np.column_stack([sums, np.eye(len(measures))]), Terms(is_signed, family, PRIOR))
    return Design(free, sums[:, 1:], covariance)


def predictive_fit(likelihood: Array) -> Array:
    """Each rating's log density had it been left out, by WAIC (Watanabe 2010). Draws are the last axis but one."""
    return logsumexp(likelihood, axis=-2) - np.log(likelihood.shape[-2]) - likelihood.var(axis=-2)


def _sample(account: Account, data: FitData, chains: int, seed: int) -> Draws:
    basis = block_diag(account.basis, np.eye(2))[:, : len(account.terms.family)]
    draws = sample_posterior(replace(data, design=data.design @ basis), account.terms, chains=chains, seed=seed)
    coefficients = draws.coefficients @ basis.T
    # An account of groups has no term for a measure without a direction, and no other may count against a row.
    return draws._replace(coefficients=coefficients if account.terms.family[0] < 4 else np.maximum(coefficients, 0))


def sample_accounts(accounts: Sequence[Account], data: FitData, *, chains: int, seed: int, open_mind: float) -> Draws:
    """As `sample_posterior`, with each account's share of the draws by its fit. The design is `Design.of_cards`,
    and the coefficients are for its columns. The first account keeps at least the share `open_mind`."""
    each = [_sample(account, data, chains, seed) for account in accounts]
    if len(each) == 1:
        return each[0]
    likelihoods = (data.log_likelihood(own.fitted(data.design), own.noise) for own in each)
    fits = np.array([(predictive_fit(likelihood) * data.used).sum(axis=1) for likelihood in likelihoods])
    shares = softmax((fits + np.array([account.log_odds for account in accounts])[:, None]) / TEMPER, axis=0)
    shares = (1 - open_mind) * shares + open_mind * np.eye(len(each))[:, :1]
    sets, draws = np.indices(each[0].noise.shape)
    chosen = ((draws + 0.5) / each[0].noise.shape[1] > shares.cumsum(axis=0)[:-1, :, None]).sum(axis=0)
    return Draws(*(np.array(part)[chosen, sets, draws] for part in zip(*each, strict=True)))
