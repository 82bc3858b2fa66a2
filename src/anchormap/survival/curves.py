"""Survival curves as step functions, and what happened to a set of rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anchormap.arrays import Matrix, Vector, thinned
from anchormap.survival.estimates import NO_ESTIMATE, Estimate, Z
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


LEAST_EARLY, TAIL = 3, 0.025
INFLUENCE_CELLS = 10_000_000


@dataclass(frozen=True)
class Observed:
    """`event_free` with 95% intervals on the log-log scale: Greenwood's, or robust ones where the design needs them."""

    outcome: Outcome

    @cached_property
    def curve(self) -> Steps:
        return event_free(self.outcome)

    @cached_property
    def is_estimable(self) -> bool:
        """With late entry, a curve would take a stretch with nobody at risk as one with no risk."""
        if (outcome := self.outcome).entry is None or not len(outcome):
            return len(outcome) > 0
        ends = self.curve.times[self.curve.values <= 1e-12]
        dies_out = len(ends) > 0 and (outcome.entry >= ends[0]).mean() > 0.02
        return outcome.n_at_risk(np.array([outcome.early]))[0] >= LEAST_EARLY and not dies_out

    def influence(self, times: Vector) -> Matrix:
        """How each row moves the risk by each time, as (rows, times)."""
        sets, event = self.outcome.pooled.risk_sets, self.outcome.event
        at_risk, own, ended, before = hazards(self.outcome)
        risk = np.cumsum(before * own)
        counts = (sets.times[:, None] <= times) & (sets.times[:, None] > self.outcome.origin)
        later = (1 - self.curve.at(times) - risk[:, None]) / np.where(ended < 1 - 1e-12, 1 - ended, np.inf)[:, None]
        by_event, by_end = counts * (before / at_risk)[:, None], counts * later / at_risk[:, None]
        jumps = event[:, None] * by_event[sets.last] - (event | self.outcome.competing)[:, None] * by_end[sets.last]
        exposed = sets.exposure(by_event * own[:, None] - by_end * ended[:, None])
        return self.outcome.weights[:, None] * (jumps - exposed)

    def errors(self, times: Vector) -> Vector:
        """The curve's standard errors. Robust ones of a large cohort are interpolated between some of the times."""
        if self.outcome.is_robust or (self.outcome.entry is not None and self.outcome.competing.any()):
            some = thinned(times, max(10, INFLUENCE_CELLS // len(self.outcome)))
            return np.interp(times, some, np.linalg.norm(self.outcome.by_person(self.influence(some)), axis=0))
        at_risk, own, ended, before = hazards(self.outcome)
        risk, cross = np.cumsum(before * own), before * own / at_risk
        spread = ended / at_risk / np.where(ended < 1, 1 - ended, np.inf)
        squares = risk**2 * np.cumsum(spread) - 2 * risk * np.cumsum(spread * risk + cross)
        variance = squares + np.cumsum(spread * risk**2 + 2 * cross * risk + cross * before * (1 - own))
        return Steps(self.outcome.pooled.risk_sets.times, np.sqrt(np.maximum(variance, 0)), 0.0).at(times)

    def at(self, times: Vector) -> Vector:
        """The curve, which is NaN past the last follow-up unless it has reached 0."""
        free = self.curve.at(times) if self.is_estimable else np.full(len(times), np.nan)
        return np.where((times <= self.outcome.time.max(initial=-1)) | (free == 0), free, np.nan)

    def band(self, times: Vector) -> Matrix:
        """The same with its interval, as (3, times)."""
        if np.isnan(free := self.at(times)).all():
            return np.full((3, len(times)), np.nan)
        inside = np.where((free > 1e-12) & (free < 1), free, np.nan)
        margin = np.exp(np.minimum(Z * self.errors(times) / (inside * -np.log(inside)), 50))
        return np.array([free, inside**margin, inside ** (1 / margin)])

    def survival(self, moment: float) -> Estimate:
        """At 0 or 1 the log-log interval has no width, so it is the exact binomial one, of the rows that show it."""
        value, low, high = self.band(np.array([moment]))[:, 0].tolist()
        if value == 1:
            return value, TAIL ** (1 / max(self.outcome.n_at_risk(np.array([moment]))[0], 1)), 1.0
        if value <= 1e-12:
            return 0.0, 0.0, 1 - TAIL ** (1 / max(int(self.outcome.event.sum()), 1))
        return value, low, high

    def risk(self, moment: float) -> Estimate:
        value, low, high = self.survival(moment)
        return 1 - value, 1 - high, 1 - low

    def median(self) -> Estimate:
        """Where the curve and its band reach a half (Brookmeyer and Crowley 1982); infinity if they never do."""
        if not self.is_estimable:
            return NO_ESTIMATE
        times = self.curve.times
        value, low, high = (Steps(times, each).median() for each in self.band(times))
        return value, min(low, value), high
