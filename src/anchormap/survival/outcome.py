"""What became of each row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anchormap.arrays import Indices, Mask, Vector
from anchormap.survival.risk_sets import RiskSets
from anchormap.tables.columns import Column


@dataclass(frozen=True)
class Outcome:
    """`time` is NaN where the time or the event is missing. `competing` marks events of other causes.

    Estimators take only rows whose outcome is known.
    """

    time: Vector
    event: Mask
    competing: Mask

    @classmethod
    def of(cls, time: Vector, event: Mask) -> "Outcome":
        return cls(time, event, np.zeros(len(time), bool))

    def __len__(self) -> int:
        return len(self.time)

    @property
    def known(self) -> Mask:
        return ~np.isnan(self.time)

    @cached_property
    def risk_sets(self) -> RiskSets:
        return RiskSets.of(self.time)

    def take(self, rows: Indices | Mask) -> "Outcome":
        return Outcome(self.time[rows], self.event[rows], self.competing[rows])

    def take_known(self, rows: Indices) -> "Outcome":
        return self.take(rows[~np.isnan(self.time[rows])])


Target = Outcome | Column
"""What a model predicts: survival, or a column of classes."""
