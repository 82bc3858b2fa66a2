"""What every part of the audit starts from: the held-out rows, their risks and their columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Matrix, Vector
from anchormap.evaluation.judge import within_folds
from anchormap.models.resampling import Fit, share_axes
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column


@dataclass(frozen=True)
class Audited:
    """Held-out rows whose outcome is known. Every array and column has an entry for each.

    Attributes:
        risk: Each row's log risk, from the model of its `fold`. None for an embedding without predictions.
        fold: Which of the `fits` answers for the row. Two folds' risks don't compare.
        rows: Their places in the cohort, and so in the fits' outputs.
    """

    outcome: Outcome
    risk: Vector | None
    fold: Indices
    features: tuple[Column, ...] = ()
    nuisance: tuple[Column, ...] = ()
    groups: tuple[Column, ...] = ()
    fits: Sequence[Fit] = ()
    rows: Indices | None = None
    seed: int = 0

    @cached_property
    def level(self) -> Indices:
        """Each row's combination of the nuisances' levels, numbered from 0."""
        level = np.zeros(len(self.fold), int)
        for column in self.nuisance:
            level = pd.factorize(level * len(column.levels or ()) + column.values.astype(int), sort=True)[0]
        return level

    def within(self, level: Indices) -> Outcome:
        """The outcome, with rows compared only inside one `level`, one fold and one stratum of the design."""
        outcome = within_folds(within_folds(self.outcome, self.fold), level)
        if outcome.stratum is None:
            return outcome
        return replace(outcome, stratum=pd.factorize(outcome.stratum, sort=True)[0])

    def spaces(self) -> list[tuple[Indices, Matrix]]:
        """For each set of axes, the places among these rows that were held out in it, and their embedding."""
        assert self.rows is not None
        if share_axes(self.fits):
            return [(np.arange(len(self.rows)), self.fits[0].outputs.embedding[self.rows])]
        places = {number: np.flatnonzero(self.fold == number) for number in np.unique(self.fold)}
        return [(own, self.fits[number].outputs.embedding[self.rows[own]]) for number, own in places.items()]
