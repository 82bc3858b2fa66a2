"""How good predictions are on some rows, alone and against another model's or chance."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import TypedDict

import numpy as np
import pandas as pd
from scipy import special

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector
from anchormap.evaluation.calibration import LEAST_GROUPS, Calibration, make_calibration
from anchormap.messages import FEW_ROWS
from anchormap.models.model import NET
from anchormap.models.predictions import Curves, Predictions, class_probabilities, is_coarse, log_risk_of
from anchormap.survival.concordance import antolini, concordance_statistic, uno_weights
from anchormap.survival.curves import event_free
from anchormap.survival.estimates import NO_ESTIMATE, Estimate, Statistic, jackknife, named
from anchormap.survival.horizons import AtHorizon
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


def fold_concordance(risk: Vector, outcome: Outcome, fold: Indices) -> Statistic:
    """Harrell's C, of the pairs that share a fold: two nets' risks don't compare.

    Every pair counts alike, as within a column's levels. The mean of uneven folds would be a second overall figure.
    """
    return concordance_statistic(risk, within_folds(outcome, fold))


def within_folds(outcome: Outcome, fold: Indices) -> Outcome:
    """With strata that keep apart the rows of different folds' models."""
    if not fold.any():
        return outcome
    return replace(outcome, stratum=fold if outcome.stratum is None else outcome.stratum * (fold.max() + 1) + fold)


def crossed(*levels: Array) -> Indices:
    """Each row's combination of the levels, numbered from 0 in their order."""
    return pd.DataFrame(dict(enumerate(levels))).groupby(list(range(len(levels)))).ngroup().to_numpy()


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


@dataclass(frozen=True)
class Judge:
    """The `among` rows of a target, of which those with an outcome count. Concordance is taken within each `fold`.
    With a history, each row has a `landmark`."""

    target: Target
    among: Indices
    ids: Array
    fold: Indices
    seed: int
    landmark: Vector | None = None

    @cached_property
    def rows(self) -> Indices:
        return self.among[self.target.known[self.among]]

    @cached_property
    def outcome(self) -> Outcome:
        assert isinstance(self.target, Outcome)
        return self.target

    @cached_property
    def own(self) -> Outcome:
        return self.outcome.take(self.rows)

    @cached_property
    def parts(self) -> list[tuple[float | None, "Judge"]]:
        """The judge of each landmark that has events. That of several together comes first, under NaN."""
        if self.landmark is None:
            return [(None, self)]
        if len(times := np.unique(self.landmark).tolist()) == 1:
            return [(times[0], self)]
        each = [(at, replace(self, among=self.among[self.landmark[self.among] == at], landmark=None)) for at in times]
        return [(np.nan, self), *((at, judge) for at, judge in each if judge.own.event.any())]

    def harrell(self, predictions: Predictions) -> Statistic:
        return fold_concordance(np.asarray(log_risk_of(predictions, self.rows)), self.own, self.fold[self.rows])

    def _by_jackknife(self, measures: Sequence[Callable[[Indices], float]], groups: int) -> list[Estimate]:
        """Each measure's mean over the folds, and the first's lead over the second."""
        rows = self.rows
        owns = [self.fold[rows] == number for number in np.unique(self.fold[rows])]

        def statistics(kept: Mask) -> Vector:
            means = np.array([np.mean([each(rows[own & kept]) for own in owns]) for each in measures])
            return np.r_[means, -np.diff(means)]

        people = pd.factorize(self.ids[rows], sort=len(rows) <= 20_000)[0]
        figures = jackknife(statistics, np.random.default_rng(self.seed).permutation(people.max() + 1)[people] % groups)
        figures[1:] = np.clip(figures[1:], [0, 0, -1][: figures.shape[1]], 1)
        return figures.T.tolist()

    def _orderings(self, found: Predictions, linear: Predictions | None) -> tuple[str | None, list[Estimate]]:
        if isinstance(target := self.target, Column):
            if found.probabilities is None:
                return None, []
            by_class = partial(by_classes, class_probabilities(target, found.probabilities), target)
            return "auc", self._by_jackknife([by_class], 50 if len(self.rows) <= 20_000 else 10)
        if found.log_risk is None and (curves := found.curves) and target.is_plain and not is_coarse(curves):
            rivals = [lambda rows: replace(self, among=rows).harrell(linear).value] if linear else []
            return "antolini", self._by_jackknife([partial(by_curves, curves, target), *rivals], 10)
        if log_risk_of(found, self.rows[:1]) is None:
            return None, []
        figures = [(ours := self.harrell(found)).estimate(self.own, 0, 1)]
        if linear is not None:
            figures += [(theirs := self.harrell(linear)).estimate(self.own, 0, 1), (ours - theirs).estimate(self.own)]
        return "harrell", figures

    def concordance(self, predictions: Predictions, linear: Predictions | None = None) -> Concordance:
        """Beside a `linear` model's, if there is one. Antolini's concordance has no form for a design or for curves
        at a few times, so those are ordered by their risk at one time."""
        kind, figures = self._orderings(predictions, linear)
        if kind is None:
            return {"test": None, "kind": None}
        (test, *interval), *rivals = figures
        people = len(pd.unique(self.ids[self.rows]))
        summary: Concordance = {"kind": kind, "rows": people, "test": test, "test_interval": interval}
        if rivals:
            (summary["linear"], *summary["linear_interval"]), (summary["gain"], *summary["gain_interval"]) = rivals
        return summary

    def calibrations(self, curves: Curves | None, horizons: Iterable[float]) -> list[Calibration]:
        """A landmark among several has none past its own follow-up, nor if its groups would be of very few."""
        return [
            replace(found, landmark=landmark)
            for (landmark, judge), at in product(self.parts, horizons)
            if judge is self or (at <= judge.own.time.max() and len(judge.rows) >= LEAST_GROUPS * FEW_ROWS)
            if (found := make_calibration(curves, self.outcome, judge.rows, at))
        ]

    def compared(self, models: Mapping[str, Predictions], horizon: float) -> pd.DataFrame:
        """Each model's concordance and Brier score, and the paired leads of the net and over the line."""
        found = {name: self.harrell(own) for name, own in models.items() if log_risk_of(own, self.rows[:1]) is not None}
        at, lines = AtHorizon(self.own, horizon) if self.own.entry is None else None, []
        for name, ours in found.items():
            brier, curves = np.nan, models[name].curves
            if at is not None and curves is not None:
                brier = at.brier(1 - curves.survival(self.rows, np.array([horizon]))[:, 0]).value
            gain = (found[NET] - ours).estimate(self.own) if NET in found else NO_ESTIMATE
            figures = named("concordance", ours.estimate(self.own, 0, 1)) | {"brier": brier} | named("net_gain", gain)
            lines.append({"model": name} | figures | named("over_linear", (ours - found["linear"]).estimate(self.own)))
        return pd.DataFrame(lines)


