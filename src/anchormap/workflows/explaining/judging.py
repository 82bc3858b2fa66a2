"""The model's performance on its test rows, and who those rows are."""

from typing import Any

import numpy as np
import pandas as pd

from anchormap.anchors.survival_view import SurvivalView
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.calibration import calibration_table
from anchormap.evaluation.performance import Claim, model_claim, performance_tables
from anchormap.survival.observed import Observed
from anchormap.tables.feature_rows import MOST_DESCRIBED, characteristics
from anchormap.tables.split import Role
from anchormap.workflows.explaining.cohort import Cohort
from anchormap.workflows.explaining.delivery import Delivered
from anchormap.workflows.explaining.stages import Found, Study
from anchormap.workflows.explaining.summary import design_summary
from anchormap.workflows.explaining.wording import cautions
from anchormap.workflows.explaining.wording.design import design_cautions


def split_characteristics(cohort: Cohort) -> pd.DataFrame:
    taught = cohort.rows(Role.TRAIN, Role.VALIDATION)
    groups = {"training": taught, "test": cohort.tested} if len(taught) else {"all": cohort.tested}
    columns = cohort.features.columns[:MOST_DESCRIBED]
    return characteristics({name: [each.take(rows) for each in columns] for name, rows in groups.items() if len(rows)})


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
    return Found(tables, notices, summary)
