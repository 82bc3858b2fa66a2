"""A saved model, recalibrated for the cohort that it was validated in."""

from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from anchormap.arrays import Indices
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.performance import Claim, performance_tables
from anchormap.evaluation.updating import FOLDS, held_out_update, overall_gain, side_by_side
from anchormap.messages import InputError, Notice, count
from anchormap.models.mean_curves import mean_curve
from anchormap.models.predictions import Curves, Predictions, log_risk_of
from anchormap.models.updated import STRATUM_EVENTS, learn_update, without_strata
from anchormap.survival.curves import event_free, horizon
from anchormap.survival.design import read_strata
from anchormap.tables.encoding import Coding, learn_coding
from anchormap.workflows.explaining.explained import Explained
from anchormap.workflows.explaining.fitted import FittedAnchors
from anchormap.workflows.explaining.recognition import known_cohorts, remembered
from anchormap.workflows.explaining.settings import ValidateSettings
from anchormap.workflows.explaining.summary import ExplainSummary, design_summary
from anchormap.workflows.explaining.validation import Trial, Validation
from anchormap.workflows.explaining.wording import cautions
from anchormap.workflows.explaining.wording.update import (
    UpdatedSummary,
    UpdateSummary,
    update_cautions,
    update_findings,
    update_methods,
)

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
    origin, end = max(outcome.origin, 0.0), horizon(known)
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
        readings=None,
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
    score, gain = (None, None) if before is None else overall_gain(judge, Predictions(curves=before), held_out)
    if gain is not None and gain[2] < 0:
        raise InputError(
            f"The update predicts worse than the model as it is, on rows of {trial.table.name} that it didn't see: its "
            f"gain is {gain[0]:.4f} (95% interval {gain[1]:.4f} to {gain[2]:.4f}). Validate without --update."
        )
    performances = {"before": tables[Tables.PERFORMANCE], "after": after[Tables.PERFORMANCE]}
    tables[Tables.UPDATE] = side_by_side(judge, before, held_out.curves, performances)
    tables[Tables.UPDATE_RISKS] = _changes(trial, strata, before, final.curves)
    if Tables.CALIBRATION_CURVE in after:
        tables[Tables.UPDATE_CURVE] = after[Tables.CALIBRATION_CURVE]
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
