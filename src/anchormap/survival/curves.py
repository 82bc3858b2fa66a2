"""Survival curves as step functions: observed, and summarised."""

from dataclasses import dataclass

import numpy as np

from anchormap.arrays import Indices, Mask, Vector

# A product of fractions that is exactly 1/2 may round to just above it.
HALF = 0.5 + 1e-12


@dataclass(frozen=True)
class Steps:
    """A function that is `start` before the first time, and takes each value from its time on."""

    times: Vector
    values: Vector
    start: float = 1.0

    def at(self, times: Vector | float) -> Vector:
        return np.r_[self.start, self.values][np.searchsorted(self.times, times, side="right")]

    def median(self) -> float:
        """The first time at which the curve is at most 1/2; infinity if it never is."""
        reached = np.flatnonzero(self.values <= HALF)
        return float(self.times[reached[0]]) if len(reached) else np.inf

    def area(self, ends: Vector | float) -> Vector:
        """The integral from 0 to each end: for a survival curve, the restricted mean."""
        knots, heights = np.r_[0.0, self.times], np.r_[self.start, self.values]
        whole = np.r_[0.0, np.cumsum(np.diff(knots) * heights[:-1])]
        last = np.searchsorted(self.times, ends, side="right")
        return whole[last] + (ends - knots[last]) * heights[last]


def sums_from(index: Indices, size: int, weights: Vector | None = None) -> Vector:
    """For each distinct time, the total weight of the rows at that time or later: its risk set."""
    return np.cumsum(np.bincount(index, weights, minlength=size)[::-1])[::-1]


def n_at_risk(time: Vector, times: Vector) -> Indices:
    """How many rows are still followed at each of `times`."""
    return len(time) - np.searchsorted(np.sort(time), times, side="left")


def kaplan_meier(time: Vector, event: Mask) -> Steps:
    """The product-limit estimate. A row censored at an event's time is at risk for that event."""
    times, index = np.unique(time, return_inverse=True)
    events = np.bincount(index, event, minlength=len(times))
    survival = np.cumprod(1 - events / sums_from(index, len(times)))
    return Steps(times[events > 0], survival[events > 0])


def horizon(time: Vector) -> float:
    """Where curves end: the last time at which a twentieth of the rows are still followed."""
    return float(np.quantile(time, 0.95, method="lower")) or float(time.max()) or 1.0
