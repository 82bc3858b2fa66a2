"""The rows among which a judgement is fitted.

One lets any measure count for anything. It can learn any rater, slowly. Another says that the rater weighs whole groups
roughly as stated, and needs far fewer answers where that is so. Choices also get narrow accounts. Cards don't: they
vary in so few ways that a false account fits them as well, and makes the intervals too narrow.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

from anchormap.arrays import Indices, Mask, Matrix, Vector, sample
from anchormap.organizing import tuning
from anchormap.organizing.asking.cards import centroids, group_scores, shown_measures
from anchormap.organizing.scoring.evidence import (
    Evidence,
    Items,
    Observations,
    averaging,
    joined,
    of_choices,
    of_values,
)
from anchormap.organizing.scoring.judgement import least_of
from anchormap.organizing.scoring.measures import (
    Measure,
    are_directed,
    group_means,
    group_members,
    has_measures,
    standardise,
    weights,
)
from anchormap.organizing.scoring.posterior import STEPS, Posterior, Terms, fit_posterior
from anchormap.organizing.scoring.table import PreparedTable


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
        return Account(block_diag(basis, np.eye(2)), Terms(family < 5, family, tuning.PRIOR), tuning.STATED_LOG_ODDS)

    def exactly(self, stated: Vector) -> Account:
        """Only the slope and the level are learned."""
        guess = group_means(self.measures) @ stated[:, None]
        basis = np.vstack([guess / _unit(guess, self.covariance), [[0], [0]]])
        return Account(basis, Terms(np.ones(1, bool), np.array([4]), tuning.PRIOR))

    def _only(self, priors: dict[int, list[float]], log_odds: float) -> Account:
        """The free account's terms of these families, with other priors."""
        terms, prior = self.free.terms, tuning.PRIOR.copy()
        prior[list(priors)], kept = list(priors.values()), np.isin(terms.family, list(priors))
        return Account(self.free.basis[:, kept], Terms(terms.is_signed[kept], terms.family[kept], prior), log_odds)

    def accounts(self, stated: Vector | None, *, has_choices: bool) -> list[Account]:
        narrow = (
            [self._only(*each) for each in tuning.NARROW if self.groups.size or 2 in each[0]] if has_choices else []
        )
        return [self.free, *narrow, *([] if stated is None else [self.near(stated)])]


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
    return Design(measures, Account(basis, Terms(is_signed, family, tuning.PRIOR)), sums[:, 1:], covariance)


def weighed_fits(
    accounts: Sequence[Account], observed: Observations, used: Mask, open_mind: float
) -> list[tuple[Account, Posterior, float]]:
    """Each account with its fit and its share. The first keeps at least the share `open_mind`."""
    fits = [account.fit(observed, used) for account in accounts]
    odds = np.array([account.log_odds for account in accounts])
    # Each question follows from the answers before it, so leaving one out hides little, and would favour any account.
    if observed.responses.source.any():
        odds += [fit.log_evidence for fit in fits]
    else:
        odds = (odds + [fit.log_chances()[used].sum() for fit in fits]) / tuning.TEMPER
    shares = (1 - open_mind) * softmax(odds) + open_mind * np.eye(len(fits))[0]
    return list(zip(accounts, fits, shares, strict=True))


POPULATION_ROWS = 5_000


@dataclass(frozen=True)
class Population:
    """`rows` are a sample of the table's, and `filled` has them without gaps. The `seed` serves every fit."""

    table: PreparedTable
    rows: Indices
    filled: Matrix
    design: Design
    seed: int

    @property
    def z(self) -> Matrix:
        return self.table.z

    @property
    def measures(self) -> tuple[Measure, ...]:
        return self.table.layout.measures

    @cached_property
    def terms(self) -> Matrix:
        """Those of the sampled rows, as `Items` has them."""
        least = least_of(self.filled @ self.design.groups)
        return np.column_stack([self.filled, least, least])

    def _means(self, z: Matrix) -> Matrix:
        return np.array(list(group_scores(z, self.measures).values())).reshape(-1, len(z)).T

    @cached_property
    def _usual_means(self) -> tuple[Vector, Vector]:
        means = np.ma.masked_invalid(self._means(self.z[self.rows]))
        return means.mean(axis=0).filled(0), np.maximum(means.std(axis=0).filled(1), 1e-9)

    def _standard(self, means: Matrix) -> Matrix:
        """Groups' means against the table's own spread, as a rater is shown them."""
        return (means - self._usual_means[0]) / self._usual_means[1]

    def _cards(self, evidence: Evidence) -> Items:
        """The weakest group comes twice, as the expert sees it on the card and as its members have it.

        Taken from the filled measures instead, it misfits the most extreme cards, and single measures get the blame.
        """
        of_cards, cards = averaging(evidence.cards, len(self.z)), evidence.cards
        rows = np.unique(of_cards.indices)
        of_cards, filled = of_cards[:, rows], self.table.filled(rows)
        groups, shown, means = filled @ self.design.groups, np.empty((len(cards), 0)), np.empty((len(cards), 0))
        if evidence.is_rated:
            own = np.full((len(self.z), groups.shape[1]), np.nan)
            own[rows] = self._means(self.z[rows])
            groups = np.where(np.isnan(own[rows]), groups, self._standard(own[rows]))
            shown, means = shown_measures(self.z, cards), centroids(own, cards)
        terms = np.column_stack([of_cards @ filled, least_of(of_cards @ groups), of_cards @ least_of(groups)])
        return Items(evidence.within_strata(terms), shown, means)

    def profiles(self, values: Matrix) -> Items:
        """Rows without gaps, in the measures' own units."""
        z = standardise(values, self.measures)
        means = self._means(z)
        return Items(np.column_stack([z, least_of(self._standard(means)), np.zeros(len(z))]), z, means)

    def observed(self, evidence: Evidence) -> Observations:
        """The cards or rows first, and then the choices."""
        parts = []
        if evidence.cards:
            parts.append(of_values(self._cards(evidence), evidence.values[:, 0], evidence.weights, evidence.ends))
        if choices := evidence.choices:
            parts.append(of_choices(self.profiles(choices.profiles), choices.pairs, choices.signs, choices.sources))
        return joined(parts)


def make_population(table: PreparedTable, seed: int) -> Population:
    scored = np.flatnonzero(has_measures(table.z))
    rows = sample(scored[np.argsort(table.rows.ids[scored], kind="stable")], POPULATION_ROWS, seed=0)
    filled, reported = table.filled(rows), (~np.isnan(table.z[table.core])).mean(axis=0)
    design = make_design(table.layout.measures, np.atleast_2d(np.cov(filled.T)), reported)
    return Population(table, rows, filled, design, seed)
