"""Whether predicted risks come true."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.special import chdtri

from anchormap.arrays import Indices, Matrix, Vector, unit_rows
from anchormap.catalogue.tables import Tables
from anchormap.models.predictions import Curves, is_coarse, log_hazard, mean_curve
from anchormap.survival.cox import Efron, fit_cox
from anchormap.survival.curves import Observed, event_free
from anchormap.survival.estimates import LEVEL, NO_ESTIMATE, Estimate, Statistic, Z, around, as_ratio, named
from anchormap.survival.horizons import AtHorizon
from anchormap.survival.outcome import Outcome

# Three knots did best in Austin, Harrell and van Klaveren (2020). These are Harrell's places for them.
KNOTS = np.array([0.1, 0.5, 0.9])
# Five events for each of the curve's three coefficients.
LEAST_EVENTS = 15
CURVE_POINTS, DIRECTIONS = 50, 200
LEAST_GROUPS = 3


def _risk(log_hazards: Matrix) -> Matrix:
    return -np.expm1(-np.exp(np.minimum(log_hazards, 50)))


def _quantiles(values: Vector, weights: Vector, shares: Vector) -> Vector:
    order = np.argsort(values)
    return values[order[np.searchsorted(np.cumsum(weights[order]) / weights.sum(), shares - 1e-9)]]


def _basis(x: Vector, knots: Vector) -> Matrix:
    """A constant and a restricted cubic spline, which is a line where knots coincide."""
    (first, middle, last), cubes = knots, np.maximum(x[:, None] - knots, 0) ** 3
    if np.diff(knots).min() < 1e-6:
        return np.column_stack([np.ones(len(x)), x])
    bend = cubes @ [1, -(last - first) / (last - middle), (middle - first) / (last - middle)] / (last - first) ** 2
    return np.column_stack([np.ones(len(x)), x, bend])


def fit_pseudo_values(x: Matrix, outcome: Outcome, moment: float) -> tuple[Vector, Matrix]:
    """Pseudo-values of the risk, regressed with a complementary log-log link (van Geloven et al. 2022): the
    coefficients, and each row's influence on them. `x` starts with a constant and the predicted log hazard."""
    observed, weights = Observed(outcome), outcome.weights
    pseudo = 1 - observed.curve.at(moment) + observed.influence(np.array([moment]))[:, 0] * weights.sum() / weights

    def errors(beta: Vector) -> Vector:
        return np.sqrt(weights) * (_risk(x @ beta) - pseudo)

    def slopes(beta: Vector) -> Matrix:
        line = np.minimum(x @ beta, 50)
        return (np.sqrt(weights) * np.exp(line - np.exp(line)))[:, None] * x

    fit = least_squares(errors, np.eye(x.shape[1])[1], jac=slopes, xtol=1e-12, ftol=1e-14)
    return fit.x, (fit.jac * fit.fun[:, None]) @ np.linalg.pinv(fit.jac.T @ fit.jac)


def _fit_hazards(x: Matrix, outcome: Outcome) -> tuple[Vector, Matrix] | None:
    """The same from a Cox model, whose constant is the log of Efron's hazard at the end of follow-up."""
    x = x[:, 1:]
    if not (fit := fit_cox(x, outcome, ties=Efron)).is_finite:
        return None
    now = Efron(log_risk := x @ fit.beta, outcome)
    on_slopes = now.influence(x) @ np.linalg.pinv(now.information(x))
    counts = now.sets.times[now.turns] > outcome.origin
    hazard, jumps = counts * now.hazard, now.at_event((counts / now.at_risk)[:, None])[:, 0]
    on_hazard = outcome.weights * (jumps - now.risk * now.exposure((hazard / now.at_risk)[:, None])[:, 0])
    on_constant = (on_hazard - on_slopes @ (hazard @ now.means(x))) / hazard.sum()
    return np.r_[np.log(hazard.sum()) - log_risk.max(), fit.beta], np.column_stack([on_constant, on_slopes])