# The times at which curves are scored, as shares of the events. The last tenth rests on few rows.
SCORED_AT = (0.1, 0.3, 0.5, 0.7, 0.9)


def beats_chance(concordance: float, low: float, *, is_resampled: bool) -> bool:
    """Each fold's model learned from the other folds' outcomes. Where there is nothing to learn, that doubles the
    variance of what they show together, and an interval doesn't know it."""
    return bool(concordance - (concordance - low) * (np.sqrt(2) if is_resampled else 1) > 0.5)


def scored_times(outcome: Outcome) -> Vector:
    return np.quantile(outcome.time[outcome.event], SCORED_AT, method="lower")


def mean_brier(judge: Judge, curves: Curves) -> Statistic:
    """The Brier score over the follow-up."""
    times = scored_times(judge.own)
    risks = 1 - curves.survival(judge.rows, times)
    return Statistic.mean([AtHorizon(judge.own, time).brier(own) for time, own in zip(times, risks.T, strict=True)])


def gain_line(measure: str, first: Statistic, second: Statistic, outcome: Outcome, **more: float) -> dict[str, object]:
    """A measure without and with something, and their paired difference."""
    gain = second - first
    p_value = 2 * special.ndtr(-abs(gain.value) / error) if (error := gain.error(outcome)) > 0 else 1.0
    figures = {"without": first.value, "with": second.value, **named("gain", gain.estimate(outcome))}
    return {"measure": measure, **more, **figures, "p_value": p_value}


def added_measures(
    judge: Judge, without: Predictions, found: Predictions, horizons: Sequence[float]
) -> Iterator[dict[str, object]]:
    """What a model gains over a smaller one. Net benefit is at the risk of the whole cohort, where a model can
    help most."""
    own = judge.own
    line = partial(gain_line, outcome=own)
    yield line("concordance", judge.harrell(without), judge.harrell(found))
    if own.entry is not None or without.curves is None or found.curves is None:
        return
    for horizon in sorted(horizons):
        at, risk = AtHorizon(own, horizon), 1 - float(event_free(own).at(horizon))
        risks = [1 - each.survival(judge.rows, np.array([horizon]))[:, 0] for each in (without.curves, found.curves)]
        null = at.brier(risk)
        yield line("scaled_brier", *((null - at.brier(each)) / null for each in risks), horizon=horizon)
        benefit = np.where(at.cases, 1, -risk / max(1 - risk, 1e-9))
        yield line(
            "net_benefit", *(at.mean(benefit * (each >= risk)) for each in risks), horizon=horizon, threshold=risk
        )
