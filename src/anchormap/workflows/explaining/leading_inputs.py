"""The features that a model's prediction rests on most."""

import numpy as np
import pandas as pd

from anchormap.arrays import sample
from anchormap.attribution.shares import prediction_shares
from anchormap.models.model import Model
from anchormap.models.patients import Patients
from anchormap.models.predictions import Predictions, log_risk_of
from anchormap.workflows.explaining.stages import Study

MOST_LEADING, MOST_ROWS = 5, 5_000
# A net responds a little to every input, and that is not worth naming.
LEAST_SHARE = 0.02


def leading_inputs(study: Study, model: Model, predictions: Predictions) -> list[str]:
    """The names of the features with the largest shares of the prediction, the largest first. A measure of a
    history counts once, and goes by its strongest summary."""
    cohort = study.cohort
    rows = sample(cohort.order, MOST_ROWS, seed=study.seed)
    if predictions.probabilities is not None:
        answers = np.log(np.maximum(np.column_stack(list(predictions.probabilities.values()))[rows], 1e-6))
    elif (log_risk := log_risk_of(predictions, rows)) is not None:
        answers = log_risk[:, None]
    else:
        return []
    columns = [column.take(rows) for column in cohort.features.columns]
    if (parts := model.contributions(Patients(len(rows)).with_columns(columns))) is None:
        shares = prediction_shares(columns, answers)
    else:
        spreads = dict(zip((coding.name for coding in model.codings), parts.var(axis=0), strict=True))
        shares = np.array([spreads.get(column.name, 0.0) for column in columns]) / (sum(spreads.values()) or 1)
    owned = pd.Series(shares).groupby([column.measure or column.name for column in columns], sort=False)
    return [
        columns[owned.idxmax()[name]].label
        for name, share in owned.sum().nlargest(MOST_LEADING).items()
        if share >= LEAST_SHARE
    ]
