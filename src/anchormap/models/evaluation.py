"""How good predictions are against an outcome, whichever model made them and whichever rows they are for."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean
from typing import TypedDict

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector
from anchormap.models.given_times import is_coarse
from anchormap.models.predictions import Curves, Predictions, class_probabilities, log_risk_of
from anchormap.survival.accuracy import jackknife
from anchormap.survival.antolini import antolini
from anchormap.survival.concordance import harrell
from anchormap.survival.estimates import Estimate, Statistic
from anchormap.survival.outcome import Outcome, Target
from anchormap.survival.pairs import concordance_statistic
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


def _by_curves(curves: Curves, outcome: Outcome, rows: Indices) -> float:
    """Until the curves part, rows are ordered as they are then, and not as ties."""
    first = next((at for at in curves.times if np.ptp(curves.survival(rows, np.array([at]))) > 0), 0.0)

    def survival_at(own: Indices, at: float) -> Vector:
        return curves.survival(rows[own], np.array([max(at, first)]))[:, 0]

    return antolini(survival_at, curves.times, outcome.take(rows))


def _by_classes(probabilities: Matrix, classes: Column, rows: Indices) -> float:
    """The mean over classes of the area under the ROC curve, for that class against the rest."""
    from sklearn.metrics import roc_auc_score

    if len(present := np.unique(classes.values[rows]).astype(int)) < 2:
        return 0.5
    return float(roc_auc_score(classes.values[rows, None] == present, probabilities[np.ix_(rows, present)]))


def _by_jackknife(
    measures: Sequence[Callable[[Indices], float]], rows: Indices, ids: Array, fold: Indices, groups: int, seed: int
) -> list[Estimate]:
    """Each measure's mean over the folds, and the first's lead over the second."""
    owns = [fold[rows] == number for number in np.unique(fold[rows])]

    def statistics(kept: Mask) -> Vector:
        means = np.array([np.mean([each(rows[own & kept]) for own in owns]) for each in measures])
        return np.r_[means, -np.diff(means)]

    people = pd.factorize(ids[rows], sort=len(rows) <= 20_000)[0]
    figures = jackknife(statistics, np.random.default_rng(seed).permutation(people.max() + 1)[people] % groups)
    figures[1:] = np.clip(figures[1:], [0, 0, -1][: figures.shape[1]], 1)
    return figures.T.tolist()


def concordance(
    predictions: Predictions,
    target: Target,
    rows: Indices,
    *,
    ids: Array,
    fold: Indices,
    linear: Vector | None,
    seed: int,
) -> Concordance:
    """How well the rows are ordered, beside a `linear` model's log risk if there is one.

    Antolini's concordance has no form for a design or for curves at a few times, so those are ordered by their risk
    at one time.
    """
    rows = rows[target.known[rows]]
    if isinstance(target, Column):
        if predictions.probabilities is None:
            return {"test": None, "kind": None}
        by_classes = partial(_by_classes, class_probabilities(target, predictions.probabilities), target)
        kind, figures = "auc", _by_jackknife([by_classes], rows, ids, fold, 50 if len(rows) <= 20_000 else 10, seed)
    elif predictions.log_risk is None and (curves := predictions.curves) and target.is_plain and not is_coarse(curves):
        measures = [partial(_by_curves, curves, target)]
        measures += [] if linear is None else [partial(_by_risk, linear, target)]
        kind, figures = "antolini", _by_jackknife(measures, rows, ids, fold, 10, seed)
    elif (risk := log_risk_of(predictions, rows)) is None:
        return {"test": None, "kind": None}
    else:
        outcome = target.take(rows)
        ours = mean_concordance(risk, outcome, fold[rows])
        kind, figures = "harrell", [ours.estimate(outcome, 0, 1)]
        if linear is not None:
            theirs = mean_concordance(linear[rows], outcome, fold[rows])
            figures += [theirs.estimate(outcome, 0, 1), (ours - theirs).estimate(outcome)]
    (test, *interval), *rivals = figures
    summary: Concordance = {"kind": kind, "rows": len(rows), "test": test, "test_interval": interval}
    if rivals:
        (summary["linear"], *summary["linear_interval"]), (summary["gain"], *summary["gain_interval"]) = rivals
    return summary


def _by_risk(risk: Vector, outcome: Outcome, rows: Indices) -> float:
    return float(harrell(risk[None, rows], outcome.take(rows))[0])
