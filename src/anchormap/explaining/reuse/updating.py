"""A saved model, recalibrated for the cohort that it was validated in."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Vector
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.calibration import of_landmark
from anchormap.evaluation.judge import Judge, mean_brier
from anchormap.evaluation.performance import Claim, performance_tables
from anchormap.explaining import cautions
from anchormap.explaining.explained import Explained, FittedAnchors
from anchormap.explaining.reuse.recognition import known_cohorts, remembered
from anchormap.explaining.reuse.validation import Trial, Validation
from anchormap.explaining.reuse.wording import (
    UpdatedSummary,
    UpdateSummary,
    update_cautions,
    update_findings,
    update_methods,
)
from anchormap.explaining.settings import ValidateSettings
from anchormap.explaining.summary import ExplainSummary, design_summary
from anchormap.messages import InputError, Notice, count
from anchormap.models.predictions import Curves, Predictions, log_risk_of, mean_curve, pool_predictions
from anchormap.models.resampling import draw_folds
from anchormap.models.updated import STRATUM_EVENTS, learn_update, of_cause, period_hazards, without_strata
from anchormap.survival.curves import event_free
from anchormap.survival.curves import horizon as last_time
from anchormap.survival.design import read_strata
from anchormap.survival.estimates import NO_ESTIMATE, Estimate, Statistic
from anchormap.survival.horizons import AtHorizon
from anchormap.tables.encoding import Coding, learn_coding

# With ten, each fold's update has nearly all the events of the one that is delivered.
FOLDS = 10
# A needless update always loses a little, by estimating anew. This is a hundredth of a usual Brier score.
SLIGHT_LOSS = 0.002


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


def overall_gain(judge: Judge, before: Curves, after: Curves) -> tuple[str, Estimate]:
    """A proper score, and the paired gain in it over the follow-up. Late entry allows no Brier score."""
    if (own := judge.own).entry is None:
        return "brier", (mean_brier(judge, before) - mean_brier(judge, after)).estimate(own)
    gains, shares = _log_scores(judge, after) - _log_scores(judge, before), own.weights / own.weights.sum()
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


# With fewer, the new baseline's risks are out by half or more, and no fold could show it.
LEAST_EVENTS = 20
CURVE_TIMES = 101


def _require_updatable(result: Explained, trial: Trial, settings: ValidateSettings) -> None:
    result.fitted.require_model(settings)
    if (model := result.fitted.model(settings)).is_order:
        raise InputError("Your model's score only orders the rows. To update it, give a log hazard ratio or curves.")
    if log_risk_of(trial.answered.predictions, np.arange(1)) is None:
        raise InputError(f"There are no predictions to update. {model.way_to_predictions}".strip())
    outcome = trial.judge.outcome
    if (events := outcome.without(outcome.time <= outcome.origin).events) < LEAST_EVENTS:
        raise InputError(
            f"An update needs {LEAST_EVENTS} events among rows that the model hasn't learned from, and "
            f"{trial.table.name} has {count(events, 'such event')}. Validate without --update."
        )


def _strata(trial: Trial) -> tuple[Coding | None, Indices | None]:
    """The new cohort's, even if there is only one: its baseline is not another centre's."""
    if trial.strata is None:
        return None, None
    column = read_strata(trial.table, trial.strata)
    coding = learn_coding(column, np.arange(len(trial.table)))
    return coding, coding.codes(column)


def _changes(trial: Trial, strata: Coding | None, before: Curves | None, after: Curves | None) -> pd.DataFrame:
    """Each stratum's mean predicted risk."""
    outcome, rows, lines, times = trial.judge.outcome, trial.judge.rows, [], np.array(sorted(trial.horizons))
    for at, name in enumerate((strata and strata.levels) or ("",)):
        own = rows if outcome.stratum is None else rows[outcome.stratum[rows] == at]
        risks = [
            times * np.nan if each is None else 1 - mean_curve(each, own, times, outcome) for each in (before, after)
        ]
        people, events = outcome.take(own).people, outcome.take(own).events
        lines += [(name, people, events, events >= STRATUM_EVENTS, *line) for line in zip(times, *risks, strict=True)]
    return pd.DataFrame(lines, columns=Tables.UPDATE_RISKS.columns)


