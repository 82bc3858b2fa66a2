"""Projections in bins, and features in levels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Matrix, Vector, chunks
from anchormap.people import one_row_each
from anchormap.tables.columns import MAX_NUMERIC_LEVELS, Column
from anchormap.tables.printing import print_numbers

MISSING = "missing"
THIN_ROWS = 10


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
        return [f"< {texts[0]}", *(f"{a} to < {b}" for a, b in pairwise(texts)), f"≥ {texts[-1]}", MISSING]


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
    return Scale(None, edges if len(edges) else distinct[1:2], True, spread)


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
