"""What became of each row."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Mask, Vector
from anchormap.people import count_people
from anchormap.survival.risk_sets import RiskSets
from anchormap.tables.columns import Column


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
    def events(self) -> int:
        """The people with the event, each once."""
        return count_people(self.event, self.person)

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
