"""A rater's judgement as posterior draws: its weights and vetoes, and the tables that show them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Matrix, Vector, known_mean
from anchormap.catalogue.tables import Tables
from anchormap.organizing.scoring.measures import Measure, group_columns, group_members, own_units


@dataclass(frozen=True)
class Veto:
    """It looks at the mean, or else the worst, of the z-scores that a row reports in `columns`.

    The threshold lies anywhere from `low` to `high`. Below it a score is at most `level + keep * score`.
    `share` is that of the raters who hold it.
    """

    group: str
    columns: Indices
    is_mean: bool
    low: float = 0.0
    high: float = 0.0
    level: float = 0.0
    keep: float = 1.0
    share: float = 1.0

    def standing(self, z: Matrix) -> Vector:
        own = z[:, self.columns]
        return np.nan_to_num(known_mean(own, axis=1) if self.is_mean else np.fmin.reduce(own, axis=1), nan=np.inf)

    def chance(self, standing: Vector) -> Vector:
        return self.share * np.clip((self.high - standing) / (self.high - self.low), 0, 1)

    def loss(self, score: Array) -> Array:
        """What a vetoed row loses."""
        return np.maximum((1 - self.keep) * score - self.level, 0)


def _described(veto: Veto, measures: Sequence[Measure], z: Matrix) -> str:
    threshold, standing = (veto.low + veto.high) / 2, veto.standing(z)
    if len(veto.columns) == 1:
        measure = measures[veto.columns[0]]
        value = own_units(np.array([threshold]), [measure])[0]
        return f"'{measure.label}' is {'below' if measure.direction > 0 else 'above'} about {measure.printed(value)}"
    if veto.is_mean:
        return (
            f"{veto.group} as a whole is in about the worst {np.mean(standing[np.isfinite(standing)] < threshold):.0%}"
        )
    return f"any measure of {veto.group} is more than about {-threshold:.1f} standard deviations worse than average"


def veto_table(vetoes: Sequence[Veto], measures: Sequence[Measure], z: Matrix, typical: float) -> pd.DataFrame:
    """`typical` is an average row's score before any veto."""
    lines = []
    for veto in vetoes:
        loss, rows = float(veto.loss(np.array(typical))), int((veto.standing(z) < (veto.low + veto.high) / 2).sum())
        lines.append((veto.group, _described(veto, measures, z), veto.low, veto.high, loss, rows, veto.share))
    return pd.DataFrame(lines, columns=Tables.VETOES.columns)


DRAWS = 300


@dataclass(frozen=True)
class Judgement:
    """Posterior draws of: rating = intercept + weights . z + weakest * (the least of z's group means).

    `groups` is (measures, groups with a direction), and gives means of unit variance. `noise` is the scatter of one
    rating, and `misfit` that of the rater's view of a row about the nearest that can be expressed so.
    Times `stretch`, plus `shift`, each draw's scores have the mean and the spread of the published ones.
    The share `narrowing` of their departures from those counts as doubt about rows.
    """

    intercept: Vector
    weights: Matrix
    weakest: Vector
    groups: Matrix
    noise: float
    vetoes: tuple[Veto, ...] = ()
    misfit: float = 0.0
    stretch: Vector | float = 1.0
    shift: Vector | float = 0.0
    narrowing: float = 1.0

    def least(self, filled: Matrix) -> Vector:
        return least_of(filled @ self.groups)

    def mean_score(self, filled: Matrix) -> Vector:
        """Unbounded, and before any veto."""
        return self.intercept.mean() + filled @ self.weights.mean(axis=0) + self.least(filled) * self.weakest.mean()

    def terms(self, filled: Matrix, least: Vector | None = None) -> Matrix:
        """What the weights, `weakest` and the intercept multiply."""
        return np.column_stack([filled, self.least(filled) if least is None else least, np.ones(len(filled))])

    def draws(self, filled: Matrix, least: Vector | None = None) -> Matrix:
        """Such scores as (rows, draws)."""
        return self.terms(filled, least) @ np.vstack([self.weights.T, self.weakest, self.intercept])

    def deviations(self, filled: Matrix, least: Vector) -> Matrix:
        """How far each draw moves the scores within the field, as (rows, draws)."""
        scores = self.draws(filled, least)
        return self.narrowing * (scores * self.stretch + self.shift - scores.mean(axis=1, keepdims=True))

    def levelled(self, filled: Matrix) -> Self:
        """A draw that moves or spreads all rows alike changes no rank, so it is to change no band either."""
        scores, published = self.draws(filled), self.mean_score(filled)
        stretch = published.std() / np.maximum(scores.std(axis=0), 1e-12)
        return replace(self, stretch=stretch, shift=published.mean() - stretch * scores.mean(axis=0))

    def rescaled(self, level: float, unit: float) -> Self:
        """The judgement whose scores are level + unit * these."""
        return replace(
            self,
            intercept=level + unit * self.intercept,
            weights=unit * self.weights,
            weakest=unit * self.weakest,
            noise=unit * self.noise,
            vetoes=tuple(replace(veto, level=unit * veto.level + (1 - veto.keep) * level) for veto in self.vetoes),
            misfit=unit * self.misfit,
        )

    def slopes(self, filled: Matrix) -> Matrix:
        """How each row's score follows each measure, near where the row is."""
        slopes = np.broadcast_to(self.weights.mean(axis=0), filled.shape)
        if self.groups.shape[1] < 2:
            return slopes
        return slopes + self.weakest.mean() * self.groups.T[(filled @ self.groups).argmin(axis=1)]


