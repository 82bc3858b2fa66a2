"""Whether predicted risks come true."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Vector
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.smooth_calibration import fit_pseudo_values
from anchormap.models.given_times import is_coarse
from anchormap.models.mean_curves import mean_curve
from anchormap.models.predictions import Curves, log_hazard
from anchormap.survival.at_horizon import AtHorizon
from anchormap.survival.cox import fit_cox
from anchormap.survival.curves import event_free
from anchormap.survival.efron import Efron
from anchormap.survival.estimates import NO_ESTIMATE, Estimate, Statistic, around, as_ratio, named
from anchormap.survival.observed import Observed
from anchormap.survival.outcome import Outcome


class Brier(TypedDict):
    time: float
    score: float
    without_features: float
    integrated: float | None
    integrated_without_features: float | None


def _incidence_slope(free: Vector, outcome: Outcome, moment: float) -> Estimate:
    beta, influence = fit_pseudo_values(np.column_stack([np.ones(len(free)), log_hazard(free)]), outcome, moment)
    return Statistic(beta[1], influence[:, 1]).estimate(outcome)


def calibration_slope(free: Vector, outcome: Outcome, moment: float) -> Estimate:
    """The slope of the log hazard that was observed by `moment`, on the one behind `free`, the predicted chance of
    no event by then."""
    rows, early = outcome.until(moment)
    if not early.event.any() or not np.ptp(free) > 0:
        return NO_ESTIMATE
    if outcome.competing.any():
        return _incidence_slope(free, outcome, moment) if outcome.entry is None else NO_ESTIMATE
    fit = fit_cox(log_hazard(free[rows])[:, None], early, ties=Efron)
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
    """Predicted curves against what happened to some `rows` by one `moment`."""

    curves: Curves
    outcome: Outcome
    rows: Indices
    moment: float

    @cached_property
    def _at(self) -> AtHorizon | None:
        """With late entry there is no chance of being censored to weight by, and so no Brier score."""
        return AtHorizon(self.outcome.take(self.rows), self.moment) if self.outcome.entry is None else None

    def _risk(self, rows: Indices) -> Vector:
        return 1 - self.curves.survival(rows, np.array([self.moment]))[:, 0]

    def tally(self, rows: Indices) -> dict[str, float]:
        """The predicted and observed risk of some of the rows, the same as survival, and their Brier score."""
        rows, moment = rows[self.outcome.known[rows]], self.moment
        outcome = self.outcome.take(rows)
        free = float(mean_curve(self.curves, rows, np.array([moment]), self.outcome)[0])
        observed, places = Observed(outcome), np.searchsorted(self.rows, rows)
        return {
            "events_by_time": int((outcome.event & (outcome.time <= moment)).sum()),
            "time": moment,
            "predicted_risk": 1 - free,
            **named("observed_risk", observed.risk(moment)),
            "predicted": free,
            **named("observed", observed.survival(moment)),
            "brier": np.nan if self._at is None else self._at.brier_among(self._risk(rows), places),
        }

    def table(self) -> pd.DataFrame:
        """The tally of up to ten equal groups, from the highest predicted risk down."""
        ordered = self.rows[np.argsort(-self._risk(self.rows), kind="stable")]
        groups = enumerate(np.array_split(ordered, int(np.clip(len(ordered) // 50, 3, 10))), 1)
        return pd.DataFrame(
            [
                {"group": at, "rows": len(own), "events": int(self.outcome.event[own].sum())} | self.tally(own)
                for at, own in groups
            ]
        )

    def brier(self, end: float) -> Brier | None:
        """The Brier score at `moment`, and its mean over 20 even times up to `end` if the curves have those; each
        beside that of giving every row the same observed curve."""
        if self._at is None:
            return None
        outcome, moments = self.outcome.take(self.rows), (np.arange(20) + 0.5) * end / 20
        moments = np.r_[self.moment, [] if is_coarse(self.curves) else moments]
        same, scores = event_free(outcome), []
        for moment, free in zip(moments, self.curves.survival(self.rows, moments).T, strict=True):
            at, everyone = AtHorizon(outcome, moment), np.arange(len(outcome))
            scores.append([at.brier_among(1 - each, everyone) for each in (free, same.at(moment))])
        integrated = np.mean(scores[1:], axis=0).tolist() if scores[1:] else [None, None]
        return {
            "time": self.moment,
            "score": scores[0][0],
            "without_features": scores[0][1],
            "integrated": integrated[0],
            "integrated_without_features": integrated[1],
        }


def make_calibration(curves: Curves | None, outcome: Outcome, rows: Indices, moment: float) -> Calibration | None:
    """Late entry together with competing risks has no accepted expected curve to set beside the observed one."""
    if curves is None or (outcome.entry is not None and outcome.competing.any()):
        return None
    return Calibration(curves, outcome, np.sort(rows[outcome.known[rows]]), moment)


def calibration_table(calibrations: Sequence[Calibration]) -> dict[str, pd.DataFrame]:
    tables = [each.table() for each in calibrations]
    return {Tables.CALIBRATION: pd.concat(tables, ignore_index=True)} if tables else {}
