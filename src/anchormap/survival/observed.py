"""What happened to a set of rows: the share still free of the event, and how sure that is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anchormap.arrays import Matrix, Vector
from anchormap.survival.curves import Steps, event_free
from anchormap.survival.outcome import Outcome

Z = 1.959963984540054
Estimate = tuple[float, float, float]
"""A figure, and the ends of its 95% interval."""
NO_ESTIMATE = (np.nan, np.nan, np.nan)


def named(name: str, estimate: Estimate) -> dict[str, float]:
    """An estimate as three columns of a table."""
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))


@dataclass(frozen=True)
class Observed:
    """`event_free` with Greenwood's 95% intervals, on the log-log scale."""

    outcome: Outcome

    @cached_property
    def curve(self) -> Steps:
        return event_free(self.outcome)

    def errors(self, times: Vector) -> Vector:
        """The curve's standard errors."""
        sets, event = self.outcome.risk_sets, self.outcome.event
        at_risk, own, ended = sets.at_risk(), sets.ending(event), sets.ending(event | self.outcome.competing)
        before = np.r_[1, np.cumprod(1 - ended / at_risk)[:-1]]
        risk, spread = np.cumsum(before * own / at_risk), ended / (at_risk * np.maximum(at_risk - ended, 1e-12))
        spread[ended == at_risk] = 0
        cross = before * own / at_risk**2
        squares = risk**2 * np.cumsum(spread) - 2 * risk * np.cumsum(spread * risk + cross)
        variance = squares + np.cumsum(spread * risk**2 + 2 * cross * risk + cross * before * (1 - own / at_risk))
        return Steps(sets.times, np.sqrt(np.maximum(variance, 0)), 0.0).at(times)

    def band(self, times: Vector) -> Matrix:
        """The curve and its interval as (3, times). All is NaN past the last follow-up, unless the curve is 0."""
        if not len(self.outcome):
            return np.full((3, len(times)), np.nan)
        free = self.curve.at(times)
        free = np.where((times <= self.outcome.time.max()) | (free == 0), free, np.nan)
        inside = np.where((free > 1e-12) & (free < 1), free, np.nan)
        margin = np.exp(np.minimum(Z * self.errors(times) / (inside * -np.log(inside)), 50))
        return np.array([free, inside**margin, inside ** (1 / margin)])

    def survival(self, moment: float) -> Estimate:
        value, low, high = self.band(np.array([moment]))[:, 0].tolist()
        return value, low, high

    def risk(self, moment: float) -> Estimate:
        value, low, high = self.survival(moment)
        return 1 - value, 1 - high, 1 - low

    def median(self) -> Estimate:
        """Where the curve and its band reach a half (Brookmeyer and Crowley 1982); infinity if they never do."""
        if not len(self.outcome):
            return NO_ESTIMATE
        times = self.curve.times
        value, low, high = (Steps(times, each).median() for each in self.band(times))
        return value, min(low, value), high
