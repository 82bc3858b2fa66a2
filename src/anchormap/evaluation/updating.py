"""An update, judged on rows that it didn't see."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Vector
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.comparison import lead
from anchormap.evaluation.judge import Judge
from anchormap.models.hazard_ratios import of_cause, period_hazards
from anchormap.models.predictions import Curves, Predictions, log_risk_of, pool_predictions
from anchormap.models.updated import learn_update
from anchormap.survival.at_horizon import AtHorizon
from anchormap.survival.curves import event_free
from anchormap.survival.estimates import NO_ESTIMATE, Estimate, Statistic
from anchormap.tables.split import draw_folds

# With ten, each fold's update has nearly all the events of the one that is delivered.
FOLDS = 10


def held_out_update(judge: Judge, found: Predictions, stratum: Indices | None) -> Predictions:
    """Each row's curve from an update that didn't see it. The order of the rows is still the model's."""
    outcome, rows, size = judge.outcome, judge.rows, len(judge.outcome)
    fold = draw_folds(FOLDS, person=pd.factorize(judge.ids)[0], stratum=outcome.event, seed=judge.seed)
    updates = (learn_update("", found, outcome, rows[fold[rows] != at]) for at in range(fold.max() + 1))
    pooled = pool_predictions([each.of(found, size, stratum) for each in updates], fold)
    return Predictions(log_risk=log_risk_of(found, np.arange(size)), curves=pooled.curves)


def _log_scores(judge: Judge, curves: Curves | None) -> Vector:
    """Each row's log likelihood of the event's hazard, taken as constant while each fifth of the events happens."""
    own, curves = judge.own, of_cause(curves)
    assert curves is not None
    assert own.entry is not None
    start = max(own.origin, 0)
    knots = np.unique(np.r_[start, np.quantile(own.time[own.event & (own.time > start)], [0.2, 0.4, 0.6, 0.8, 1])])
    rates = period_hazards(curves, judge.rows, knots) / np.diff(knots)
    exposure = np.maximum(np.minimum(own.time[:, None], knots[1:]) - np.maximum(own.entry[:, None], knots[:-1]), 0)
    events = own.event[:, None] & (knots.searchsorted(own.time)[:, None] == np.arange(1, len(knots)))
    return (events * np.log(rates) - exposure * rates).sum(axis=1)


def overall_gain(judge: Judge, before: Predictions, after: Predictions) -> tuple[str, Estimate]:
    """A proper score, and the paired gain in it over the follow-up. Late entry allows no Brier score."""
    if (own := judge.own).entry is None:
        return "brier", lead(judge, after, before)
    gains, shares = (
        _log_scores(judge, after.curves) - _log_scores(judge, before.curves),
        own.weights / own.weights.sum(),
    )
    return "log_score", Statistic(float(shares @ gains), shares * (gains - shares @ gains)).estimate(own)


def _paired_gains(judge: Judge, before: Curves, after: Curves, horizon: float) -> Iterator[tuple[str, Estimate]]:
    own, at = judge.own, AtHorizon(judge.own, horizon)
    first, second = (at.brier(1 - each.survival(judge.rows, np.array([horizon]))[:, 0]) for each in (before, after))
    yield "brier", (first - second).estimate(own)
    yield "scaled_brier", ((first - second) / at.brier(1 - float(event_free(own).at(horizon)))).estimate(own)


def side_by_side(
    judge: Judge, before: Curves | None, after: Curves | None, performances: Mapping[str, pd.DataFrame]
) -> pd.DataFrame:
    """The measures of risks from the `before` and `after` tables of performance, with the paired gains."""
    lines, earlier = [], performances["before"].set_index(["measure", "horizon"]).T.to_dict("list")
    for measure, horizon, *figures in performances["after"].itertuples(index=False):
        if measure not in ("brier", "scaled_brier", "observed_expected", "calibration_slope", "ici", "e90"):
            continue
        is_paired = measure.endswith("brier")
        gains = dict(_paired_gains(judge, before, after, horizon)) if is_paired and before and after else {}
        lines.append(
            [
                measure,
                horizon,
                *earlier.get((measure, horizon), NO_ESTIMATE),
                *figures,
                *gains.get(measure, NO_ESTIMATE),
            ]
        )
    return pd.DataFrame(lines, columns=Tables.UPDATE.columns).astype(dict.fromkeys(Tables.UPDATE.columns[1:], float))
