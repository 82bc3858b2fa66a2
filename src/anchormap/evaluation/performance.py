"""What a reviewer asks of a prediction model (TRIPOD+AI), for any rows."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from math import ceil
from typing import TypedDict

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Vector
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.calibration import (
    Calibration,
    SmoothCalibration,
    calibration_slope,
    observed_over_expected,
    of_landmark,
    smooth_calibration,
    with_landmark,
)
from anchormap.evaluation.judge import Concordance, Judge, uno_concordance, within_folds
from anchormap.models.model import FittedModel
from anchormap.models.predictions import Curves, Predictions, log_risk_of
from anchormap.survival.cox import Efron, Likelihood, fit_cox
from anchormap.survival.curves import event_free
from anchormap.survival.estimates import NO_ESTIMATE, Estimate, Z
from anchormap.survival.horizons import AtHorizon, net_benefit, risk_among
from anchormap.survival.outcome import Outcome

THRESHOLDS = np.arange(1, 50) / 50
Measured = tuple[str, float, Estimate]
MEASURED = ["measure", "horizon", "value", "low", "high"]


class Claim(Enum):
    """What predictions can be held to: their `ORDER` alone, also their hazard `RATIOS`, or also their `RISKS`."""

    ORDER = auto()
    RATIOS = auto()
    RISKS = auto()


def slope_of_heads(free: Vector, outcome: Outcome, fold: Indices, moment: float) -> Estimate:
    """Each fold's head took its baseline and its penalty from the other folds' outcomes, so it is too high and too
    bold just where its own fold happens to say otherwise. Hence within folds, and with a doubled variance."""
    slope, low, high = calibration_slope(free, within_folds(outcome, fold), moment)
    wider = 2**0.5 if np.ptp(fold) else 1.0
    return slope, slope - wider * (slope - low), slope + wider * (high - slope)


def _at_horizon(
    judge: Judge, predictions: Predictions, moment: float, *, is_absolute: bool, is_head: bool
) -> Iterator[Measured]:
    curves, outcome, own, rows = predictions.curves, judge.outcome, judge.own, judge.rows
    free = None if curves is None else curves.survival(rows, np.array([moment]))[:, 0]
    if outcome.entry is None:
        at, order = AtHorizon(own, moment), log_risk_of(predictions, rows) if free is None else -free
        yield "auc", moment, at.auc(np.asarray(order)).estimate(own, 0, 1)
        # Its pairs are cause-specific, so a risk that allows for other causes is not what orders them.
        order = log_risk_of(predictions, rows) if own.competing.any() else order
        yield "uno_concordance", moment, uno_concordance(np.asarray(order), own, judge.fold[rows], moment)
        if free is not None and is_absolute:
            brier, null = at.brier(1 - free), at.brier(1 - float(event_free(own).at(moment)))
            yield "brier", moment, brier.estimate(own, 0)
            yield "scaled_brier", moment, ((null - brier) / null).estimate(own, most=1)
    if curves is not None and free is not None and is_absolute:
        yield "observed_expected", moment, observed_over_expected(curves, outcome, rows, moment)
        slope = slope_of_heads(free, own, judge.fold[rows], moment) if is_head else calibration_slope(free, own, moment)
        yield "calibration_slope", moment, slope


def _smooth(judge: Judge, curves: Curves, horizons: Sequence[float]) -> dict[float, SmoothCalibration]:
    free = curves.survival(judge.rows, np.array(horizons, float)).T if horizons else ()
    pairs = zip(horizons, free, strict=True)
    return {at: found for at, own in pairs if (found := smooth_calibration(own, judge.own, at))}


def decision_curve(risk: Vector, outcome: Outcome, moment: float) -> pd.DataFrame:
    """The net benefit of treating the rows at or above each threshold of risk, beside that of treating all."""
    everyone = risk_among(np.ones(len(risk), bool), outcome, moment)
    return pd.DataFrame(
        {
            "horizon": moment,
            "threshold": THRESHOLDS,
            "net_benefit": [net_benefit(risk >= threshold, outcome, moment, threshold) for threshold in THRESHOLDS],
            "treat_all": everyone - (1 - everyone) * THRESHOLDS / (1 - THRESHOLDS),
        }
    )


def _tables(
    judge: Judge,
    predictions: Predictions,
    ordering: Concordance,
    horizons: Sequence[float],
    claim: Claim,
    *,
    is_head: bool,
) -> dict[str, pd.DataFrame]:
    if ordering["test"] is None:
        return {}
    rows, own, (low, high), is_absolute = judge.rows, judge.own, ordering["test_interval"], claim is Claim.RISKS
    horizons = [moment for moment in sorted(horizons) if moment <= own.time.max()]
    lines: list[Measured] = [("concordance", np.nan, (ordering["test"], low, high))]
    lines += [
        line
        for at in horizons
        for line in _at_horizon(judge, predictions, at, is_absolute=is_absolute, is_head=is_head)
    ]
    if claim is Claim.RATIOS and predictions.log_risk is not None:
        fit = fit_cox(predictions.log_risk[rows, None], own, ties=Efron)
        lines.append(("calibration_slope", np.nan, fit.contrast(np.ones(1)) if fit.is_finite else NO_ESTIMATE))
    smooth = _smooth(judge, predictions.curves, horizons) if is_absolute and predictions.curves else {}
    lines += [(name, at, found) for at, each in smooth.items() for name, found in each.errors().items()]
    table = pd.DataFrame([(name, at, *found) for name, at, found in lines], columns=MEASURED)
    tables: dict[str, pd.DataFrame] = {Tables.PERFORMANCE: table}
    if smooth:
        drawn = pd.concat([each.curve().assign(horizon=at) for at, each in smooth.items()], ignore_index=True)
        tables[Tables.CALIBRATION_CURVE] = Tables.CALIBRATION_CURVE.arranged(drawn)
    if (curves := predictions.curves) is not None and is_absolute and own.entry is None and horizons:
        risks = 1 - curves.survival(rows, np.array(horizons))
        parts = [decision_curve(risk, own, moment) for risk, moment in zip(risks.T, horizons, strict=True)]
        tables[Tables.DECISION_CURVE] = pd.concat(parts, ignore_index=True)
    return tables


def performance_tables(
    judge: Judge,
    predictions: Predictions,
    ordering: Concordance,
    horizons: Sequence[float],
    claim: Claim,
    *,
    is_head: bool = False,
) -> dict[str, pd.DataFrame]:
    """Of all rows, whose `ordering` is given, and of each landmark's alone, with their own censoring.

    With late entry, whatever needs the chance of being censored is left out.
    """
    found: dict[str, list[pd.DataFrame]] = {}
    for landmark, part in judge.parts if ordering["test"] is not None else ():
        own = ordering if part is judge else part.concordance(predictions)
        for name, table in _tables(part, predictions, own, horizons, claim, is_head=is_head).items():
            found.setdefault(name, []).append(with_landmark(table, landmark))
    return {name: pd.concat(tables, ignore_index=True) for name, tables in found.items()}


def measured(performance: pd.DataFrame | None, measure: str, horizon: float) -> Estimate:
    """A line of the table for all rows, at this horizon or at none."""
    for line in () if performance is None else of_landmark(performance).itertuples():
        if line.measure == measure and (line.horizon == horizon or np.isnan(line.horizon)):
            return line.value, line.low, line.high
    return NO_ESTIMATE


def model_claim(model: FittedModel, most: Claim, calibrations: Sequence[Calibration]) -> Claim:
    """Risks are judged only where they can be checked."""
    if most is Claim.RISKS and calibrations:
        return Claim.RISKS
    return Claim.ORDER if model.is_order else Claim.RATIOS


# The paper's three aims: the least shrinkage factor, and the most optimism in R² and error in the overall risk.
SHRINKAGE, OPTIMISM, MARGIN = 0.9, 0.05, 0.05


class SampleSize(TypedDict):
    """`r_squared` is Cox and Snell's, of held-out predictions. Where it is 0, no number of events is known to do."""

    parameters: int
    rows: int
    events: int
    r_squared: float
    events_needed: int | None
    is_enough: bool


