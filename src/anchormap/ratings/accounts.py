"""Rival accounts of a rater, and their average by how well each predicts the answers.

One lets any measure count for anything. It can learn any rater, slowly. The other says that the rater weighs whole
groups roughly as stated, and needs far fewer answers where that is so. An account of roughly equal groups is left out:
it gains next to nothing where it is true, and where it is false it fits as well and makes the intervals too narrow.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

from anchormap.arrays import Mask, Matrix, Vector
from anchormap.ratings.observations import Observations
from anchormap.ratings.posterior import STEPS, Posterior, Terms, fit_posterior
from anchormap.ratings.preparation import Measure, are_directed, group_means, group_members, weights

PRIOR = np.array(
    [
        [2, 2, 2, 1, 0.5, 0.3],  # All measures together may count for anything.
        [2, 2, 2, 1, 0.3, 0.15],  # So may a group.
        [24, 6, 2, 1.5, 1.2, 0.6],  # Most measures count only through their group, but any one may dominate.
        [30, 1, 0.1, 0.1, 0.1, 0.2],  # Few raters judge by the weakest group.
        [0.1, 0.1, 0.1, 0.1, 1, 4],  # A first guess at the groups' weights is most of the rating.
        [0.05, 0.05, 0.3, 4, 3, 0.2],  # A stated weight is often a third off.
    ]
)
STATED_LOG_ODDS = 3.0
TEMPER = 2.0
"""Differences in predictive fit are noisy, so they count for this many times less than a likelihood."""


@dataclass(frozen=True)
class Account:
    """`basis` takes its coefficients to those of the items' terms: each measure, and twice the weakest group."""

    basis: Matrix
    terms: Terms
    log_odds: float = 0.0

    def fit(self, observed: Observations, used: Mask = True, *, steps: int = STEPS) -> Posterior:
        return fit_posterior(observed.design(self.basis), observed.responses.only(used), self.terms, steps=steps)

    def on_terms(self, coefficients: Matrix) -> Matrix:
        """Coefficients of the items' terms, with the level last."""
        return coefficients @ block_diag(self.basis, 1).T


def _unit(sums: Matrix, covariance: Matrix) -> Vector:
    return np.sqrt(np.maximum(((covariance @ sums) * sums).sum(axis=0), 1e-12))


@dataclass(frozen=True)
class Design:
    """What an answer may rest on. `groups` is (measures, groups), and gives means of unit variance. `covariance` is
    that of the filled rows."""

    measures: Sequence[Measure]
    free: Account
    groups: Matrix
    covariance: Matrix

    def near(self, stated: Vector) -> Account:
        """A stated share may be off by a part of itself, or of half an equal share."""
        # In the mean that a card shows of a group, a measure counts as often as it is reported.
        means = self.groups**2 * weights(self.measures)[:, None]
        means /= means.sum(axis=0)
        guess, family = means @ stated[:, None], np.r_[4, np.full(len(stated), 5), 3, 3]
        basis = np.column_stack([guess, means * np.maximum(stated, 0.5 / len(stated))]) / _unit(guess, self.covariance)
        return Account(block_diag(basis, np.eye(2)), Terms(family < 5, family, PRIOR), STATED_LOG_ODDS)

    def exactly(self, stated: Vector) -> Account:
        """Only the slope and the level are learned."""
        guess = group_means(self.measures) @ stated[:, None]
        basis = np.vstack([guess / _unit(guess, self.covariance), [[0], [0]]])
        return Account(basis, Terms(np.ones(1, bool), np.array([4]), PRIOR))

    def accounts(self, stated: Vector | None) -> list[Account]:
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
    basis = block_diag(np.column_stack([sums, np.eye(len(measures))]), np.eye(2))
    return Design(measures, Account(basis, Terms(is_signed, family, PRIOR)), sums[:, 1:], covariance)


def weighed_fits(
    accounts: Sequence[Account], observed: Observations, used: Mask, open_mind: float
) -> list[tuple[Account, Posterior, float]]:
    """Each account with its fit and its share. The first keeps at least the share `open_mind`."""
    fits = [account.fit(observed, used) for account in accounts]
    odds = [fit.log_chances()[used].sum() + account.log_odds for account, fit in zip(accounts, fits, strict=True)]
    shares = (1 - open_mind) * softmax(np.array(odds) / TEMPER) + open_mind * np.eye(len(fits))[0]
    return list(zip(accounts, fits, shares, strict=True))
