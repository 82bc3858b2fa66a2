"""What happened to a set of rows: the share still free of the event, and how sure that is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anchormap.arrays import Matrix, Vector, thinned
from anchormap.survival.curves import Steps, event_free, hazards
from anchormap.survival.estimates import NO_ESTIMATE, Estimate, Z
from anchormap.survival.outcome import Outcome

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
