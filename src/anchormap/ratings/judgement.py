"""What the ratings imply: a weight for each measure, and for a row's weakest group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from anchormap.arrays import Mask, Matrix, Vector
from anchormap.catalogue.tables import Tables
from anchormap.ratings.cards import Card
from anchormap.ratings.preparation import Measure, group_members
from anchormap.ratings.vetoes import Veto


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
    vetoes: tuple[Veto, ...] = ()

    def draws(self, filled: Matrix, least: Vector) -> Matrix:
        """Unbounded scores before any veto, as (rows, draws)."""
        return self.intercept + filled @ self.weights.T + np.outer(least, self.weakest)


def membership(cards: Sequence[Card], size: int) -> sparse.csr_array:
    """The (cards, rows) matrix that averages over each card's members."""
    sizes = np.array([len(card.members) for card in cards])
    members = np.concatenate([card.members for card in cards])
    return sparse.csr_array((np.repeat(1 / sizes, sizes), members, np.r_[0, sizes.cumsum()]), (len(cards), size))


def least_of(means: Matrix) -> Vector:
    return means.min(axis=1) if means.shape[1] > 1 else np.zeros(len(means))


def least_group(filled: Matrix, groups: Matrix) -> Vector:
    """Each row's weakest group; 0 where there aren't two groups to compare."""
    return least_of(filled @ groups)


def holdouts(averaging: sparse.csr_array, folds: int, *, seed: int) -> tuple[Vector, Mask]:
    """Each card's fold, and for each fold the cards that share no row with it, which may be learned from."""
    fold = np.random.default_rng(seed).permutation(averaging.shape[0]) % folds
    held_rows = averaging.T @ sparse.csr_array(np.eye(folds)[fold])
    return fold, (averaging @ held_rows).toarray().T == 0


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
