"""How good predictions are on some rows, whichever model made them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Mask, Vector
from anchormap.evaluation.calibration import Calibration, make_calibration
from anchormap.evaluation.concordance import Concordance, by_classes, by_curves, mean_concordance
from anchormap.models.given_times import is_coarse
from anchormap.models.predictions import Curves, Predictions, class_probabilities, log_risk_of
from anchormap.survival.at_horizon import AtHorizon
from anchormap.survival.estimates import NO_ESTIMATE, Estimate, Statistic, jackknife, named
from anchormap.survival.outcome import Outcome, Target
from anchormap.tables.columns import Column


@dataclass(frozen=True)
class Judge:
    """The `among` rows of a target, of which those with an outcome count. Concordance is taken within each `fold`."""

    target: Target
    among: Indices
    ids: Array
    fold: Indices
    seed: int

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

    def harrell(self, predictions: Predictions) -> Statistic:
        return mean_concordance(np.asarray(log_risk_of(predictions, self.rows)), self.own, self.fold[self.rows])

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
        return [found for at in horizons if (found := make_calibration(curves, self.outcome, self.rows, at))]

    def compared(self, models: Mapping[str, Predictions], horizon: float) -> pd.DataFrame:
        """Each model's concordance and Brier score, and the paired leads of the net and over the line."""
        found = {name: self.harrell(own) for name, own in models.items() if log_risk_of(own, self.rows[:1]) is not None}
        at, lines = AtHorizon(self.own, horizon) if self.own.entry is None else None, []
        for name, ours in found.items():
            brier, curves = np.nan, models[name].curves
            if at is not None and curves is not None:
                brier = at.brier(1 - curves.survival(self.rows, np.array([horizon]))[:, 0]).value
            gain = (found["net"] - ours).estimate(self.own) if "net" in found else NO_ESTIMATE
            figures = named("concordance", ours.estimate(self.own, 0, 1)) | {"brier": brier} | named("net_gain", gain)
            lines.append({"model": name} | figures | named("over_linear", (ours - found["linear"]).estimate(self.own)))
        return pd.DataFrame(lines)
