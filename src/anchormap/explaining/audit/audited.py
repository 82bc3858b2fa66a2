"""What every part of the audit starts from: the held-out rows, their risks and their columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from anchormap.arrays import Indices, Vector
from anchormap.evaluation.judge import crossed, within_folds
from anchormap.models.resampling import Fit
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
        return crossed(np.zeros(len(self.fold)), *(column.values for column in self.nuisance))

    def within(self, level: Indices) -> Outcome:
        """The outcome, with rows compared only inside one `level`, one fold and one stratum of the design."""
        outcome = within_folds(within_folds(self.outcome, self.fold), level)
        return outcome if outcome.stratum is None else replace(outcome, stratum=crossed(outcome.stratum))
