"""A cohort's features as one block, and the made-up rows that stand for it in a saved model.

Similar rows are put in groups, and each column is shuffled within them by itself. That keeps each feature's spread and
most of how features go together, and no row whole. Values are blurred first, so that none is one patient's own.
"""

import zlib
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


# A group is halved while both halves keep this many rows.
GROUP = 20
# So many rows share each value that is kept, or are averaged into one.
SHARED = 5
# A column with more distinct values than this is a measurement, whose exact value could tell a patient.
FEW_VALUES = 10
GROUPING_COLUMNS = 100


def similar_groups(points: Matrix) -> Indices:
    """Each row's group, by halving along the main axis again and again."""
    spread = points.std(axis=0)
    points, group = points / np.where(spread > 0, spread, 1), np.zeros(len(points), int)
    waiting = [np.arange(len(points))]
    while waiting:
        if len(rows := waiting.pop()) < 2 * GROUP:
            group[rows] = rows[0]
            continue
        centred = points[rows] - points[rows].mean(axis=0)
        along = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
        waiting += np.array_split(rows[np.argsort(along.round(9), kind="stable")], 2)
    return group


def _common(codes: Vector) -> Vector:
    """Rare values become the commonest."""
    values, places, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    return np.where(sizes[places] >= SHARED, codes, values[sizes.argmax()])


def _blurred(known: Vector, rng: np.random.Generator) -> Vector:
    """Each value moves to the mean of its neighbours in rank, and then a little. A value that many share stays."""
    _, places, sizes = np.unique(known, return_inverse=True, return_counts=True)
    if len(sizes) <= FEW_VALUES:
        return _common(known)
    run = np.argsort(np.argsort(known, kind="stable")) * (len(known) // SHARED) // len(known)
    means = (np.bincount(run, known) / np.bincount(run))[run]
    reach = np.subtract(*np.quantile(known, [0.9, 0.1])) / 100
    moved = np.clip(means + rng.uniform(-reach, reach, len(known)), means.min(), means.max())
    return np.where(sizes[places] >= max(SHARED, len(known) / 10), known, moved)


def made_up(values: Vector, name: str, group: Indices, *, are_levels: bool, rows: Indices | None = None) -> Vector:
    """One column of the stand-ins. Its shuffle follows its name, so a column is the same in whatever company.

    The `rows` that the values are of repeat if they were drawn by weights, and each then counts once.
    """
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    shuffled, order = np.empty(len(values)), np.lexsort((rng.random(len(group)), group))
    person = np.arange(len(values)) if rows is None else pd.factorize(rows)[0]
    values = values[np.unique(person, return_index=True)[1]]
    if (known := ~np.isnan(values)).sum() < SHARED:
        return np.full(len(group), np.nan)
    values[known] = _common(values[known]) if are_levels else _blurred(values[known], rng)
    shuffled[np.argsort(group, kind="stable")] = values[person][order]
    return shuffled


def made_up_frame(frame: pd.DataFrame, group: Indices, rows: Indices | None = None) -> pd.DataFrame:
    """The same for a frame, whose columns keep their types."""

    def column(name: str, cells: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(cells) and not pd.api.types.is_bool_dtype(cells):
            values = made_up(cells.to_numpy(float, na_value=np.nan), name, group, are_levels=False, rows=rows)
            return pd.Series(values.round() if pd.api.types.is_integer_dtype(cells) else values).astype(cells.dtype)
        codes, levels = pd.factorize(cells)
        codes = made_up(np.where(codes < 0, np.nan, codes), name, group, are_levels=True, rows=rows)
        places = np.nan_to_num(codes, nan=-1).astype(int)
        return pd.Series(levels.array.take(places, allow_fill=True), dtype=cells.dtype)

    return pd.DataFrame({name: column(str(name), cells) for name, cells in frame.items()})
