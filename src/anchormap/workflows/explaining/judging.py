"""The model's performance on its test rows, and who those rows are."""

from typing import Any

import numpy as np
import pandas as pd

from anchormap.anchors.survival_view import SurvivalView
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.calibration import calibration_table
from anchormap.evaluation.performance import Claim, model_claim, performance_tables
from anchormap.evaluation.sample_size import SampleSize, held_out_r_squared, sample_size
from anchormap.models.predictions import Predictions, log_risk_of
from anchormap.survival.observed import Observed
from anchormap.tables.feature_rows import MOST_DESCRIBED, characteristics
from anchormap.tables.split import Role
from anchormap.workflows.explaining.cohort import Cohort
from anchormap.workflows.explaining.delivery import Delivered
from anchormap.workflows.explaining.stages import Found, Study
from anchormap.workflows.explaining.summary import design_summary
from anchormap.workflows.explaining.wording import cautions
from anchormap.workflows.explaining.wording.design import design_cautions
from anchormap.workflows.explaining.wording.sample_size import sample_size_notices


def split_characteristics(cohort: Cohort) -> pd.DataFrame:
    """With a history, of the patients at the first landmark."""
    taught = cohort.rows(Role.TRAIN, Role.VALIDATION)
    groups = {"training": taught, "test": cohort.tested} if len(taught) else {"all": cohort.tested}
    if (marked := cohort.landmarked) is not None:
        first = marked.history.landmarks[0]
        groups = {f"{name} at {first:g}": rows[marked.places.landmark[rows] == first] for name, rows in groups.items()}
    columns = cohort.features.columns[:MOST_DESCRIBED]
    return characteristics({name: [each.take(rows) for each in columns] for name, rows in groups.items() if len(rows)})


def _sample_size(study: Study, predictions: Predictions, horizon: float) -> SampleSize | None:
    """Each number is a candidate parameter, and each level of a category but its first. Images have none."""
    cohort, judge, outcome = study.cohort, study.judge, study.judge.outcome
    log_risk, columns = log_risk_of(predictions, judge.rows), cohort.features.columns
    if log_risk is None or not columns or cohort.images is not None:
        return None
    parameters = sum(
        1 if each.levels is None else max(len(np.unique(each.values[each.known])) - 1, 0) for each in columns
    )
    taught = outcome.take_known(cohort.rows(Role.TRAIN, Role.VALIDATION))
    r_squared = held_out_r_squared(log_risk, judge.own, judge.fold[judge.rows])
    return sample_size(parameters, r_squared, taught if taught.event.any() else outcome.take(outcome.known), horizon)


def judge_model(study: Study, view: SurvivalView, delivered: Delivered, most: Claim) -> Found:
    """The times, the design and the model's performance."""
    cohort, model, predictions = study.cohort, delivered.model, delivered.predictions
    design = design_summary(view.outcome, is_ours=model.is_incidence)
    summary: dict[str, Any] = {
        "time_label": cohort.time_label,
        "time_unit": cohort.time_unit,
        "horizons": list(view.horizons),
    }
    summary |= {"curves_end": float(view.times[-1]), "follow_up": float(np.nanmax(view.outcome.time)), "design": design}
    everyone = Observed(view.outcome.take(view.outcome.known)).curve
    tables: dict[str, pd.DataFrame] = {
        Tables.COHORT_CURVE: pd.DataFrame({"time": view.times, "risk": 1 - everyone.at(view.times)})
    }
    calibrations = study.judge.calibrations(None if design["cause_specific"] else predictions.curves, view.horizons[:1])
    claim = model_claim(model, most, calibrations)
    tables |= performance_tables(
        study.judge, predictions, delivered.ordering, view.horizons, claim
    ) | calibration_table(calibrations)
    notices = design_cautions(design, has_curves=predictions.curves is not None, is_ours=model.is_incidence)
    if claim is Claim.RISKS and (brier := calibrations[0].brier(view.times[-1])):
        summary["brier"] = brier
    if calibrations:
        notices += cautions.calibration_notices(tables.get(Tables.PERFORMANCE), summary, "On unseen rows")
    # A model that takes its answers from outside learned from other rows than these.
    if not model.takes and (size := _sample_size(study, predictions, view.horizons[0])):
        summary["sample_size"] = size
        notices += sample_size_notices(size)
    return Found(tables, notices, summary)