def held_out_r_squared(log_risk: Vector, outcome: Outcome, fold: Indices) -> float:
    """From the likelihood ratio within folds, less the 1 that fitting a slope gives by chance."""
    outcome = within_folds(outcome, fold)
    if not np.ptp(log_risk) > 0 or not outcome.event.any():
        return 0.0
    fit = fit_cox(log_risk[:, None] / log_risk.std(), outcome)
    ratio = 2 * (fit.log_likelihood - Likelihood(np.zeros(len(outcome)), outcome).value) - 1
    return float(-np.expm1(-ratio / outcome.weights.sum())) if fit.beta[0] > 0 and ratio > 0 else 0.0


def rows_needed(parameters: int, r_squared: float, share: float, rate: float, span: float) -> Vector:
    """By each of the three criteria. A `share` of the rows have the event, at a `rate`, and the overall risk is that
    over a `span` of time."""
    most = -np.expm1(2 * share * (np.log(share) - 1))
    shrinkage = np.array([SHRINKAGE, r_squared / (r_squared + OPTIMISM * most)])
    against_overfitting = parameters / ((shrinkage - 1) * np.log(np.maximum(1 - r_squared / shrinkage, 1e-9)))
    margin_of_rate = np.logaddexp(0, np.log(MARGIN) + rate * span) / span
    return np.r_[against_overfitting, (Z * rate / margin_of_rate) ** 2 / share]


def sample_size(parameters: int, r_squared: float, taught: Outcome, horizon: float) -> SampleSize:
    """For the rows that `taught` the model. The need is stated in events, which holds for a weighted sample too.

    A patient and their event count once, whatever their number of rows.
    """
    events, needed = taught.events, None
    if r_squared > 0 and events:
        followed = taught.time - (0 if taught.entry is None else np.maximum(taught.entry, 0))
        share, mean_time = (float(np.average(each, weights=taught.weight)) for each in (taught.event, followed))
        span = horizon - max(taught.origin, 0)
        needed = ceil(share * rows_needed(parameters, r_squared, share, share / mean_time, span).max())
    return {
        "parameters": parameters,
        "rows": taught.people,
        "events": events,
        "r_squared": r_squared,
        "events_needed": needed,
        "is_enough": needed is not None and events >= needed,
    }
