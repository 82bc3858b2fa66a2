"""The tables of weights. A group's weight is what it counts for. Its influence is how far it sets rows apart."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from anchormap.arrays import Matrix, Vector
from anchormap.catalogue.tables import Tables
from anchormap.ratings.judgement import Judgement
from anchormap.ratings.preparation import Measure, group_columns, group_members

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
