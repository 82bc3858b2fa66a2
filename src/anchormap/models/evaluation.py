"""How good predictions are against an outcome, whichever model made them and whichever rows they are for."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import partial
from statistics import fmean
from typing import TypedDict

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, known_mean
from anchormap.models.predictions import Curves, Predictions, class_probabilities
from anchormap.survival.accuracy import brier_errors, censoring_curve, jackknife
from anchormap.survival.antolini import antolini
from anchormap.survival.concordance import harrell
from anchormap.survival.cox import hazard_ratio
from anchormap.survival.curves import Steps, kaplan_meier
from anchormap.survival.observed import Estimate, Observed
from anchormap.survival.outcome import Outcome, Target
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


class Brier(TypedDict):
    time: float
    score: float
    without_features: float
    integrated: float
    integrated_without_features: float


def _by_risk(risk: Vector, outcome: Outcome, rows: Indices) -> float:
    return float(harrell(risk[None, rows], outcome.take(rows))[0])


def _by_curves(curves: Curves, outcome: Outcome, rows: Indices) -> float:
    return antolini(lambda own, at: curves.survival(rows[own], np.array([at]))[:, 0], curves.times, outcome.take(rows))


def _by_classes(probabilities: Matrix, classes: Column, rows: Indices) -> float:
    """The mean over classes of the area under the ROC curve, for that class against the rest."""
    if len(present := np.unique(classes.values[rows]).astype(int)) < 2:
        return 0.5
    return float(roc_auc_score(classes.values[rows, None] == present, probabilities[np.ix_(rows, present)]))


def _measure(predictions: Predictions, target: Target) -> tuple[str, Callable[[Indices], float]] | None:
    if isinstance(target, Column):
        chances = predictions.probabilities
        return None if chances is None else ("auc", partial(_by_classes, class_probabilities(target, chances), target))
    if predictions.log_risk is not None:
        return "harrell", partial(_by_risk, predictions.log_risk, target)
    return None if predictions.curves is None else ("antolini", partial(_by_curves, predictions.curves, target))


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

    With folds it is the folds' mean: two nets' risks don't compare.
    """
    if (found := _measure(predictions, target)) is None:
        return {"test": None, "kind": None}
    (kind, measure), rows = found, rows[target.known[rows]]
    owns = [fold[rows] == number for number in np.unique(fold[rows])]
    measures: list[Callable[[Indices], float]] = (
        [measure] if linear is None or isinstance(target, Column) else [measure, partial(_by_risk, linear, target)]
    )

    def statistics(kept: Mask) -> Vector:
        means = np.array([np.mean([each(rows[own & kept]) for own in owns]) for each in measures])
        return np.r_[means, -np.diff(means)]

    groups = 50 if kind != "antolini" and len(rows) <= 20_000 else 10
    people = pd.factorize(ids[rows], sort=len(rows) <= 20_000)[0]
    figures = jackknife(statistics, np.random.default_rng(seed).permutation(people.max() + 1)[people] % groups)
    figures[1:] = np.clip(figures[1:], [0, 0, -1][: figures.shape[1]], 1)
    (test, *interval), *rivals = figures.T.tolist()
    summary: Concordance = {"kind": kind, "rows": len(rows), "test": test, "test_interval": interval}
    if rivals:
        summary |= {
            "linear": rivals[0][0],
            "linear_interval": rivals[0][1:],
            "gain": rivals[1][0],
            "gain_interval": rivals[1][1:],
        }
    return summary


@dataclass(frozen=True)
class Calibration:
    """Predicted curves against what happened by one `moment`."""

    curves: Curves
    outcome: Outcome
    moment: float
    censoring: Steps

    def _predicted(self, rows: Indices, moment: float) -> Vector:
        return self.curves.survival(rows, np.array([moment]))[:, 0]

    def tally(self, rows: Indices) -> dict[str, float]:
        """The rows' predicted and observed survival, and their Brier score."""
        rows = rows[self.outcome.known[rows]]
        outcome, predicted = self.outcome.take(rows), self._predicted(rows, self.moment)
        observed, low, high = Observed(outcome).survival(self.moment)
        return {
            "events_by_time": int((outcome.event & (outcome.time <= self.moment)).sum()),
            "time": self.moment,
            "predicted": float(known_mean(predicted)),
            "observed": observed,
            "observed_low": low,
            "observed_high": high,
            "brier": float(known_mean(brier_errors(predicted, self.moment, outcome, self.censoring))),
        }

    def fit(self, rows: Indices) -> tuple[Estimate, Estimate]:
        """The observed risk over the expected, and the slope of the log hazard on the predicted. Both should be 1."""
        rows = rows[self.outcome.known[rows]]
        outcome, predicted = self.outcome.take(rows), self._predicted(rows, self.moment)
        ratio, low, high = np.array(Observed(outcome).risk(self.moment)) / max(1 - predicted.mean(), 1e-12)
        slope = hazard_ratio(np.log(-np.log(np.clip(predicted, 1e-300, 1 - 1e-15))), outcome, per=1)
        return (ratio, low, high), tuple(np.log(np.maximum(astuple(slope)[:3], 1e-300)))

    def table(self, rows: Indices) -> pd.DataFrame:
        """The tally of up to ten equal groups, by predicted survival."""
        ordered = rows[np.argsort(self._predicted(rows, self.moment), kind="stable")]
        groups = enumerate(np.array_split(ordered, int(np.clip(len(rows) // 50, 3, 10))), 1)
        return pd.DataFrame(
            [
                {"group": at, "rows": len(own), "events": int(self.outcome.event[own].sum())} | self.tally(own)
                for at, own in groups
            ]
        )

    def brier(self, rows: Indices, end: float) -> Brier:
        """The Brier score at `moment`, and its mean over 20 even times up to `end`; each beside that of giving
        every row the same Kaplan-Meier curve."""
        rows = rows[self.outcome.known[rows]]
        outcome = self.outcome.take(rows)
        same, moments = kaplan_meier(outcome), [self.moment, *(np.arange(20) + 0.5) * end / 20]

        def score(guess: Vector, at: float) -> float:
            return float(brier_errors(guess, at, outcome, self.censoring).mean())

        ours = [score(self._predicted(rows, at), at) for at in moments]
        theirs = [score(same.at(at), at) for at in moments]
        return {
            "time": self.moment,
            "score": ours[0],
            "without_features": theirs[0],
            "integrated": fmean(ours[1:]),
            "integrated_without_features": fmean(theirs[1:]),
        }


def make_calibration(curves: Curves | None, outcome: Outcome, rows: Indices, end: float) -> Calibration | None:
    """At the median time of the rows' events, or at `end` if that is sooner.

    Cause-specific predictions imagine the other causes away, so no observed curve can check them.
    """
    if curves is None or outcome.competing.any():
        return None
    own = outcome.take_known(rows)
    moment = min(end, float(np.quantile(own.time[own.event], 0.5, method="lower")))
    return Calibration(curves, outcome, moment, censoring_curve(own))
