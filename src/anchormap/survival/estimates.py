"""Figures with their 95% intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy import special

from anchormap.arrays import Indices, Mask, Matrix, Vector
from anchormap.survival.outcome import Outcome

LEVEL, Z = 0.05, 1.959963984540054
Estimate = tuple[float, float, float]
"""A figure, and the ends of its interval."""
NO_ESTIMATE = (np.nan, np.nan, np.nan)


def named(name: str, estimate: Estimate) -> dict[str, float]:
    """An estimate as three columns of a table."""
    return dict(zip((name, f"{name}_low", f"{name}_high"), map(float, estimate), strict=True))


def around(value: float, error: float) -> Estimate:
    return float(value), float(value - Z * error), float(value + Z * error)


def as_ratio(logarithm: Estimate) -> Estimate:
    value, low, high = np.exp(np.minimum(logarithm, 700)).tolist()
    return value, low, high


@dataclass(frozen=True)
class Statistic:
    """A figure with each row's `influence` on it: the infinitesimal jackknife. A difference of two is paired."""

    value: float
    influence: Vector

    @classmethod
    def mean(cls, found: Sequence["Statistic"]) -> "Statistic":
        return cls(fmean(each.value for each in found), np.mean([each.influence for each in found], axis=0))

    def inflated(self, factor: float) -> "Statistic":
        """With so many times the variance."""
        return Statistic(self.value, self.influence * np.sqrt(factor))

    def __sub__(self, other: "Statistic") -> "Statistic":
        return Statistic(self.value - other.value, self.influence - other.influence)

    def __truediv__(self, other: "Statistic") -> "Statistic":
        ratio = self.value / (other.value or np.nan)
        return Statistic(ratio, (self.influence - ratio * other.influence) / (other.value or np.nan))

    def error(self, outcome: Outcome) -> float:
        return float(np.linalg.norm(outcome.by_person(self.influence)))

    def estimate(self, outcome: Outcome, least: float = -np.inf, most: float = np.inf) -> Estimate:
        value, low, high = around(self.value, self.error(outcome))
        return value, max(low, least), min(high, most)


def holm(p_values: Vector, tried: int = 0) -> Vector:
    """Adjusted p-values, as if at least `tried` tests had been made."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.maximum.accumulate(p_values[order] * (max(len(order), tried) - np.arange(len(order))))
    return np.minimum(adjusted, 1)[np.argsort(order)]


def jackknife(statistics: Callable[[Mask], Vector], group: Indices) -> Matrix:
    """Each statistic of all rows with its 95% interval, as (3, statistics), by leaving out a group at a time."""
    whole, labels = statistics(np.ones(len(group), bool)), np.unique(group)
    without = np.array([statistics(group != label) for label in labels])
    margin = special.stdtrit(len(labels) - 1, 0.975) * np.sqrt((len(labels) - 1) * without.var(axis=0))
    return np.array([whole, whole - margin, whole + margin])
