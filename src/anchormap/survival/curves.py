"""Survival curves as step functions: observed, and summarised."""

from dataclasses import dataclass

import numpy as np

from anchormap.arrays import Vector
from anchormap.survival.outcome import Outcome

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


def hazards(outcome: Outcome) -> tuple[Vector, Vector, Vector, Vector]:
    """For each time, over all strata: the rows at risk, the hazard of the event and that of any cause, and the
    chance of having come so far from the origin."""
    sets = outcome.pooled.risk_sets
    at_risk, counts = sets.at_risk(), sets.times > outcome.origin
    own, ended = (counts * sets.ending(rows) / at_risk for rows in (outcome.event, outcome.event | outcome.competing))
    return at_risk, own, ended, np.r_[1, np.cumprod(1 - ended)][:-1]


def kaplan_meier(outcome: Outcome) -> Steps:
    """The product-limit estimate. A row censored at an event's time is at risk for that event."""
    own = hazards(outcome)[1]
    return Steps(outcome.pooled.risk_sets.times[own > 0], np.cumprod(1 - own)[own > 0])


def horizon(outcome: Outcome) -> float:
    """Where curves end: the last time at which a twentieth of the rows are still followed."""
    return float(np.quantile(outcome.time, 0.95, method="lower")) or float(outcome.time.max()) or 1.0


def event_free(outcome: Outcome) -> Steps:
    """One less the Aalen-Johansen incidence of the event. Without competing events it is Kaplan-Meier."""
    if not outcome.competing.any():
        return kaplan_meier(outcome)
    _, own, _, before = hazards(outcome)
    return Steps(outcome.pooled.risk_sets.times[own > 0], 1 - np.cumsum(before * own)[own > 0])


def restricted_means(outcome: Outcome, end: float) -> Vector:
    """Each row's pseudo-value of the area under `event_free` up to `end`, by the infinitesimal jackknife.

    Without censoring, that is the row's own time, cut at `end`. Their weighted mean is the area itself.
    They are not valid with late entry, and take one stratum at a time.
    """
    sets, event, ended = outcome.risk_sets, outcome.event, outcome.event | outcome.competing
    at_risk, own_hazard, hazard, before = hazards(outcome)
    left = before * np.maximum(end - sets.times, 0)
    lost = left * own_hazard
    lost_later = (lost.sum() - lost.cumsum()) / np.maximum(1 - hazard, 1e-12)
    by_event, by_end = left / at_risk, lost_later / at_risk
    jumps = event * by_event[sets.last] - ended * by_end[sets.last]
    influence = jumps - sets.exposure(by_event * own_hazard - by_end * hazard)
    return end - lost.sum() - outcome.weights.sum() * influence


def censoring_curve(outcome: Outcome) -> Steps:
    """The chance of not yet being censored. At a tied time, events leave before censorings."""
    sets, ended = outcome.pooled.risk_sets, outcome.event | outcome.competing
    exposed = sets.at_risk() - sets.ending(ended)
    return Steps(sets.times, np.cumprod(np.maximum(1 - sets.ending(~ended) / np.maximum(exposed, 1e-12), 0)))
