"""Who is at risk when. Every estimator asks here."""

from dataclasses import dataclass

import numpy as np

from anchormap.arrays import Indices, Vector


@dataclass(frozen=True)
class RiskSets:
    """The distinct `times` at which follow-up ends, and each row's place among them.

    Tied times share one risk set, and a row is at risk at its own time, even if it is censored then.
    """

    times: Vector
    last: Indices

    @classmethod
    def of(cls, time: Vector) -> "RiskSets":
        return cls(*np.unique(time, return_inverse=True))

    def ending(self, values: Vector | None = None) -> Vector:
        """For each time, the rows whose follow-up ends then, or the sum of their values."""
        return np.bincount(self.last, values, minlength=len(self.times))

    def at_risk(self, values: Vector | None = None) -> Vector:
        """For each time, the rows at risk, or the sum of their values."""
        return np.cumsum(self.ending(values)[::-1])[::-1]

    def exposure(self, by_time: Vector) -> Vector:
        """For each row, the sum over the times at which it is at risk."""
        return np.cumsum(by_time)[self.last]

    def n_at_risk(self, times: Vector) -> Indices:
        """How many rows are still followed at any times."""
        return np.r_[self.at_risk(), 0][np.searchsorted(self.times, times)]
