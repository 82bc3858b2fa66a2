"""The model's performance on its test rows, and who those rows are."""

import numpy as np
import pandas as pd

from anchormap.anchors.survival_view import SurvivalView
from anchormap.catalogue.tables import Tables
from anchormap.messages import Notice
from anchormap.models.brought import Brought
from anchormap.models.calibration import make_calibration
from anchormap.models.performance import performance_tables
from anchormap.models.predictions import Predictions
from anchormap.survival.observed import Observed
from anchormap.tables.feature_rows import MOST_DESCRIBED, characteristics
from anchormap.tables.split import Role
from anchormap.workflows.explaining.cohort import Cohort
from anchormap.workflows.explaining.summary import ExplainSummary, design_summary
from anchormap.workflows.explaining.wording import cautions
from anchormap.workflows.explaining.wording.design import design_cautions


def split_characteristics(cohort: Cohort) -> pd.DataFrame:
    groups = {"training": cohort.rows(Role.TRAIN, Role.VALIDATION), "test": cohort.tested}
    columns = cohort.features.columns[:MOST_DESCRIBED]
    return characteristics({name: [each.take(rows) for each in columns] for name, rows in groups.items() if len(rows)})


def judge_model(
    cohort: Cohort,
    view: SurvivalView,
    predictions: Predictions,
    brought: Brought | None,
    summary: ExplainSummary,
    tables: dict[str, pd.DataFrame],
) -> list[Notice]:
    """Add the times, the design and the model's performance to the summary and the tables."""
    calibration = view.calibration and make_calibration(
        predictions.curves, view.outcome, cohort.tested, view.horizons[0]
    )
    summary["time_label"], summary["time_unit"] = cohort.time_label, cohort.time_unit
    summary["horizons"], summary["curves_end"] = list(view.horizons), float(view.times[-1])
    summary["follow_up"] = float(np.nanmax(view.outcome.time))
    summary["design"] = design = design_summary(view.outcome, is_ours=brought is None)
    everyone = Observed(view.outcome.take(view.outcome.known)).curve
    tables[Tables.COHORT_CURVE] = pd.DataFrame({"time": view.times, "risk": 1 - everyone.at(view.times)})
    # A baseline from these very rows would make their level of risk come true by construction.
    is_circular = brought is not None and brought.is_baseline_ours and not len(cohort.parts[0].training)
    is_absolute = calibration is not None and not is_circular
    tables |= performance_tables(
        predictions,
        view.outcome,
        cohort.tested,
        view.horizons,
        summary["concordance"],
        is_absolute=is_absolute,
        is_order=brought is not None and brought.is_order,
    )
    notices = design_cautions(design, has_curves=predictions.curves is not None, is_ours=brought is None)
    if calibration is not None:
        tables[Tables.CALIBRATION] = calibration.table()
        if is_absolute and (brier := calibration.brier(view.times[-1])):
            summary["brier"] = brier
        notices += cautions.calibration_notices(tables.get(Tables.PERFORMANCE), summary, "On test rows")
    return notices
