"""Whether predicted risks come true."""

from dataclasses import dataclass
from statistics import fmean
from typing import TypedDict

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from anchormap.arrays import Indices, Vector
from anchormap.models.mean_curves import mean_curve
from anchormap.models.predictions import Curves, log_hazard
from anchormap.survival.accuracy import brier_errors, censoring_curve
from anchormap.survival.cox import fit_cox
from anchormap.survival.curves import Steps, event_free
from anchormap.survival.estimates import NO_ESTIMATE, Estimate, Statistic, around, as_ratio, named
from anchormap.survival.observed import Observed
from anchormap.survival.outcome import Outcome


class Brier(TypedDict):
    time: float
    score: float
    without_features: float
    integrated: float
    integrated_without_features: float


def _incidence_slope(free: Vector, outcome: Outcome, moment: float) -> Estimate:
    """Pseudo-values of the risk, regressed on its prediction with a complementary log-log link and robust errors
    (van Geloven et al. 2022)."""
    observed, weights = Observed(outcome), outcome.weights
    pseudo = 1 - observed.curve.at(moment) + observed.influence(np.array([moment]))[:, 0] * weights.sum() / weights
    x = np.column_stack([np.ones(len(free)), log_hazard(free)])

    def errors(beta: Vector) -> Vector:
        return np.sqrt(weights) * (1 - np.exp(-np.exp(np.minimum(x @ beta, 50))) - pseudo)

    fit = least_squares(errors, [0, 1], jac="3-point", xtol=1e-12, ftol=1e-14)
    influence = (fit.jac * fit.fun[:, None]) @ np.linalg.pinv(fit.jac.T @ fit.jac)
    return Statistic(fit.x[1], influence[:, 1]).estimate(outcome)


def calibration_slope(free: Vector, outcome: Outcome, moment: float) -> Estimate:
    """The slope of the observed log hazard on the one behind `free`, the predicted chance of no event by `moment`."""
    if not outcome.event.any() or not np.ptp(free) > 0:
        return NO_ESTIMATE
    if outcome.competing.any():
        return _incidence_slope(free, outcome, moment) if outcome.entry is None else NO_ESTIMATE
    fit = fit_cox(log_hazard(free)[:, None], outcome)
    return fit.contrast(np.ones(1)) if fit.is_finite else NO_ESTIMATE


def observed_over_expected(curves: Curves, outcome: Outcome, rows: Indices, moment: float) -> Estimate:
    """The ratio of risks by `moment`. Its interval is that of the observed risk, on the log scale."""
    observed, at = Observed(outcome.take(rows)), np.array([moment])
    risk, expected = observed.risk(moment)[0], 1 - mean_curve(curves, rows, at, outcome)[0]
    if not (risk > 0 and expected > 0):
        return NO_ESTIMATE
    return as_ratio(around(np.log(risk / expected), observed.errors(at)[0] / risk))


@dataclass(frozen=True)
class Calibration:
    """Predicted curves against what happened by one `moment`. With late entry there is no `censoring` curve to
    weight by, and so no Brier score."""

    curves: Curves
    outcome: Outcome
    moment: float
    censoring: Steps | None

    def _predicted(self, rows: Indices, moment: float) -> Vector:
        return self.curves.survival(rows, np.array([moment]))[:, 0]

    def _brier(self, free: Vector, outcome: Outcome, moment: float) -> float:
        if self.censoring is None or not len(outcome):
            return np.nan
        return float(np.average(brier_errors(free, moment, outcome, self.censoring), weights=outcome.weight))

    def tally(self, rows: Indices) -> dict[str, float]:
        """The rows' predicted and observed share without the event, and their Brier score."""
        rows, moment = rows[self.outcome.known[rows]], self.moment
        outcome = self.outcome.take(rows)
        return {
            "events_by_time": int((outcome.event & (outcome.time <= moment)).sum()),
            "time": moment,
            "predicted": float(mean_curve(self.curves, rows, np.array([moment]), self.outcome)[0]),
            **named("observed", Observed(outcome).survival(moment)),
            "brier": self._brier(self._predicted(rows, moment), outcome, moment),
        }

    def table(self, rows: Indices) -> pd.DataFrame:
        """The tally of up to ten equal groups, by predicted survival."""
        ordered = rows[np.argsort(self._predicted(rows, self.moment), kind="stable")]
        groups = enumerate(np.array_split(ordered, int(np.clip(len(rows) // 50, 3, 10))), 1)
        return pd.DataFrame(
            [
                {"group": at, "rows": len(own), "events": int(self.outcome.event[own].sum())} | self.tally(own)
                for at, own in groups
            ]
        )

    def brier(self, rows: Indices, end: float) -> Brier:
        """The Brier score at `moment`, and its mean over 20 even times up to `end`; each beside that of giving
        every row the same observed curve."""
        rows = rows[self.outcome.known[rows]]
        outcome, moments = self.outcome.take(rows), np.r_[self.moment, (np.arange(20) + 0.5) * end / 20]
        same, predicted = event_free(outcome), self.curves.survival(rows, moments)
        ours = [self._brier(free, outcome, at) for free, at in zip(predicted.T, moments, strict=True)]
        theirs = [self._brier(same.at(at), outcome, at) for at in moments]
        return {
            "time": self.moment,
            "score": ours[0],
            "without_features": theirs[0],
            "integrated": fmean(ours[1:]),
            "integrated_without_features": fmean(theirs[1:]),
        }


def make_calibration(curves: Curves | None, outcome: Outcome, rows: Indices, moment: float) -> Calibration | None:
    """Late entry together with competing risks has no accepted expected curve to set beside the observed one."""
    if curves is None or (outcome.entry is not None and outcome.competing.any()):
        return None
    own = outcome.take_known(rows)
    return Calibration(curves, outcome, moment, censoring_curve(own) if own.entry is None else None)
