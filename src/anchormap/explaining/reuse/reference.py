"""What a saved model knows of its first cohort, in figures that are no one patient's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from anchormap.arrays import PRIVATE_FIELD, Array, Indices, Mask, Matrix, Vector, thinned, unit_rows
from anchormap.catalogue.tables import Tables
from anchormap.files.reader import read_table
from anchormap.files.table import Table
from anchormap.tables.columns import typed_column
from anchormap.tables.encoding import Coding, encode, learn_coding
from anchormap.tables.features import ReadAs
from anchormap.tables.rereading import reread_column
from anchormap.tables.stand_ins import (
    GROUPING_COLUMNS,
    MOST_DESCRIBED,
    FeatureRows,
    as_frame,
    characteristics,
    made_up,
    similar_groups,
)

PERCENTILES = np.linspace(0, 100, 201)
# Enough stand-ins to choose a few hundred from, and fewer of a very wide table.
MOST_STAND_INS, LEAST_STAND_INS, STAND_IN_CELLS = 5_000, 200, 1_000_000


@dataclass(frozen=True)
class Profiles:
    """The mean z-scores of each anchor's top rows, as `tops` (anchors, inputs), and how those are made."""

    codings: tuple[Coding, ...]
    mean: Vector
    spread: Vector
    tops: Matrix

    def likeness(self, table: Table, tops: Sequence[Mask]) -> Vector:
        """For each anchor, the cosine between its profile and that of a table's rows in `tops`."""
        inputs = (encode(self.codings, [reread_column(table, each) for each in self.codings]) - self.mean) / self.spread
        now = np.array([top @ inputs / max(top.sum(), 1) for top in tops]).reshape(self.tops.shape)
        return (unit_rows(self.tops) * unit_rows(now)).sum(axis=1)


@dataclass(frozen=True)
class Reference:
    """For each anchor, of the view rows' projections: the `quantiles` at PERCENTILES, the `cuts` past which its top
    rows lie, and the `spreads`. `described` is the cohort's Table 1, and the `stand_ins` are made-up rows like its own.
    """

    quantiles: Matrix
    cuts: Vector
    spreads: Vector
    profiles: Profiles | None
    described: pd.DataFrame
    stand_ins: FeatureRows

    def percentile(self, anchor: int, projection: Vector) -> Vector:
        quantiles = self.quantiles[anchor]
        return (
            np.interp(projection, quantiles, PERCENTILES) - np.interp(-projection, -quantiles[::-1], -PERCENTILES[::-1])
        ) / 2


def _profiles(points: pd.DataFrame, projections: Matrix, cuts: Vector) -> Profiles:
    first = read_table(points.iloc[:, :MOST_DESCRIBED])
    columns = [typed_column(first, name) for name in first.columns]
    # Only the z-scores are kept: these rows may repeat a patient, whose value would then end a range.
    learned = (learn_coding(column, np.arange(len(first))) for column in columns)
    codings = tuple(
        Coding(each.name, each.levels, each.marks_gaps, each.median, each.mean, each.scale) for each in learned
    )
    inputs, tops = encode(codings, columns), projections >= cuts
    mean, spread = inputs.mean(axis=0), np.where(inputs.std(axis=0) > 0, inputs.std(axis=0), np.inf)
    return Profiles(
        codings, mean, spread, tops.T @ ((inputs - mean) / spread) / np.maximum(tops.sum(axis=0), 1)[:, None]
    )


def _viewed_profiles(
    tables: Mapping[str, pd.DataFrame], features: FeatureRows, placed: Matrix | None, cuts: Vector
) -> Profiles | None:
    if (points := tables.get(Tables.POINT_FEATURES)) is None:
        return None
    if placed is None:
        return _profiles(points, tables[Tables.POINT_PROJECTIONS].to_numpy(), cuts)
    rows = thinned(np.flatnonzero(tables[Tables.ROWS]["split"] == "view"), len(points))
    names = set(points.columns[:MOST_DESCRIBED])
    return _profiles(as_frame([each for each in features.columns(rows) if each.name in names]), placed[rows], cuts)


def stand_in_groups(features: FeatureRows, background: Indices) -> tuple[Indices, Indices]:
    """The rows that stand-ins are made of, and each one's group."""
    rows = thinned(
        background, int(np.clip(STAND_IN_CELLS // (len(features.names) or 1), LEAST_STAND_INS, MOST_STAND_INS))
    )
    columns = sorted(features.columns(rows), key=lambda column: column.name)[:GROUPING_COLUMNS]
    codings = [learn_coding(column, np.arange(len(rows))) for column in columns]
    return rows, similar_groups(encode(codings, columns).astype(float) if columns else np.zeros((len(rows), 1)))


def make_reference(
    tables: Mapping[str, pd.DataFrame],
    features: FeatureRows,
    grouped: tuple[Indices, Indices],
    top_share: float,
    placed: Matrix | None,
    described: Indices | slice,
) -> Reference:
    """From a result's tables, and its rows' features, of which those `described` give Table 1.

    With folds, a new row is placed by the mean of their models, which is less extreme than any one. So it is set
    against the rows as `placed` in that way, and not by their own fold.
    """
    (rows, group), fitted, inputs = grouped, tables[Tables.ROWS], tables[Tables.INPUTS]
    viewed = fitted.loc[fitted["split"] == "view", list(tables[Tables.ANCHORS]["anchor"])].astype(float)
    viewed = viewed if placed is None else pd.DataFrame(placed[fitted["split"] == "view"], dtype=float)
    cuts = viewed.quantile(1 - top_share, interpolation="lower").to_numpy(float) - 1e-6
    used = set(inputs["column"][inputs["read_as"] != ReadAs.LEFT_OUT])
    stand_ins = [
        replace(each, values=made_up(each.values, each.name, group, are_levels=each.levels is not None, rows=rows))
        for each in features.columns(rows)
    ]
    return Reference(
        viewed.quantile(PERCENTILES / 100).to_numpy(float).T,
        cuts,
        viewed.std(ddof=0).to_numpy(float),
        _viewed_profiles(tables, features, placed, cuts),
        characteristics({"development": [column for column in features.columns(described) if column.name in used]}),
        FeatureRows.of(stand_ins, len(rows)),
    )


@dataclass(frozen=True)
class KnownCohort:
    """Its `size` and observed `curve` and, unless the model was sent alone, its rows and which of them `taught` it."""

    size: int
    curve: pd.DataFrame | None
    features: FeatureRows | None = field(default=None, metadata=PRIVATE_FIELD)
    projections: Matrix | None = field(default=None, metadata=PRIVATE_FIELD)
    times: Vector | None = field(default=None, metadata=PRIVATE_FIELD)
    taught: Mask | None = field(default=None, metadata=PRIVATE_FIELD)
    ids: Array | None = field(default=None, metadata=PRIVATE_FIELD)
