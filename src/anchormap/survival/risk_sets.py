"""Who is at risk when. Every estimator asks here."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from anchormap.arrays import Array, Indices, Vector

ROUND_OFF = np.sqrt(np.finfo(float).eps)


@dataclass(frozen=True)
class RiskSets:
    """The distinct `times` at which follow-up ends, and each row's `first` and `last` place among them.

    Tied times share one risk set. A row is at risk after its entry and up to its own time, even if it is censored
    then. Strata are laid end to end, so that a stratum's rows merely enter late. All sums count the `weight`s, and
    take a value or a vector of values for each row.
    """

    times: Vector
    last: Indices
    first: Indices | None = None
    weight: Vector | None = None

    @classmethod
    def of(
        cls, time: Vector, entry: Vector | None = None, stratum: Indices | None = None, weight: Vector | None = None
    ) -> "RiskSets":
        times, last = np.unique(time, return_inverse=True)
        first = None if entry is None else np.searchsorted(times, entry, side="right")
        if stratum is None:
            return cls(times, last, first, weight)
        places, last = np.unique(stratum * len(times) + last, return_inverse=True)
        first = np.searchsorted(places, stratum * len(times) + (0 if first is None else first))
        return cls(times[places % max(len(times), 1)], last, first, weight)

    def _sums(self, places: Indices, values: Array | None) -> Array:
        rows, size = len(places), len(self.times)
        if values is not None and values.ndim == 2:
            weight = np.ones(rows) if self.weight is None else self.weight
            return sparse.csc_array((weight, places, np.arange(rows + 1)), (size, rows)) @ values
        if self.weight is not None:
            values = self.weight if values is None else self.weight * values
        return np.bincount(places, values, minlength=size)

    def ending(self, values: Array | None = None) -> Array:
        """For each time, the rows whose follow-up ends then, or the sum of their values."""
        return self._sums(self.last, values)

    def sums(self, values: Array | None) -> Array:
        """For each time, the sum of the values of the rows at risk."""
        change = self.ending(values)
        if self.first is not None:
            change[:-1] -= self._sums(self.first, values)[1:]
        return np.cumsum(change[::-1], axis=0)[::-1]

    def at_risk(self, values: Array | None = None) -> Array:
        """The same for values from 0 up, or the number at risk. Rounding can't take it below the rows that end."""
        return self.sums(values) if self.first is None else np.maximum(self.sums(values), self.ending(values))

    def exposure(self, by_time: Array) -> Array:
        """For each row, the sum over the times at which it is at risk."""
        totals = np.cumsum(by_time, axis=0)
        return totals[self.last] if self.first is None else totals[self.last] - (totals - by_time)[self.first]


def tie_times(times: Vector) -> Vector:
    """Times that only round-off parts become the least of them, as in `aeqSurv` of R's survival."""
    distinct = np.unique(times[~np.isnan(times)])
    if len(distinct) < 2:
        return times
    kept = distinct[np.append(True, np.diff(distinct) > ROUND_OFF * max(1, distinct.mean()))]
    return np.where(np.isnan(times), np.nan, kept[kept.searchsorted(times, "right") - 1])
