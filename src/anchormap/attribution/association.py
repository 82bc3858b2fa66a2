"""How strongly each feature goes with a projection (Chen 2023, 3.4.3 and App. A.3), or with a model's answers.

The tests give scipy's numbers. They are written out because scipy takes one feature at a time, which is many times
slower on a wide table, and gives p, which underflows where these give log10 p.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
import scipy
from scipy import linalg, special

from anchormap.arrays import Indices, Matrix, Vector, chunks, correlations, known_mean
from anchormap.catalogue.tables import Tables
from anchormap.people import one_row_each
from anchormap.survival.concordance import pair_counts
from anchormap.tables.columns import MAX_NUMERIC_LEVELS, Column
from anchormap.tables.printing import print_numbers

MISSING = "missing"
PROFILED_FEATURES = 100


def projection_bins(projection: Vector, bins: int) -> tuple[Indices, Vector]:
    """Each row's bin, or -1 without a projection, and the edges.

    Bins are equally wide, from the least value to the greatest; closed on the left, the last on both sides.
    """
    known = ~np.isnan(projection)
    low, high = (projection[known].min(), projection[known].max()) if known.any() else (-1, 1)
    edges = np.linspace(low, high, bins + 1)
    return np.where(known, np.searchsorted(edges[1:-1], projection, side="right"), -1), edges


@dataclass(frozen=True)
class Scale:
    """One feature's levels: its categories, its few values, or the inner edges of its quintiles.

    One more level, the last, holds the gaps.
    """

    categories: tuple[str, ...] | None
    values: Vector
    is_binned: bool
    spread: float = np.inf
    is_whole: bool = False

    @property
    def size(self) -> int:
        return len(self.values) + self.is_binned + 1

    def codes(self, values: Vector) -> Indices:
        codes = np.searchsorted(self.values, values, side="right" if self.is_binned else "left")
        return np.where(np.isnan(values), self.size - 1, codes)

    def labels(self) -> list[str]:
        if self.categories is not None:
            names = [self.categories[int(at)] for at in self.values]
            return [*names, "(empty)" if MISSING in names else MISSING]
        texts = print_numbers(self.values, spread=self.spread)
        if not self.is_binned:
            return [*texts, MISSING]
        inner = [f"{a} to < {b}" for a, b in pairwise(texts)]
        if self.is_whole:
            inner = [f"{a:.0f}" + f" to {b - 1:.0f}" * bool(b - a > 1) for a, b in pairwise(self.values)]
        return [f"< {texts[0]}", *inner, f"≥ {texts[-1]}", MISSING]


def feature_scale(column: Column, rows: Indices) -> Scale:
    """A level for each category or each of a few values; otherwise the rows' quintiles, closed on the left."""
    values = column.values[rows]
    known = np.sort(values[~np.isnan(values)])
    distinct = known[np.diff(known, prepend=np.nan) != 0]
    spread = float(known.std()) if len(distinct) > 1 else np.inf
    if column.levels is not None or len(distinct) <= MAX_NUMERIC_LEVELS:
        return Scale(column.levels, distinct, False, spread)
    # The first value at or above each quintile parts the rows as that does, with no rounding error.
    edges = np.unique(known[(np.arange(1, 5) * (len(known) - 1) + 4) // 5])
    edges = edges[edges > known[0]]
    # Where four fifths of the rows share the least value, the quintiles would hide all the others.
    edges = edges if len(edges) else distinct[1:2]
    is_whole = np.abs(edges).max() < 1e9 and not (column.values[column.known] % 1).any()
    return Scale(None, edges, True, spread, bool(is_whole))


@dataclass(frozen=True)
class Levels:
    """Features of the view rows. `codes` is (features, rows), and numbers all features' levels in one run.
    `person` is of every row of the cohort, if anybody has several."""

    columns: Sequence[Column]
    rows: Indices
    scales: Sequence[Scale]
    starts: Indices
    codes: Matrix
    person: Indices | None = None

    def one_each(self, rows: Indices) -> Indices:
        return one_row_each(rows, self.person)

    @cached_property
    def everybody(self) -> Indices:
        """A row of each person in the cohort."""
        return self.one_each(np.arange(len(self.columns[0].values)))

    def totals(self, by: Indices, size: int, weights: Vector | None = None) -> Matrix:
        """For each level, its rows (or their weights) in each of `size` groups; -1 is in none."""
        totals = np.zeros((int(self.starts[-1]), size + 1))
        for part in chunks(len(self.scales), width=len(self.rows)):
            cells = self.codes[part] * (size + 1) + (by + 1)
            tiled = None if weights is None else np.tile(weights, len(cells))
            totals += np.bincount(cells.ravel(), tiled, totals.size).reshape(totals.shape)
        return totals[:, 1:]

    def of(self, feature: int) -> slice:
        return slice(self.starts[feature], self.starts[feature + 1])


def feature_levels(columns: Sequence[Column], rows: Indices, person: Indices | None = None) -> Levels:
    scales = [feature_scale(column, rows) for column in columns]
    starts = np.cumsum([0, *(scale.size for scale in scales)])
    codes = np.empty((len(columns), len(rows)), np.int32)
    for at, (column, scale) in enumerate(zip(columns, scales, strict=True)):
        codes[at] = starts[at] + scale.codes(column.values[rows])
    return Levels(columns, rows, scales, starts, codes, person)


def feature_shares(levels: Levels, counts: Matrix, features: Iterable[int]) -> pd.DataFrame:
    """The share of each bin's rows at each level of the features. An empty bin's shares are NaN."""
    sizes = counts[levels.of(0)].sum(axis=0)
    lines = []
    for feature in features:
        for label, rows in zip(levels.scales[feature].labels(), counts[levels.of(feature)], strict=True):
            if rows.any():
                name = levels.columns[feature].name
                shares = rows / np.where(sizes > 0, sizes, np.nan)
                lines += [(name, label, at + 1, int(rows[at]), shares[at]) for at in range(len(sizes))]
    return pd.DataFrame(lines, columns=["feature", "level", "bin", "rows", "share"])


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


def feature_tests(
    columns: Sequence[Column], rows: Indices, wanted: str, person: Indices | None = None
) -> FeatureTests | None:
    """The tests for these rows, or None if there are no features."""
    if wanted == "auto":
        wanted = "chi2" if len(rows) >= ROWS_FOR_CHI_SQUARED else "rank"
    return FeatureTests(feature_levels(columns, rows, person), wanted) if columns else None


def projection_tables(
    tests: FeatureTests | None, projection: Vector, bins: int, person: Indices | None = None
) -> dict[str, pd.DataFrame]:
    """A projection's bins, its ranked features and their shares by bin. `person` is of the projected rows."""
    place, edges = projection_bins(projection, bins)
    sizes = [len(one_row_each(np.flatnonzero(place == at), person)) for at in range(bins)]
    lines = pd.DataFrame({"bin": np.arange(bins) + 1, "low": edges[:-1], "high": edges[1:], "rows": sizes})
    if tests is None:
        return {Tables.BINS: lines}
    ranked = tests.run(projection, counts := tests.levels.totals(place, bins))
    shares = feature_shares(tests.levels, counts, ranked.index[:PROFILED_FEATURES])
    return {Tables.BINS: lines, Tables.FEATURES: ranked, Tables.FEATURE_SHARES: shares}


MOST_FEATURES, KNOTS = 100, (0, 0.25, 0.5, 0.75, 1)
# With fewer, curves of features that repeat each other would fit the noise, and cancel.
ROWS_PER_FEATURE = 20


def _basis(column: Column) -> Matrix:
    """Levels, or straight segments between the quartiles, and gaps; centred, and of unit variance together."""
    values, known = column.values, column.values[column.known]
    if column.levels is not None or not len(known):
        x = values[:, None] == np.unique(known)
    else:
        knots = np.unique(np.quantile(known, KNOTS))
        x = np.clip(np.where(column.known, values, np.median(known))[:, None], knots[:-1], knots[1:])
    x = np.column_stack([x, ~column.known]).astype(float)
    return linalg.orth(x - x.mean(axis=0), 1e-9)


def prediction_shares(columns: Sequence[Column], answers: Matrix) -> Vector:
    """The answers are fitted as a sum of one curve for each feature. A share is its curve's part of their variances.

    Of very many features, only those that go most with the answers by themselves are fitted.
    """
    answers, shares = answers - answers.mean(axis=0), np.zeros(len(columns))
    chosen = np.arange(len(columns))
    if len(columns) > (most := min(MOST_FEATURES, max(len(answers) // ROWS_PER_FEATURE, 10))):
        values = np.nan_to_num(np.array([each.values - known_mean(each.values) for each in columns])).T
        chosen = np.argsort(-np.abs(correlations(values, answers)).max(axis=1))[:most]
    if not (bases := [_basis(columns[at]) for at in chosen.tolist()]):
        return shares
    x = np.hstack(bases)
    # The slight ridge shares a part evenly between features that repeat each other.
    beta = np.linalg.solve(x.T @ x + 1e-3 * np.eye(x.shape[1]), x.T @ answers)
    owner = np.repeat(chosen, [basis.shape[1] for basis in bases])
    np.add.at(shares, owner, (beta**2).sum(axis=1))
    return shares / (shares.sum() or 1)
