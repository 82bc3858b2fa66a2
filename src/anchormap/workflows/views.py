"""The tables behind each anchor's figures, from the view rows alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from anchormap.anchors.association import ROWS_FOR_CHI_SQUARED, FeatureTests
from anchormap.anchors.bins import feature_levels, projection_bins
from anchormap.anchors.description import describe
from anchormap.anchors.profiles import feature_shares
from anchormap.anchors.projection import top_rows
from anchormap.arrays import Indices, Matrix, Vector, sample
from anchormap.runtime import Runtime
from anchormap.tables.columns import Column
from anchormap.workflows.prognosis import ClassView, Prognosis

PROFILED_FEATURES = 100
PLOTTED_FEATURES = 6
PLOTTED_ROWS = 2_000
FEATURE_COLUMNS = ["anchor", "feature", "name", "test", "effect", "p_value", "log10_p", "q_value"]


def feature_tests(columns: Sequence[Column], rows: Indices, wanted: str) -> FeatureTests | None:
    """The tests for these rows, or None if there are no features."""
    if wanted == "auto":
        wanted = "chi2" if len(rows) >= ROWS_FOR_CHI_SQUARED else "rank"
    return FeatureTests(feature_levels(columns, rows), wanted) if columns else None


def gather(parts: Sequence[tuple[str, dict[str, pd.DataFrame]]]) -> dict[str, pd.DataFrame]:
    """Each anchor's tables, one below the other, with the anchor's name as the first column."""
    gathered: dict[str, list[pd.DataFrame]] = {}
    for anchor, tables in parts:
        for name, table in tables.items():
            gathered.setdefault(name, []).append(table.assign(anchor=anchor)[["anchor", *table.columns]])
    return {name: pd.concat(tables, ignore_index=True) for name, tables in gathered.items()}


@dataclass(frozen=True)
class Viewer:
    """Makes the tables for any projection of the view `rows`."""

    rows: Indices
    tests: FeatureTests | None
    prognosis: Prognosis | ClassView | None
    bins: int
    top_share: float

    def tables(self, projection: Vector) -> dict[str, pd.DataFrame]:
        bins, edges = projection_bins(projection, self.bins)
        members = [self.rows[bins == at] for at in range(self.bins)]
        sizes = [len(rows) for rows in members]
        lines = pd.DataFrame({"bin": np.arange(self.bins) + 1, "low": edges[:-1], "high": edges[1:], "rows": sizes})
        tables = {"bins": lines}
        if self.prognosis is not None:
            tables["bins"] = lines.join(pd.DataFrame([self.prognosis.tally(rows) for rows in members]))
            profiles = {at: self.prognosis.profile(rows) for at, rows in enumerate(members, 1)}
            tables["outcomes"] = pd.concat(profiles, names=["bin"]).reset_index("bin")
        if self.tests is not None:
            counts = self.tests.levels.totals(bins, self.bins)
            ranked = tables["features"] = self.tests.run(projection, counts)
            words = describe(self.tests.levels, ranked, top_rows(projection, self.top_share))
            tables["descriptions"] = pd.DataFrame({"description": [words]})
            tables["feature_shares"] = feature_shares(self.tests.levels, counts, ranked.index[:PROFILED_FEATURES])
        return tables

    def all_tables(self, names: Sequence[str], projections: Matrix, runtime: Runtime) -> dict[str, pd.DataFrame]:
        """`projections` is (view rows, anchors)."""
        anchors = runtime.bar("Anchors", list(enumerate(names)))
        tables = gather([(name, self.tables(projections[:, at])) for at, name in anchors])
        return {"features": pd.DataFrame(columns=FEATURE_COLUMNS)} | tables


def _shown_values(column: Column, rows: Indices) -> pd.Categorical | Vector:
    if column.levels is None:
        return column.values[rows]
    codes = np.nan_to_num(column.values[rows], nan=-1).astype(int)
    return pd.Categorical.from_codes(codes, list(column.levels))


def point_tables(
    viewer: Viewer, names: Sequence[str], projections: Matrix, ranked: pd.DataFrame, *, seed: int
) -> dict[str, pd.DataFrame]:
    """A sample of view rows for the scatter plots, shuffled and without ids, with the leading features."""
    if viewer.tests is None or not names:
        return {}
    chosen = np.random.default_rng(seed).permutation(sample(np.arange(len(viewer.rows)), PLOTTED_ROWS, seed=seed))
    columns = viewer.tests.levels.columns
    if len(columns) > PROFILED_FEATURES:
        leading = set(ranked.groupby("anchor").head(PLOTTED_FEATURES)["feature"])
        columns = [column for column in columns if column.name in leading]
    return {
        "point_features": pd.DataFrame({c.name: _shown_values(c, viewer.rows[chosen]) for c in columns}),
        "point_projections": pd.DataFrame(projections[chosen], columns=list(names)),
    }