def _as_model(
    result: Explained, trial: Trial, fitted: FittedAnchors, settings: ValidateSettings, notices: list[Notice]
) -> Explained:
    """What later commands ask: the first result's anchors, with the new cohort's times and design."""
    outcome, known = trial.judge.outcome, trial.judge.own
    origin, end = max(outcome.origin, 0.0), last_time(known)
    times = np.linspace(origin, end, CURVE_TIMES)
    curve = pd.DataFrame({"time": times, "risk": 1 - event_free(known).at(times)})
    whole = curve.assign(risk=1 - event_free(trial.whole.take(trial.whole.known)).at(times))
    cohort = remembered(result, trial.table, outcome, trial.answered.projections, whole)
    design = design_summary(outcome, is_ours=True)
    summary = {
        **result.summary,
        "settings": result.summary["settings"] | trial.columns.summary(),
        "design": design | {"origin": origin or design["origin"]},
        "horizons": list(trial.horizons),
        "follow_up": float(known.time.max()),
        "curves_end": end,
        "concordance": result.summary["concordance"] | {"test": result.stated_concordance(settings)},
    }
    tables: dict[str, pd.DataFrame] = {name: result.tables[name] for name in (Tables.ANCHORS, Tables.INPUTS)}
    tables[Tables.COHORT_CURVE] = curve
    earlier = [each for each in result.bearing(settings) if each.code not in (Code.MISCALIBRATED, Code.IDLE_UPDATE)]
    fitted = replace(
        fitted,
        cohorts=(*known_cohorts(result, settings), cohort),
        features=None,
        background=None,
        times=None,
        input=fitted.input.without_rows(),
    )
    return type(result)((), (*earlier, *notices), cast(ExplainSummary, summary), tables, fitted)


def update(
    result: Explained, trial: Trial, validation: Validation, settings: ValidateSettings
) -> tuple[Validation, Explained]:
    """The validation with the update's part, and the updated model."""
    _require_updatable(result, trial, settings)
    judge, tables, (strata, stratum) = trial.judge, dict(validation.tables), _strata(trial)
    found = without_strata(result.fitted.model(settings), trial.answered.patients)
    learned = learn_update(trial.table.name, found, judge.outcome, judge.rows)
    held_out = held_out_update(judge, found, stratum)
    claim = Claim.RISKS if judge.calibrations(held_out.curves, trial.horizons[:1]) else Claim.ORDER
    after = performance_tables(judge, held_out, judge.concordance(held_out), trial.horizons, claim)
    before, final = trial.risks, learned.of(found, len(trial.table), stratum)
    score, gain = overall_gain(judge, before, held_out.curves) if before and held_out.curves else (None, None)
    if gain is not None and gain[2] < 0 and gain[0] < -SLIGHT_LOSS:
        raise InputError(
            f"The update predicts worse than the model as it is, on rows of {trial.table.name} that it didn't see: its "
            f"gain is {gain[0]:.4f} (95% interval {gain[1]:.4f} to {gain[2]:.4f}). Validate without --update."
        )
    performances = {"before": of_landmark(tables[Tables.PERFORMANCE]), "after": of_landmark(after[Tables.PERFORMANCE])}
    tables[Tables.UPDATE] = side_by_side(judge, before, held_out.curves, performances)
    tables[Tables.UPDATE_RISKS] = _changes(trial, strata, before, final.curves)
    if Tables.CALIBRATION_CURVE in after:
        tables[Tables.UPDATE_CURVE] = of_landmark(after[Tables.CALIBRATION_CURVE])
    own: UpdateSummary = {
        "slope": learned.own.slope,
        "estimate": learned.own.estimate and list(learned.own.estimate),
        "other_slope": None if learned.other is None else learned.other.slope,
        "folds": FOLDS,
        "score": score,
        "gain": gain and list(gain),
    }
    summary = cast(UpdatedSummary, {**validation.summary, "update": own})
    summary["methods"] += f" {update_methods(summary)}"
    notices = update_cautions(summary, had_competing=result.summary["design"]["competing"])
    notices += cautions.calibration_notices(after[Tables.PERFORMANCE], summary, "After the update, on unseen rows")
    fitted = result.fitted.with_update(learned, settings, strata, None if stratum is None else stratum[judge.rows])
    tables[Tables.ROWS] = fitted.lines(judge.ids, replace(trial.answered, predictions=final), trial.horizons)
    earlier = [each for each in validation.warnings if each.code != Code.MISCALIBRATED]
    findings = update_findings(summary, tables, validation.findings)
    return Validation(findings, (*earlier, *notices), summary, tables), _as_model(
        result, trial, fitted, settings, notices
    )
