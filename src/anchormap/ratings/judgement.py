"""What the ratings imply: a weight for each measure, and for a row's weakest group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from anchormap.arrays import Matrix, Vector
from anchormap.catalogue.tables import Tables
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

    def least(self, filled: Matrix) -> Vector:
        return least_of(filled @ self.groups)

    def draws(self, filled: Matrix, least: Vector | None = None) -> Matrix:
        """Unbounded scores before any veto, as (rows, draws). `least` may allow for the doubt in the fills."""
        least = self.least(filled) if least is None else least
        return self.intercept + filled @ self.weights.T + np.outer(least, self.weakest)

    def slopes(self, filled: Matrix) -> Matrix:
        """How each row's score follows each measure, near where the row is."""
        slopes = np.broadcast_to(self.weights.mean(axis=0), filled.shape)
        if self.groups.shape[1] < 2:
            return slopes.copy()
        return slopes + self.weakest.mean() * self.groups.T[(filled @ self.groups).argmin(axis=1)]


def least_of(means: Matrix) -> Vector:
    """Each row's weakest group; 0 where there aren't two groups to compare."""
    return means.min(axis=1) if means.shape[1] > 1 else np.zeros(len(means))


def with_interval(draws: Matrix, name: str) -> dict[str, Vector]:
    low, high = np.quantile(draws, [0.05, 0.95], axis=0)
    return {name: draws.mean(axis=0), f"{name}_low": low, f"{name}_high": high}


def weight_tables(judgement: Judgement, measures: Sequence[Measure], filled: Matrix) -> dict[str, pd.DataFrame]:
    """The weights with 90% intervals. A group's weight is its share of the spread that the groups add to
    the scores of the `filled` rows, and a measure's is the score's rise for one standard deviation."""
    names, members = group_members(measures)
    covariance, parts = np.atleast_2d(np.cov(filled.T)), (judgement.weights * own for own in members.T)
    spreads = [np.sqrt(np.maximum(((part @ covariance) * part).sum(axis=1), 0)) for part in parts]
    weakest = judgement.weakest * judgement.least(filled).std()
    # A term that can't be negative always has a little weight, so it is listed only where it clearly counts.
    if np.quantile(weakest / (weakest + np.sum(spreads, axis=0)), 0.05) > 0.05:
        names, spreads = [*names, "(whichever is weakest)"], [*spreads, weakest]
    shares = np.column_stack(spreads) / np.sum(spreads, axis=0)[:, None]
    groups = pd.DataFrame({"group": names} | with_interval(shares, "weight"))
    each = {
        "measure": [m.name for m in measures],
        "name": [m.label for m in measures],
        "group": [m.group for m in measures],
    }
    each |= {"direction": [("lower", "undeclared", "higher")[m.direction + 1] for m in measures]}
    return {
        Tables.GROUP_WEIGHTS: groups.sort_values("weight", ascending=False, ignore_index=True),
        Tables.MEASURE_WEIGHTS: pd.DataFrame(each | with_interval(judgement.weights, "weight")),
    }