def least_of(means: Matrix) -> Vector:
    """Each row's weakest group; 0 where there aren't two groups to compare."""
    return means.min(axis=1) if means.shape[1] > 1 else np.zeros(len(means))


WEAKEST = "(whichever is weakest)"


def _with_interval(draws: Matrix, name: str, least: Vector | float = 0.0) -> dict[str, Vector]:
    mean, (low, high) = draws.mean(axis=0), np.quantile(draws, [0.05, 0.95], axis=0)
    return {name: mean, f"{name}_low": np.clip(low, least, mean), f"{name}_high": np.maximum(high, mean)}


def _shares(parts: Matrix, published: Vector, name: str) -> dict[str, Vector]:
    """The published score's own shares, within those of the draws."""
    low, high = np.quantile(parts / np.maximum(np.abs(parts).sum(axis=1, keepdims=True), 1e-300), [0.05, 0.95], axis=0)
    share = published / max(published.sum(), 1e-300)
    return {name: share, f"{name}_low": np.clip(low, 0, share), f"{name}_high": np.maximum(high, share)}


def group_weights(judgement: Judgement, measures: Sequence[Measure], filled: Matrix) -> pd.DataFrame:
    """A group's weight is its share of the score's rise when every z-score improves by the same step. Its influence
    is its share of the spread that the groups add to the scores of the `filled` rows. Intervals hold 90%."""
    names, members = group_members(measures)
    weights = np.vstack([judgement.weights.mean(axis=0), judgement.weights])
    rises, covariance = weights * np.sign(weights[0]) @ members, np.atleast_2d(np.cov(filled.T))
    parts = (weights * own for own in members.T)
    spreads = np.column_stack([np.sqrt(np.abs((part @ covariance * part).sum(axis=1))) for part in parts])
    if judgement.weakest.any():
        weakest, names = np.r_[judgement.weakest.mean(), judgement.weakest], [*names, WEAKEST]
        rises = np.column_stack([rises, weakest * judgement.groups.sum(axis=0).mean()])
        spreads = np.column_stack([spreads, weakest * judgement.least(filled).std()])
    columns = _shares(rises[1:], rises[0], "weight") | _shares(spreads[1:], spreads[0], "influence")
    return pd.DataFrame({"group": names} | columns).sort_values(
        "weight", key=lambda own: -own.round(12), kind="stable", ignore_index=True
    )


def weight_tables(judgement: Judgement, measures: Sequence[Measure], filled: Matrix) -> dict[str, pd.DataFrame]:
    """A measure's weight is the score's rise for one standard deviation."""
    each = {
        "measure": [m.name for m in measures],
        "name": [m.label for m in measures],
        "group": [m.group for m in measures],
        "direction": [("lower", "undeclared", "higher")[m.direction + 1] for m in measures],
        **_with_interval(judgement.weights, "weight", np.array([0 if m.direction else -np.inf for m in measures])),
        "mean": [m.coding.mean for m in measures],
        "standard_deviation": [m.coding.scale for m in measures],
        "weight_in_weakest": judgement.weakest.mean() * judgement.groups.sum(axis=1),
    }
    return {
        Tables.GROUP_WEIGHTS: group_weights(judgement, measures, filled),
        Tables.MEASURE_WEIGHTS: pd.DataFrame(each),
    }


def stated_table(measures: Sequence[Measure], stated: Vector, judgement: Judgement) -> pd.DataFrame:
    """Each group's stated share beside the one that the score gives it."""
    columns = group_columns(measures)
    rises = np.column_stack([judgement.weights[:, own].sum(axis=1) for own in columns.values()])
    found = _shares(rises, rises.mean(axis=0), "learned")
    learned, low, high = found.values()
    # A stated 0 lies outside every interval, so a departure must also be large enough to matter.
    departs = ((stated < low) | (stated > high)) & (np.abs(learned - stated) > 0.05)
    return pd.DataFrame({"group": list(columns), "stated": stated, **found, "departs": departs})
