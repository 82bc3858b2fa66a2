"""The features that a model's prediction rests on most, and those that only go with it."""

import numpy as np
import pandas as pd
from scipy import stats

from anchormap.arrays import Indices, Matrix, sample
from anchormap.attribution.shares import prediction_shares, share_alone
from anchormap.models.model import Model
from anchormap.models.patients import Patients
from anchormap.models.predictions import Predictions, log_risk_of
from anchormap.nets.model import Imitated
from anchormap.tables.columns import Column
from anchormap.workflows.explaining.stages import Study

MOST_LEADING, MOST_ROWS = 5, 5_000
# A net responds a little to every input, and that is not worth naming.
LEAST_SHARE = 0.02
# The chance that any column is said to go with a risk that none goes with.
LEVEL = 0.01


def _answers(predictions: Predictions, rows: Indices) -> Matrix | None:
    if predictions.probabilities is not None:
        return np.log(np.maximum(np.column_stack(list(predictions.probabilities.values()))[rows], 1e-6))
    return None if (log_risk := log_risk_of(predictions, rows)) is None else log_risk[:, None]


def _inputs(study: Study, model: Model) -> list[Column]:
    """The features that a model is known to take. Of answers that came ready, none is."""
    columns, table = study.cohort.features.columns, study.cohort.table
    if not model.takes:
        return list(columns)
    if (net := study.fitted.lead.outputs.net_inputs) is not None and "embedding" in model.takes:
        names = set(map(table.match, net.features))
    else:
        brought = model.brought if isinstance(model, Imitated) else None
        if brought is None or brought.predictor is None or brought.rows is None:
            return []
        taught = {coding.name for coding in model.codings}
        names = {
            own
            for name in brought.rows
            if (own := table.match(name)) in taught and brought.predictor.uses(brought.rows, name)
        }
    return [column for column in columns if column.name in names]


def going_with(study: Study, model: Model, predictions: Predictions) -> list[str]:
    """Of the features that a model isn't known to take, those that go with its prediction beyond chance, the closest
    first. Each person counts once, and ranks keep a few extreme risks from passing for a link."""
    cohort, taken = study.cohort, {column.name for column in _inputs(study, model)}
    rows = sample(cohort.order[~pd.Index(cohort.ids[cohort.order]).duplicated()], MOST_ROWS, seed=study.seed)
    others = [column for column in cohort.features.columns if column.name not in taken]
    if not others or (answers := _answers(predictions, rows)) is None:
        return []
    ranks = stats.rankdata(answers, axis=0)
    found = [(*share_alone(column.take(rows), ranks), column.label) for column in others]
    clear = [
        label for share, p, label in sorted(found, reverse=True) if p * len(others) <= LEVEL and share >= LEAST_SHARE
    ]
    return clear[:MOST_LEADING]


def leading_inputs(study: Study, model: Model, predictions: Predictions) -> list[str]:
    """The names of its own inputs with the largest shares of the prediction, the largest first. A measure of a
    history counts once, and goes by its strongest summary."""
    rows = sample(study.cohort.order, MOST_ROWS, seed=study.seed)
    columns = [column.take(rows) for column in _inputs(study, model)]
    if not columns or (answers := _answers(predictions, rows)) is None:
        return []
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
