"""One measure's readings, and their summaries up to a time."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from anchormap.arrays import Indices, Mask, Vector

WORDS = {
    "last": "last {}",
    "rise": "rise in {}",
    "lowest": "lowest {}",
    "highest": "highest {}",
    "ever": "{} at any time",
    "mean": "mean {}",
    "recent": "recent {}",
    "first": "first {}",
    "spread": "variation in {}",
    "count": "number of {} readings",
}
"""Each summary's name. Of two that say the same, the earlier is kept."""
OF_NUMBERS = tuple(kind for kind in WORDS if kind != "ever")
OF_FLAGS, OF_CATEGORIES, SHARE = ("last", "ever", "mean", "count"), ("last", "first", "count"), "share:"


def summary_name(kind: str, measure: str) -> str:
    return f"share of {measure} = {kind.removeprefix(SHARE)}" if kind.startswith(SHARE) else WORDS[kind].format(measure)


@dataclass(frozen=True)
class Readings:
    """In the order of `patient` and then of `time`. A `value` is a number, or a level's place."""

    patient: Indices
    time: Vector
    value: Vector

    @classmethod
    def of(cls, patient: Indices, time: Vector, value: Vector, *, are_levels: bool = False) -> "Readings":
        """From lines in any order, with gaps. Copies count once. Numbers of one moment are averaged, and of levels
        the last in the alphabet stands."""
        known = np.flatnonzero(~np.isnan(value))
        found = cls(patient, time, value).take(known[np.lexsort((value[known], time[known], patient[known]))])
        is_new = (np.diff(found.patient, prepend=-1) != 0) | (np.diff(found.time, prepend=np.nan) != 0)
        is_own = is_new | (np.diff(found.value, prepend=np.nan) != 0)
        found, moment = found.take(is_own), np.cumsum(is_new[is_own]) - 1
        last = found.take(np.diff(moment, append=len(moment) + 1) != 0)
        return last if are_levels else replace(last, value=np.bincount(moment, found.value) / np.bincount(moment))

    def take(self, lines: Indices | Mask) -> "Readings":
        return Readings(self.patient[lines], self.time[lines], self.value[lines])

    def until(self, moment: float) -> "Readings":
        return self.take(self.time <= moment)


@dataclass(frozen=True)
class Summaries:
    """Of some `readings`, for each of so many `patients`. Those after `recently` are recent.

    A rise is the least-squares slope, with `damping` added to the times' sum of squares: two readings a moment apart
    then give no wild one.
    """

    readings: Readings
    patients: int
    recently: float = -np.inf
    damping: float = 0.0

    def _sum(self, values: Vector | Mask) -> Vector:
        return np.bincount(self.readings.patient, values, self.patients)

    def _ratio(self, top: Vector, bottom: Vector, least: int = 1) -> Vector:
        return np.divide(top, bottom, out=np.full(self.patients, np.nan), where=(self.count >= least) & (bottom > 0))

    def _at(self, values: Vector) -> Vector:
        found = np.full(self.patients, np.nan)
        found[self.count > 0] = values
        return found

    def _centred(self, values: Vector) -> Vector:
        """From the first, so that readings that are all alike leave exactly 0."""
        values = values - self._at(values[self._starts])[self.readings.patient]
        return values - self._ratio(self._sum(values), self.count)[self.readings.patient]

    @cached_property
    def count(self) -> Vector:
        return np.bincount(self.readings.patient, minlength=self.patients).astype(float)

    @cached_property
    def _starts(self) -> Indices:
        return np.flatnonzero(np.diff(self.readings.patient, prepend=-1))

    @cached_property
    def time_squares(self) -> Vector:
        return self._sum(self._centred(self.readings.time) ** 2)

    def share(self, level: int) -> Vector:
        return self._ratio(self._sum(self.readings.value == level), self.count)

    def of(self, kind: str) -> Vector:
        """A patient with no reading has a gap, but for the count, and so has one with too few for a rise."""
        time, value = self.readings.time, self.readings.value
        match kind:
            case "first":
                return self._at(value[self._starts])
            case "last":
                return self._at(value[np.r_[self._starts, len(value)][1:] - 1])
            case "lowest" | "highest" | "ever":
                return self._at((np.minimum if kind == "lowest" else np.maximum).reduceat(value, self._starts))
            case "mean":
                return self._ratio(self._sum(value), self.count)
            case "recent":
                found = self._ratio(self._sum(value * (time > self.recently)), self._sum(time > self.recently))
                return np.where(np.isnan(found), self.of("last"), found)
            case "spread":
                return np.sqrt(self._ratio(self._sum(self._centred(value) ** 2), self.count - 1))
            case "rise":
                products = self._sum(self._centred(time) * self._centred(value))
                return self._ratio(products, self.time_squares + self.damping, least=2)
        return self.count
