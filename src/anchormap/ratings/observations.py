"""One form for all that an expert says: a contrast of some rows' scores, with a value and a noise.

| A rating | The mean of a card's members |
| A label, or follow-up | One row |
| A stated weight | A row that is better on one group, less an average row |
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from anchormap.arrays import Indices, Mask, Matrix, Vector
from anchormap.ratings.cards import Card
from anchormap.ratings.preparation import Measure, group_columns


@dataclass(frozen=True)
class Observations:
    """`contrasts @ score(z)` is `values`, give or take `noise` times a unit that the fit learns.

    `z` has the z-scores of real or imagined rows, and `contrasts` is (observations, rows).
    """

    z: Matrix
    contrasts: sparse.csr_array
    values: Vector
    noise: Vector

    @property
    def counts(self) -> Vector:
        """What each counts for in a fit."""
        return self.noise**-2.0

    def directions(self, freedom: Vector | float = 1.0) -> Matrix:
        """For each observation of complete rows: the least weights under which it is 1 and the others are 0.

        They are (measures, observations). A measure takes a share in proportion to its `freedom`.
        """
        steps = self.contrasts @ self.z
        return np.linalg.solve(steps * freedom @ steps.T, steps * freedom).T

    def holdouts(self, folds: int, *, seed: int) -> tuple[Indices, Mask]:
        """Each observation's fold, and for each fold those that share no row with it, which may be learned from."""
        fold, touched = np.random.default_rng(seed).permutation(len(self.values)) % folds, abs(self.contrasts)
        return fold, (touched @ (touched.T @ sparse.csr_array(np.eye(folds)[fold]))).toarray().T == 0


def of_cards(z: Matrix, cards: Sequence[Card], values: Vector, counts: Vector) -> Observations:
    sizes = np.array([len(card.members) for card in cards])
    members = np.concatenate([card.members for card in cards])
    means = sparse.csr_array((np.repeat(1 / sizes, sizes), members, np.r_[0, sizes.cumsum()]), (len(cards), len(z)))
    return Observations(z, means, values, counts**-0.5)


def of_weights(measures: Sequence[Measure], shares: Vector) -> Observations:
    """A share for each group that has a direction. It may be off by a part of itself, or of half an equal share."""
    better = [np.isin(np.arange(len(measures)), own) for own in group_columns(measures).values()]
    contrasts = sparse.csr_array(np.column_stack([-np.ones(len(shares)), np.eye(len(shares))]))
    z = np.vstack([np.zeros(len(measures)), *better])
    return Observations(z, contrasts, shares, np.maximum(shares, 0.5 / len(shares)))
