"""What a reviewer asks of a prediction model (TRIPOD+AI), for any rows."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Vector
from anchormap.catalogue.tables import Tables
from anchormap.models.calibration import calibration_slope, observed_over_expected
from anchormap.models.evaluation import Concordance
from anchormap.models.predictions import Predictions, log_risk_of
from anchormap.survival.at_horizon import AtHorizon, net_benefit, risk_among
from anchormap.survival.cox import fit_cox
from anchormap.survival.curves import event_free
from anchormap.survival.estimates import NO_ESTIMATE, Estimate
from anchormap.survival.outcome import Outcome

THRESHOLDS = np.arange(1, 50) / 50
Measured = tuple[str, float, Estimate]


def _at_horizon(
    predictions: Predictions, outcome: Outcome, own: Outcome, rows: Indices, moment: float, is_absolute: bool
) -> Iterator[Measured]:
    curves = predictions.curves
    free = None if curves is None else curves.survival(rows, np.array([moment]))[:, 0]
    if outcome.entry is None:
        at, order = AtHorizon(own, moment), log_risk_of(predictions, rows) if free is None else -free
        yield "auc", moment, at.auc(np.asarray(order)).estimate(own, 0, 1)
        if free is not None and is_absolute:
            brier, null = at.brier(1 - free), at.brier(1 - float(event_free(own).at(moment)))
            yield "brier", moment, brier.estimate(own, 0)
            yield "scaled_brier", moment, ((null - brier) / null).estimate(own, most=1)
    if curves is not None and free is not None and is_absolute:
        yield "observed_expected", moment, observed_over_expected(curves, outcome, rows, moment)
        yield "calibration_slope", moment, calibration_slope(free, own, moment)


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


def performance_tables(
    predictions: Predictions,
    outcome: Outcome,
    rows: Indices,
    horizons: Sequence[float],
    ordering: Concordance,
    *,
    is_absolute: bool,
    is_order: bool = False,
) -> dict[str, pd.DataFrame]:
    """Unless curves `is_absolute`, they only order the rows. With late entry, whatever needs the chance of
    being censored is left out. A log risk that `is_order` alone has no slope."""
    if ordering["test"] is None:
        return {}
    rows = rows[outcome.known[rows]]
    own, (low, high) = outcome.take(rows), ordering["test_interval"]
    horizons = [moment for moment in sorted(horizons) if moment <= own.time.max()]
    lines: list[Measured] = [("concordance", np.nan, (ordering["test"], low, high))]
    lines += [line for at in horizons for line in _at_horizon(predictions, outcome, own, rows, at, is_absolute)]
    if not is_absolute and not is_order and predictions.log_risk is not None:
        fit = fit_cox(predictions.log_risk[rows, None], own)
        lines.append(("calibration_slope", np.nan, fit.contrast(np.ones(1)) if fit.is_finite else NO_ESTIMATE))
    table = pd.DataFrame([(name, at, *found) for name, at, found in lines], columns=Tables.PERFORMANCE.columns)
    tables: dict[str, pd.DataFrame] = {Tables.PERFORMANCE: table}
    if (curves := predictions.curves) is not None and is_absolute and outcome.entry is None and horizons:
        risks = 1 - curves.survival(rows, np.array(horizons))
        parts = [decision_curve(risk, own, moment) for risk, moment in zip(risks.T, horizons, strict=True)]
        tables[Tables.DECISION_CURVE] = pd.concat(parts, ignore_index=True)
    return tables


def measured(performance: pd.DataFrame | None, measure: str, horizon: float) -> Estimate:
    """A line of the table, at this horizon or at none."""
    for line in () if performance is None else performance.itertuples():
        if line.measure == measure and (line.horizon == horizon or np.isnan(line.horizon)):
            return line.value, line.low, line.high
    return NO_ESTIMATE