@dataclass(frozen=True)
class SmoothCalibration:
    """The observed log cumulative hazard, as a spline of the `predicted` one of some rows."""

    predicted: Vector
    weights: Vector
    knots: Vector
    coefficients: Vector
    covariance: Matrix

    def curve(self) -> pd.DataFrame:
        """With its pointwise 95% band, over the middle 98% of the predictions."""
        ends = _risk(_quantiles(self.predicted, self.weights, np.array([0.01, 0.99])))
        x = _basis(log_hazard(1 - (risks := np.linspace(ends[0], ends[1], CURVE_POINTS))), self.knots)
        errors = np.sqrt(np.maximum(((x @ self.covariance) * x).sum(axis=1), 0))
        band = _risk(x @ self.coefficients + np.outer([0, -Z, Z], errors))
        return pd.DataFrame(
            {"predicted": risks, "observed": band[0], "observed_low": band[1], "observed_high": band[2]}
        )

    def _gaps(self, predicted: Vector, coefficients: Matrix) -> Matrix:
        return np.abs(_risk(coefficients @ _basis(predicted, self.knots).T) - _risk(predicted))

    def _plausible(self) -> tuple[Matrix, Matrix]:
        """Coefficients among which to seek the least error, and the greatest.

        An error is a distance, so noise alone makes it positive, and neither a Wald interval nor a bootstrap's would
        ever hold 0. The least is therefore that of the whole 95% region, which may hold the diagonal.
        """
        size, (spreads, axes) = len(self.coefficients), np.linalg.eigh(self.covariance)
        root, radius = axes * np.sqrt(np.maximum(spreads, 1e-18)), np.sqrt(chdtri(len(spreads), LEVEL))
        steps = unit_rows(np.random.default_rng(0).normal(size=(DIRECTIONS, size))) @ root.T
        to_diagonal = np.eye(size)[1] - self.coefficients
        reach = radius / max(radius, float(np.linalg.norm(np.linalg.solve(root, to_diagonal))))
        return self.coefficients + np.vstack([radius * steps, reach * to_diagonal]), self.coefficients + Z * steps

    def errors(self) -> dict[str, Estimate]:
        """The mean distance from the diagonal (`ici`), and that which nine rows in ten are within (`e90`)."""
        gaps = self._gaps(self.predicted, self.coefficients)
        ici, e90 = np.average(gaps, weights=self.weights), _quantiles(gaps, self.weights, np.array([0.9]))[0]
        some = _quantiles(self.predicted, self.weights, (np.arange(200) + 0.5) / 200)
        near, far = (self._gaps(some, each) for each in self._plausible())
        found = {
            "ici": (ici, near.mean(axis=1), far.mean(axis=1)),
            "e90": (e90, np.quantile(near, 0.9, axis=1), np.quantile(far, 0.9, axis=1)),
        }
        return {
            name: (float(value), float(low.min(initial=value)), float(high.max(initial=value)))
            for name, (value, low, high) in found.items()
        }


def smooth_calibration(free: Vector, outcome: Outcome, moment: float) -> SmoothCalibration | None:
    """For `free`, the predicted chance of no event by `moment`. Strata are pooled, as the prediction has allowed for
    them, and follow-up is cut at the moment, so that later hazards needn't be proportional.

    There is none with few events or one prediction for all, nor for late entry with competing risks.
    """
    outcome, is_competing = outcome.pooled, outcome.competing.any()
    rows, early = outcome.until(moment)
    events = early.without(early.time <= early.origin).events
    # Risks of 0 and 1 have no log hazard, and the nearest that do would decide the fit.
    predicted = log_hazard(np.clip(free, 1e-4, 1 - 1e-4))
    if events < LEAST_EVENTS or not np.ptp(predicted) > 1e-6 or (is_competing and outcome.entry is not None):
        return None
    x = _basis(predicted, knots := _quantiles(predicted, outcome.weights, KNOTS))
    if (fit := fit_pseudo_values(x, outcome, moment) if is_competing else _fit_hazards(x[rows], early)) is None:
        return None
    influence = early.by_person(fit[1])
    return SmoothCalibration(predicted, outcome.weights, knots, fit[0], influence.T @ influence)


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
    """Predicted curves against what happened to some `rows` by one `moment`, which may count from a `landmark`."""

    curves: Curves
    outcome: Outcome
    rows: Indices
    moment: float
    landmark: float | None = None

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
        groups = enumerate(np.array_split(ordered, int(np.clip(len(ordered) // 50, LEAST_GROUPS, 10))), 1)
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


def with_landmark(table: pd.DataFrame, landmark: float | None) -> pd.DataFrame:
    return table if landmark is None else table.assign(landmark=landmark)


def of_landmark(table: pd.DataFrame, landmark: float | None = None) -> pd.DataFrame:
    """A table's lines at one landmark. By default they are those of all rows."""
    if "landmark" not in table:
        return table if landmark is None else table[:0]
    own = table["landmark"].isna() if landmark is None else table["landmark"] == landmark
    is_sole = landmark is None and not own.any() and table["landmark"].nunique() == 1
    return table[own | is_sole].drop(columns="landmark")


def calibration_table(calibrations: Sequence[Calibration]) -> dict[str, pd.DataFrame]:
    tables = [with_landmark(each.table(), each.landmark) for each in calibrations]
    return {Tables.CALIBRATION: pd.concat(tables, ignore_index=True)} if tables else {}
