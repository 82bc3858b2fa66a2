"""How well predictions order the rows."""

from dataclasses import replace
from statistics import fmean
from typing import TypedDict

import numpy as np

from anchormap.arrays import Indices, Matrix, Vector
from anchormap.models.predictions import Curves
from anchormap.survival.antolini import antolini
from anchormap.survival.estimates import NO_ESTIMATE, Estimate, Statistic
from anchormap.survival.outcome import Outcome
from anchormap.survival.pairs import concordance_statistic, uno_weights
from anchormap.tables.columns import Column


class Concordance(TypedDict, total=False):
    """`kind` is "harrell", "antolini" or "auc"; it and `test` are None without predictions. Intervals are 95%."""

    kind: str | None
    rows: int
    test: float | None
    test_interval: list[float]
    linear: float
    linear_interval: list[float]
    gain: float
    gain_interval: list[float]


def mean_concordance(risk: Vector, outcome: Outcome, fold: Indices) -> Statistic:
    """Harrell's C. With folds it is the folds' mean: two nets' risks don't compare."""
    values, influence = [], np.zeros(len(fold))
    for own in (fold == number for number in np.unique(fold)):
        found = concordance_statistic(risk[own], outcome.take(own))
        values.append(found.value)
        influence[own] = found.influence
    return Statistic(fmean(values), influence / len(values))


def within_folds(outcome: Outcome, fold: Indices) -> Outcome:
    """With strata that keep apart the rows of different folds' models."""
    if not fold.any():
        return outcome
    return replace(outcome, stratum=fold if outcome.stratum is None else outcome.stratum * (fold.max() + 1) + fold)


def uno_concordance(risk: Vector, outcome: Outcome, fold: Indices, moment: float) -> Estimate:
    """Of the events by the `moment`, as if nobody had been lost. Its interval takes the censoring as known."""
    if not (outcome.event & (outcome.time <= moment)).any():
        return NO_ESTIMATE
    found = concordance_statistic(risk, within_folds(outcome, fold), uno_weights(outcome, moment))
    return found.estimate(outcome, 0, 1)


def by_curves(curves: Curves, outcome: Outcome, rows: Indices) -> float:
    """Until the curves part, rows are ordered as they are then, and not as ties."""
    first = next((at for at in curves.times if np.ptp(curves.survival(rows, np.array([at]))) > 0), 0.0)

    def survival_at(own: Indices, at: float) -> Vector:
        return curves.survival(rows[own], np.array([max(at, first)]))[:, 0]

    return antolini(survival_at, curves.times, outcome.take(rows))


def by_classes(probabilities: Matrix, classes: Column, rows: Indices) -> float:
    """The mean over classes of the area under the ROC curve, for that class against the rest."""
    from sklearn.metrics import roc_auc_score

    if len(present := np.unique(classes.values[rows]).astype(int)) < 2:
        return 0.5
    return float(roc_auc_score(classes.values[rows, None] == present, probabilities[np.ix_(rows, present)]))
