"""What the ratings imply: a weight for each measure, and for a row's weakest group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from anchormap.arrays import Mask, Matrix, Vector
from anchormap.catalogue.tables import Tables
from anchormap.ratings.cards import Card
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.preparation import Measure, group_members, weights
from anchormap.ratings.sampler import Draws, Terms, sample_posterior

CHAINS = 24
LABEL_FOLDS = 8
PRIOR = np.array(
    [
        [2, 2, 2, 1, 0.5, 0.3],  # All measures together may count for anything.
        [2, 2, 2, 1, 0.3, 0.15],  # So may a group.
        [8, 2, 0.6, 0.5, 0.4, 0.2],  # Most measures count only through their group, but any one may dominate.
        [8, 1, 0.3, 0.2, 0.2, 0.2],  # Few raters judge by the weakest group.
    ]
)


@dataclass(frozen=True)
class Judgement:
    """Posterior draws of: rating = intercept + weights . z + weakest * (the least of z's group means).

    `groups` is (measures, groups with a direction), and gives means of unit variance.
    """

    intercept: Vector
    weights: Matrix
    weakest: Vector
    groups: Matrix
    noise: float

    def draws(self, filled: Matrix, least: Vector) -> Matrix:
        """Unbounded scores, as (rows, draws)."""
        return self.intercept + filled @ self.weights.T + np.outer(least, self.weakest)


def membership(cards: Sequence[Card], size: int) -> sparse.csr_array:
    """The (cards, rows) matrix that averages over each card's members."""
    sizes = np.array([len(card.members) for card in cards])
    members = np.concatenate([card.members for card in cards])
    return sparse.csr_array((np.repeat(1 / sizes, sizes), members, np.r_[0, sizes.cumsum()]), (len(cards), size))


def _least(means: Matrix) -> Vector:
    return means.min(axis=1) if means.shape[1] > 1 else np.zeros(len(means))


def least_group(filled: Matrix, groups: Matrix) -> Vector:
    """Each row's weakest group; 0 where there aren't two groups to compare."""
    return _least(filled @ groups)


@dataclass(frozen=True)
class Design:
    """The terms that a rating may rest on: all measures together, each group, each measure, and the
    weakest group. That last comes twice, as the expert sees it on the card and as its members have it."""

    basis: Matrix
    groups: Matrix
    terms: Terms

    def of_cards(self, averaging: sparse.csr_array, filled: Matrix, shown: Matrix | None) -> Matrix:
        """`shown` has the rows' groups as a rater was shown them, with NaN where a row reports none of one.

        A rater's weakest group is among those. Taken from the filled measures instead, it misfits the most
        extreme cards, and single measures get the blame.
        """
        means = filled @ self.groups
        if shown is not None:
            means = np.where(np.isnan(shown), means, shown)
        weakest = (_least(averaging @ means), averaging @ _least(means))
        return np.column_stack([averaging @ filled @ self.basis, *weakest])

    def judgement(self, draws: Draws) -> Judgement:
        coefficients = draws.coefficients[0]
        weakest = coefficients[:, -2:].sum(axis=1) * (self.groups.shape[1] > 1)
        noise = float(np.sqrt(np.mean(draws.noise**2)))
        return Judgement(draws.intercept[0], coefficients[:, :-2] @ self.basis.T, weakest, self.groups, noise)


def make_design(measures: Sequence[Measure], covariance: Matrix, reported: Vector) -> Design:
    """`covariance` is that of the filled rows, and `reported` the share of core rows with each measure."""
    directed = np.array([measure.direction != 0 for measure in measures])
    groups = group_members(measures)[1] * (directed * np.sqrt(np.maximum(reported, 0.01)))[:, None]
    groups = groups[:, groups.any(axis=0)]
    overall = weights(measures) * (groups / (groups > 0).sum(axis=0)).sum(axis=1)
    sums = np.column_stack([overall, groups]) if directed.any() else groups
    sums = sums / np.sqrt(np.maximum(((covariance @ sums) * sums).sum(axis=0), 1e-12))
    family = np.r_[np.minimum(np.arange(sums.shape[1]), 1), np.full(len(measures), 2), 3, 3]
    is_signed = np.r_[np.ones(sums.shape[1], bool), directed, True, True]
    return Design(np.column_stack([sums, np.eye(len(measures))]), sums[:, 1:], Terms(is_signed, family, PRIOR))


def _ends(evidence: Evidence) -> tuple[float, float] | None:
    return evidence.scale if evidence.kind == "ratings" and evidence.scale == (1, 10) else None


def fit_judgement(design: Design, terms: Matrix, evidence: Evidence, *, seed: int) -> Judgement:
    """`terms` is `design.of_cards` for the evidence's cards."""
    everything = evidence.weights[None]
    draws = sample_posterior(
        terms, evidence.values[:, 0], everything, design.terms, chains=CHAINS, seed=seed, ends=_ends(evidence)
    )
    return design.judgement(draws)


def holdouts(averaging: sparse.csr_array, folds: int, *, seed: int) -> tuple[Vector, Mask]:
    """Each card's fold, and for each fold the cards that share no row with it, which may be learned from."""
    fold = np.random.default_rng(seed).permutation(averaging.shape[0]) % folds
    held_rows = averaging.T @ sparse.csr_array(np.eye(folds)[fold])
    return fold, (averaging @ held_rows).toarray().T == 0


def held_out_ratings(
    design: Design, terms: Matrix, averaging: sparse.csr_array, evidence: Evidence, *, seed: int
) -> Vector:
    """Each card's rating as predicted without it, and without any card that shares a row with it."""
    folds = min(len(terms), 64) if evidence.kind == "ratings" else LABEL_FOLDS
    fold, used = holdouts(averaging, folds, seed=seed)
    is_possible = used.sum(axis=1) >= 2
    used[~is_possible] = True
    values = np.array([evidence.relabel(each) for each in used]) if evidence.relabel else evidence.values[:, 0]
    draws = sample_posterior(
        terms, values, used * evidence.weights, design.terms, chains=2, seed=seed, ends=_ends(evidence)
    )
    predicted = draws.intercept.mean(axis=1)[fold] + (terms * draws.coefficients.mean(axis=1)[fold]).sum(axis=1)
    return np.where(is_possible[fold], predicted, np.nan)


def _summary(draws: Matrix, name: str) -> dict[str, Vector]:
    low, high = np.quantile(draws, [0.05, 0.95], axis=0)
    return {name: draws.mean(axis=0), f"{name}_low": low, f"{name}_high": high}


def weight_tables(judgement: Judgement, measures: Sequence[Measure], filled: Matrix) -> dict[str, pd.DataFrame]:
    """The weights with 90% intervals. A group's weight is its share of the spread that the groups add to
    the scores of the `filled` rows, and a measure's is the score's rise for one standard deviation."""
    names, members = group_members(measures)
    covariance, parts = np.atleast_2d(np.cov(filled.T)), (judgement.weights * own for own in members.T)
    spreads = [np.sqrt(np.maximum(((part @ covariance) * part).sum(axis=1), 0)) for part in parts]
    weakest = judgement.weakest * least_group(filled, judgement.groups).std()
    # A term that can't be negative always has a little weight, so it is listed only where it clearly counts.
    if np.quantile(weakest / (weakest + np.sum(spreads, axis=0)), 0.05) > 0.05:
        names, spreads = [*names, "(whichever is weakest)"], [*spreads, weakest]
    shares = np.column_stack(spreads) / np.sum(spreads, axis=0)[:, None]
    groups = pd.DataFrame({"group": names} | _summary(shares, "weight"))
    each = {
        "measure": [m.name for m in measures],
        "name": [m.label for m in measures],
        "group": [m.group for m in measures],
    }
    each |= {"direction": [("lower", "undeclared", "higher")[m.direction + 1] for m in measures]}
    return {
        Tables.GROUP_WEIGHTS: groups.sort_values("weight", ascending=False, ignore_index=True),
        Tables.MEASURE_WEIGHTS: pd.DataFrame(each | _summary(judgement.weights, "weight")),
    }
