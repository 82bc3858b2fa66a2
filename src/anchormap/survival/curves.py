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


def event_free(time: Vector, event: Mask, competing: Mask) -> Steps:
    """One less the Aalen-Johansen incidence of the event. Without competing events it is Kaplan-Meier."""
    if not competing.any():
        return kaplan_meier(time, event)
    times, index = np.unique(time, return_inverse=True)
    at_risk, events = sums_from(index, len(times)), np.bincount(index, event)
    alive = np.cumprod(1 - np.bincount(index, event | competing) / at_risk)
    return Steps(times[events > 0], 1 - np.cumsum(np.r_[1, alive[:-1]] * events / at_risk)[events > 0])


def restricted_means(time: Vector, event: Mask, competing: Mask, end: float) -> Vector:
    """Each row's pseudo-value of the area under `event_free` up to `end`, by the infinitesimal jackknife.

    Without censoring, that is the row's own time, cut at `end`. Their mean is the area itself.
    """
    times, index = np.unique(time, return_inverse=True)
    at_risk, ended = sums_from(index, len(times)), event | competing
    hazard, own_hazard = np.bincount(index, ended) / at_risk, np.bincount(index, event) / at_risk
    left = np.r_[1, np.cumprod(1 - hazard)[:-1]] * np.maximum(end - times, 0)
    lost = left * own_hazard
    lost_later = (lost.sum() - lost.cumsum()) / np.maximum(1 - hazard, 1e-12)
    by_event, by_end = left / at_risk, lost_later / at_risk
    influence = (
        event * by_event[index] - ended * by_end[index] - np.cumsum(by_event * own_hazard - by_end * hazard)[index]
    )
    return end - lost.sum() - len(time) * influence
