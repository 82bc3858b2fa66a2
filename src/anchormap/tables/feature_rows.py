"""A cohort's features as one block, which can be saved; and a paper's Table 1 of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Matrix, Vector
from anchormap.catalogue.tables import Tables
from anchormap.tables.columns import Column, by_level

MOST_DESCRIBED = 200


@dataclass(frozen=True)
class FeatureRows:
    """`values` is (rows, columns), each as in a `Column`. `missing` has the codes for a gap of those with any."""

    names: tuple[str, ...]
    levels: tuple[tuple[str, ...] | None, ...]
    values: Matrix
    missing: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, columns: Sequence[Column], rows: int) -> "FeatureRows":
        values = np.array([column.values for column in columns]).reshape(-1, rows).T
        missing = {column.name: column.missing for column in columns if column.missing}
        return cls(tuple(each.name for each in columns), tuple(each.levels for each in columns), values, missing)

    @property
    def codes(self) -> list[str]:
        """The codes for a gap, as `--missing` would give them."""
        return [f"{name}={code}" for name, own in self.missing.items() for code in own]

    def columns(self, rows: Indices | slice = slice(None)) -> list[Column]:
        own = zip(self.names, self.values[rows].T, self.levels, strict=True)
        return [Column(name, name, values, levels, missing=self.missing.get(name, ())) for name, values, levels in own]


def as_frame(columns: Sequence[Column], rows: Indices | slice = slice(None)) -> pd.DataFrame:
    """Numbers as floats, and levels as categoricals."""

    def shown(column: Column) -> pd.Categorical | Vector:
        if column.levels is None:
            return column.values[rows]
        codes = by_level(column.values[rows], np.arange(len(column.levels)), -1)
        return pd.Categorical.from_codes(codes, list(column.levels))

    return pd.DataFrame({column.name: shown(column) for column in columns})


def _described(column: Column, group: str, as_levels: bool) -> list[dict[str, object]]:
    known, size = column.present, len(column.values)
    line = {"feature": column.name, "group": group, "level": "", "rows": size, "gaps": size - len(known)}
    if not len(known):
        return [line]
    if not as_levels:
        figures = known.mean(), known.std(ddof=len(known) > 1), *np.quantile(known, [0.25, 0.5, 0.75])
        return [line | dict(zip(("mean", "sd", "quartile_1", "median", "quartile_3"), figures, strict=True))]
    values, sizes = np.unique(known, return_counts=True)
    levels = [column.levels[int(value)] if column.levels else f"{value:g}" for value in values]
    counts = zip(levels, sizes, strict=True)
    return [line | {"level": level, "count": n, "share": n / len(known)} for level, n in counts]


def described_alike(first: pd.DataFrame, group: str, columns: Sequence[Column]) -> pd.DataFrame:
    """A table of `characteristics` with one more group of rows."""
    by_name, lines = {column.name: column for column in columns}, []
    for name, own in first.groupby("feature", sort=False):
        column = by_name[name]
        as_levels = own["share"].notna().any() and (column.levels is not None or column.is_flag)
        lines += own.to_dict("records")
        lines += _described(column, group, as_levels)
    return pd.DataFrame(lines, columns=Tables.CHARACTERISTICS.columns).astype({"count": "Int64"})


def characteristics(groups: Mapping[str, Sequence[Column]]) -> pd.DataFrame:
    """Each feature in each group of rows. The groups have the same columns, and shares are of the known values."""
    lines = []
    for columns in list(zip(*groups.values(), strict=True))[:MOST_DESCRIBED]:
        as_levels = columns[0].levels is not None or all(column.is_flag for column in columns)
        for group, column in zip(groups, columns, strict=True):
            lines += _described(column, group, as_levels)
    return pd.DataFrame(lines, columns=Tables.CHARACTERISTICS.columns).astype({"count": "Int64"})
