"""What the answers imply: a weight for each measure, and for a row's weakest group."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from anchormap.arrays import Matrix, Vector
from anchormap.ratings.vetoes import Veto

DRAWS = 300


@dataclass(frozen=True)
class Judgement:
    """Posterior draws of: rating = intercept + weights . z + weakest * (the least of z's group means).

    `groups` is (measures, groups with a direction), and gives means of unit variance. `noise` is the scatter of one
    rating, and `misfit` that of the rater's view of a row about the nearest that can be expressed so.
    Times `stretch`, plus `shift`, each draw's scores have the mean and the spread of the published ones.
    The share `narrowing` of their departures from those counts as doubt about rows.
    """

    intercept: Vector
    weights: Matrix
    weakest: Vector
    groups: Matrix
    noise: float
    vetoes: tuple[Veto, ...] = ()
    misfit: float = 0.0
    stretch: Vector | float = 1.0
    shift: Vector | float = 0.0
    narrowing: float = 1.0

    def least(self, filled: Matrix) -> Vector:
        return least_of(filled @ self.groups)

    def mean_score(self, filled: Matrix) -> Vector:
        """Unbounded, and before any veto."""
        return self.intercept.mean() + filled @ self.weights.mean(axis=0) + self.least(filled) * self.weakest.mean()

    def draws(self, filled: Matrix, least: Vector | None = None) -> Matrix:
        """Such scores as (rows, draws)."""
        terms = np.column_stack([filled, self.least(filled) if least is None else least, np.ones(len(filled))])
        return terms @ np.vstack([self.weights.T, self.weakest, self.intercept])

    def deviations(self, filled: Matrix, least: Vector) -> Matrix:
        """How far each draw moves the scores within the field, as (rows, draws)."""
        scores = self.draws(filled, least)
        return self.narrowing * (scores * self.stretch + self.shift - scores.mean(axis=1, keepdims=True))

    def levelled(self, filled: Matrix) -> Self:
        """A draw that moves or spreads all rows alike changes no rank, so it is to change no band either."""
        scores, published = self.draws(filled), self.mean_score(filled)
        stretch = published.std() / np.maximum(scores.std(axis=0), 1e-12)
        return replace(self, stretch=stretch, shift=published.mean() - stretch * scores.mean(axis=0))

    def rescaled(self, level: float, unit: float) -> Self:
        """The judgement whose scores are level + unit * these."""
        return replace(
            self,
            intercept=level + unit * self.intercept,
            weights=unit * self.weights,
            weakest=unit * self.weakest,
            noise=unit * self.noise,
            vetoes=tuple(replace(veto, level=unit * veto.level + (1 - veto.keep) * level) for veto in self.vetoes),
            misfit=unit * self.misfit,
        )

    def slopes(self, filled: Matrix) -> Matrix:
        """How each row's score follows each measure, near where the row is."""
        slopes = np.broadcast_to(self.weights.mean(axis=0), filled.shape)
        if self.groups.shape[1] < 2:
            return slopes
        return slopes + self.weakest.mean() * self.groups.T[(filled @ self.groups).argmin(axis=1)]


def least_of(means: Matrix) -> Vector:
    """Each row's weakest group; 0 where there aren't two groups to compare."""
    return means.min(axis=1) if means.shape[1] > 1 else np.zeros(len(means))
