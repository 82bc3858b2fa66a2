"""Risks judged at one time, with each row weighted by the inverse of its chance of being seen until then."""

from dataclasses import replace

import numpy as np

from anchormap.arrays import Indices, Mask, Vector
from anchormap.survival.curves import censoring_curve
from anchormap.survival.estimates import Statistic
from anchormap.survival.outcome import Outcome


class AtHorizon:
    """`cases` have had the event by the `moment`, and `controls` are known not to have, even by another cause.

    A row that was followed to the moment is free of the event at it. Taking it as lost, as riskRegression does,
    estimates the same thing from fewer rows, and from none where follow-up ends at the horizon.
    """

    def __init__(self, outcome: Outcome, moment: float) -> None:
        reached = (outcome.time == moment) & ~outcome.event & ~outcome.competing
        outcome = replace(outcome, time=np.where(reached, np.nextafter(moment, np.inf), outcome.time), stratum=None)
        self.outcome, self.moment, censoring = outcome, moment, censoring_curve(outcome)
        self.ended = (outcome.event | outcome.competing) & (outcome.time <= moment)
        self.cases = self.ended & outcome.event
        self.controls = (self.ended & outcome.competing) | (outcome.time > moment)
        seen = np.where(self.ended, censoring.at(np.nextafter(outcome.time, -np.inf)), censoring.at(moment))
        self.shares = outcome.weights / outcome.weights.sum()
        self.weights = (self.cases | self.controls) * self.shares / np.maximum(seen, 1e-12)

    def _through_censoring(self, pulls: Vector) -> Vector:
        """Each row's influence by way of the censoring curve. `pulls` is the slope by the log of each weight."""
        sets, outcome = self.outcome.risk_sets, self.outcome
        lost = ~outcome.event & ~outcome.competing
        at_risk, own = sets.at_risk(), np.bincount(sets.last, pulls)
        later = (pulls.sum() - np.cumsum(own)) * (sets.times <= self.moment) / at_risk
        return outcome.weights * (lost * later[sets.last] - sets.exposure(later * sets.ending(lost) / at_risk))

    def mean(self, values: Vector) -> Statistic:
        """Of something that is known for the cases and the controls."""
        parts = self.weights * values
        return Statistic(float(parts.sum()), parts - self.shares * parts.sum() + self._through_censoring(parts))

    def brier(self, risk: Vector | float) -> Statistic:
        """The mean squared error of the risk (Graf et al. 1999)."""
        return self.mean((self.cases - risk) ** 2)

    def brier_among(self, risk: Vector, rows: Indices) -> float:
        """The same for some of the rows, whose `risk` it is, under the censoring of them all."""
        return float(self.weights[rows] @ (self.cases[rows] - risk) ** 2 / (self.shares[rows].sum() or np.nan))

    def auc(self, risk: Vector) -> Statistic:
        """The chance that a case has a higher risk than a control (Blanche et al. 2013)."""
        if not self.cases.any() or not self.controls.any():
            return Statistic(np.nan, np.full(len(risk), np.nan))
        rank = np.unique(risk, return_inverse=True)[1]
        cases, controls = (self.weights * rows / (self.weights @ rows) for rows in (self.cases, self.controls))
        case_below, control_below = (np.cumsum(at := np.bincount(rank, own)) - at / 2 for own in (cases, controls))
        value = float(cases @ control_below[rank])
        pulls = cases * (control_below[rank] - value) + controls * (1 - case_below[rank] - value)
        return Statistic(value, pulls + self._through_censoring(pulls))


def risk_among(rows: Mask, outcome: Outcome, moment: float) -> float:
    """The Aalen-Johansen risk of some of the rows; NaN if all of them are censored sooner."""
    sets = outcome.pooled.risk_sets
    at_risk, counts = sets.at_risk(rows), sets.times <= moment
    causes = (outcome.event, outcome.event | outcome.competing)
    own, ended = (sets.ending(rows & each)[counts] / np.maximum(at_risk[counts], 1e-12) for each in causes)
    before = np.r_[1, np.cumprod(1 - ended)]
    return float(before[:-1] @ own) if before[-1] < 1e-12 or outcome.time[rows].max() >= moment else np.nan


def net_benefit(treated: Mask, outcome: Outcome, moment: float, threshold: float) -> float:
    """True positives, less false ones at the threshold's odds, for each row (Vickers et al. 2008)."""
    if not treated.any():
        return 0.0
    risk = risk_among(treated, outcome, moment)
    return float(np.average(treated, weights=outcome.weight) * (risk - (1 - risk) * threshold / (1 - threshold)))
