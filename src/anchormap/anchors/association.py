"""How strongly each feature goes with a projection (Chen 2023, 3.4.3 and App. A.3).

Every test runs on all features at once and gives log10 p directly, since p itself underflows.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy
from scipy import special

from anchormap.anchors.bins import Levels
from anchormap.arrays import Indices, Matrix, Vector, chunks
from anchormap.survival.concordance import pair_counts

# Ten rows a cell, on average, for five levels by seven bins.
ROWS_FOR_CHI_SQUARED = 350


def log10_chi2_tail(statistic: Vector, freedom: Vector) -> Vector:
    """log10 of the chi-squared upper tail; 0 with no degrees of freedom."""
    tail = np.where(freedom > 0, special.chdtrc(np.maximum(freedom, 1), statistic), 1.0)
    log_tail = np.log(np.maximum(tail, 1e-300))
    if (far := tail < 1e-290).any():
        a, x = freedom[far] / 2, statistic[far] / 2
        series = np.cumprod((a[:, None] - np.arange(1, 200)) / x[:, None], axis=1).sum(axis=1)
        log_tail[far] = (a - 1) * np.log(x) - x - special.gammaln(a) + np.log1p(series)
    return log_tail / np.log(10)


def _ratio(top: Vector, bottom: Vector) -> Vector:
    """top / bottom, or 0 where there is nothing to divide by."""
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom > 0)


def chi_squared(counts: Matrix, starts: Indices) -> tuple[Vector, Vector]:
    """Cramér's V and log10 p for each feature, from counts of (all levels, bins).

    Pearson's statistic, without empty rows and columns, and with no continuity correction.
    """
    by_level, by_bin = counts.sum(axis=1), counts[: starts[1]].sum(axis=0)
    expected = np.outer(by_level, by_bin) / max(by_bin.sum(), 1)
    statistic = np.add.reduceat(_ratio((counts - expected) ** 2, expected).sum(axis=1), starts[:-1])
    levels = np.maximum(np.add.reduceat((by_level > 0).astype(int), starts[:-1]) - 1, 0)
    bins = max(int((by_bin > 0).sum()) - 1, 0)
    effect = np.sqrt(_ratio(statistic, by_bin.sum() * np.minimum(levels, bins)))
    return effect, log10_chi2_tail(statistic, levels * bins)


def kruskal_wallis(levels: Levels, projection: Vector, inflation: float = 1.0) -> tuple[Vector, Vector]:
    """The root of eta squared, and log10 p, for the projection's ranks across each feature's levels."""
    known = ~np.isnan(projection)
    rows = int(known.sum())
    ranks = np.zeros(len(projection))
    ranks[known] = scipy.stats.rankdata(projection[known]) - (rows + 1) / 2
    group = known.astype(int) - 1
    sizes, sums = levels.totals(group, 1)[:, 0], levels.totals(group, 1, ranks)[:, 0]
    between = np.add.reduceat(_ratio(sums**2, sizes), levels.starts[:-1])
    statistic = _ratio((rows - 1) * between, (ranks**2).sum())
    groups = np.add.reduceat((sizes > 0).astype(int), levels.starts[:-1])
    effect = np.sqrt(np.clip(_ratio(statistic - groups + 1, rows - groups), 0, 1))
    return effect, log10_chi2_tail(statistic / inflation, groups - 1)


def _tie_sums(values: Matrix) -> Matrix:
    """For each row of `values`, over runs of t equal values: the sums of t(t-1) and t(t-1)(t-2)."""
    ordered = np.sort(values, axis=1)
    places = np.arange(ordered.shape[1])
    is_first = np.diff(ordered, axis=1, prepend=np.nan) != 0
    before = (places - np.maximum.accumulate(np.where(is_first, places, 0), axis=1)).astype(float)
    return np.array([2 * before.sum(axis=1), 3 * (before * (before - 1)).sum(axis=1)])


def kendall(values: Matrix, projection: Vector) -> tuple[Vector, Vector]:
    """Kendall's tau-b and log10 p, by the normal approximation with ties, for each row of `values`."""
    n = float(len(projection))
    if n < 3:
        return np.zeros(len(values)), np.zeros(len(values))
    order = np.unique(projection, return_inverse=True)[1]
    against, tied, pairs = pair_counts(values, order, np.ones(len(order), bool))
    excess = (pairs - tied - 2 * against).astype(float)
    (x2, x3), (y2, y3), ordered = _tie_sums(values), _tie_sums(projection[None]), n * (n - 1)
    variance = (ordered * (2 * n + 5) - (2 * x3 + 9 * x2) - (2 * y3 + 9 * y2)) / 18
    variance += x2 * y2 / (2 * ordered) + x3 * y3 / (9 * ordered * (n - 2))
    tau = _ratio(excess, np.sqrt((ordered - x2) * (ordered - y2)) / 2)
    return tau, log10_chi2_tail(_ratio(excess**2, variance), np.ones(len(values)))


@dataclass(frozen=True)
class FeatureTests:
    """Tests of every feature against any projection of the view rows."""

    levels: Levels
    test: str

    def _kendall(self, features: Indices, projection: Vector) -> tuple[Vector, Vector]:
        """Features without gaps go as a batch; each of the others keeps the rows that it has."""
        found, known = np.zeros((2, len(features))), ~np.isnan(projection)
        rows, projection = self.levels.rows[known], projection[known]
        for part in chunks(len(features), width=len(rows)):
            values = np.array([self.levels.columns[at].values[rows] for at in features[part]])
            gaps, own = np.isnan(values), found[:, part]
            if len(whole := np.flatnonzero(~gaps.any(axis=1))):
                own[:, whole] = kendall(values[whole], projection)
            for at in np.flatnonzero(gaps.any(axis=1)):
                own[:, [at]] = kendall(values[at, ~gaps[at]][None], projection[~gaps[at]])
        return found[0], found[1]

    def run(self, projection: Vector, counts: Matrix) -> pd.DataFrame:
        """A line for each feature, strongest first; the index is the feature's number."""
        columns = self.levels.columns
        test = np.full(len(columns), "chi2", dtype=object)
        if self.test == "chi2":
            effect, log10_p = chi_squared(counts, self.levels.starts)
        else:
            ordered = np.flatnonzero([column.levels is None for column in columns])
            effect, log10_p = kruskal_wallis(self.levels, projection)
            effect[ordered], log10_p[ordered] = self._kendall(ordered, projection)
            test[:], test[ordered] = "kruskal", "kendall"
        p_value = 10.0**log10_p
        table = pd.DataFrame(
            {
                "feature": [column.name for column in columns],
                "name": [column.label for column in columns],
                "test": test,
                "effect": np.minimum(np.abs(effect), 1),
                "p_value": p_value,
                "log10_p": log10_p,
                "q_value": scipy.stats.false_discovery_control(p_value, method="by"),
            }
        )
        # A sum's last digits follow the order of the levels, which must not decide a tie.
        ordered_by = table.round({"effect": 12, "log10_p": 9})
        return table.loc[ordered_by.sort_values(["effect", "log10_p", "feature"], ascending=[False, True, True]).index]
