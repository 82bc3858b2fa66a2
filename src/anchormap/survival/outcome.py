"""What became of each row, and who is at risk when."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from anchormap.arrays import Array, Indices, Mask, Vector
from anchormap.people import count_people
from anchormap.tables.columns import Column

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


@dataclass(frozen=True)
class Outcome:
    """`time` is NaN where the time or the event is missing. `competing` marks events of other causes.

    Estimators take only rows whose outcome is known. The rest is the study's design:

    Attributes:
        entry: When each row came under observation.
        weight: Sampling weights.
        stratum: Rows are compared only within these, numbered from 0.
        person: Rows that share one are not independent.
        origin: With late entry, curves are of those still free of the event at this time.
        early: A set of rows that has hardly anyone at risk by this time has no curve from the origin.
    """

    time: Vector
    event: Mask
    competing: Mask
    entry: Vector | None = None
    weight: Vector | None = None
    stratum: Indices | None = None
    person: Indices | None = None
    origin: float = -np.inf
    early: float = -np.inf

    @classmethod
    def of(cls, time: Vector, event: Mask) -> "Outcome":
        return cls(time, event, np.zeros(len(time), bool))

    def __len__(self) -> int:
        return len(self.time)

    @property
    def known(self) -> Mask:
        return ~np.isnan(self.time)

    @property
    def weights(self) -> Vector:
        return np.ones(len(self)) if self.weight is None else self.weight

    @property
    def people(self) -> int:
        """With a known outcome."""
        return count_people(self.known, self.person)

    @property
    def units(self) -> Indices:
        """Each row's person, numbered from 0."""
        return np.arange(len(self)) if self.person is None else np.unique(self.person, return_inverse=True)[1]

    @property
    def events(self) -> int:
        """The people with the event, each once."""
        return count_people(self.event, self.person)

    @property
    def compared_events(self) -> int:
        """The people with an event that some row of its stratum outlives."""
        sets = replace(self.risk_sets, weight=None)
        return count_people(self.event & (sets.at_risk() > sets.ending(self.event))[sets.last], self.person)

    @property
    def strata(self) -> int:
        return 1 if self.stratum is None else int(self.stratum.max()) + 1

    @property
    def is_plain(self) -> bool:
        """Whether every row counts alike, in one risk set from time zero."""
        return self.entry is None and self.weight is None and self.stratum is None

    @property
    def is_robust(self) -> bool:
        """Whether errors must come from the rows' influence, since the likelihood's would be too small."""
        return self.weight is not None or self.person is not None

    @cached_property
    def risk_sets(self) -> RiskSets:
        return RiskSets.of(self.time, self.entry, self.stratum, self.weight)

    @cached_property
    def pooled(self) -> "Outcome":
        """Without strata, as for one curve of all the rows."""
        return self if self.stratum is None else replace(self, stratum=None)

    @property
    def other_causes(self) -> "Outcome":
        return replace(self, event=self.competing, competing=self.event)

    def take(self, rows: Indices | Mask) -> "Outcome":
        own = {each.name: value for each in fields(self) if np.ndim(value := getattr(self, each.name))}
        return replace(self, **{name: values[rows] for name, values in own.items()})

    def take_known(self, rows: Indices) -> "Outcome":
        return self.take(rows[~np.isnan(self.time[rows])])

    def until(self, moment: float) -> tuple[Mask, "Outcome"]:
        """The rows that were under observation by a time, and what was known of them then."""
        rows = np.ones(len(self), bool) if self.entry is None else self.entry < moment
        cut = replace(self.without(self.time > moment), time=np.minimum(self.time, moment))
        return rows, cut.take(rows)

    def without(self, rows: Mask) -> "Outcome":
        """With these rows' outcomes unknown."""
        time = np.where(rows, np.nan, self.time)
        return replace(self, time=time, event=self.event & ~rows, competing=self.competing & ~rows)

    def by_person(self, influence: Array) -> Array:
        """The rows' influence, summed for each independent unit."""
        if self.person is None:
            return influence
        sums = pd.DataFrame(influence).groupby(self.person).sum().to_numpy()
        return sums.reshape(len(sums), *influence.shape[1:])

    def n_at_risk(self, times: Vector) -> Indices:
        """How many people, not weighted, are under observation at any times. Those who enter at the origin count."""
        if self.person is not None:
            last = pd.Series(self.time).groupby(self.person).max().to_numpy()
            first = None if self.entry is None else pd.Series(self.entry).groupby(self.person).min().to_numpy()
            return replace(self, time=last, entry=first, person=None).n_at_risk(times)
        gone = np.searchsorted(np.sort(self.time), times)
        if self.entry is None:
            return len(self) - gone
        return np.searchsorted(np.sort(self.entry), np.maximum(times, np.nextafter(self.origin, np.inf))) - gone


Target = Outcome | Column
"""What a model predicts: survival, or a column of classes."""
