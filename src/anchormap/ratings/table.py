"""The table whose rows are to be scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from anchormap import limits
from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, known_mean
from anchormap.files.frames import from_frame
from anchormap.geometry.trees import Tree
from anchormap.messages import Notice
from anchormap.ratings.gaps import UNFITTED, Fill, trust_in
from anchormap.ratings.preparation import Measure, are_directed, own_units, standardise
from anchormap.tables.columns import Column, category_column
from anchormap.tables.gaussian import GaussianModel
from anchormap.tables.joining import Join

WELL_REPORTED = 0.75
"""The share of a typical core row's measures."""


@dataclass(frozen=True)
class Layout:
    """How a deck's files were read, so that later ones can be read alike."""

    join: Join
    measures: tuple[Measure, ...]
    describing: tuple[str, ...]
    known_columns: tuple[str, ...]
    peers: str | None
    noun: str = "row"

    @property
    def title(self) -> str | None:
        """The describing column that names a row."""
        return next((name for name in self.describing if "name" in name.lower()), None)


@dataclass(frozen=True)
class Rows:
    """A table's ids, its measures in their own units, and its describing columns as text.

    `noise` has the sampling variance of each value's z-score, if that of any measure is known.
    """

    ids: Array
    values: Matrix
    describing: dict[str, Array]
    decimal: str | None
    missing: tuple[str, ...] = ()
    noise: Matrix | None = None

    def shrunk(self, measures: Sequence[Measure], gaussian: GaussianModel, fill: Fill) -> Matrix:
        """The z-scores that cards are made of: noisy ones are drawn toward what the row's others suggest."""
        z = standardise(self.values, measures)
        if self.noise is None:
            return z
        return np.where(np.isnan(z), np.nan, fill.used(np.nan_to_num(z), trust_in(z, self.noise, gaussian)))

    def take(self, chosen: Indices | list[int]) -> "Rows":
        describing = {name: cells[chosen] for name, cells in self.describing.items()}
        noise = None if self.noise is None else self.noise[chosen]
        return replace(self, ids=self.ids[chosen], values=self.values[chosen], describing=describing, noise=noise)

    def at(self, places: Indices) -> "Rows":
        """The same, where a place of -1 gives a row of gaps."""
        rows, is_known = self.take(places), places[:, None] >= 0
        noise = None if rows.noise is None else np.where(is_known, rows.noise, np.nan)
        return replace(rows, values=np.where(is_known, rows.values, np.nan), noise=noise)


@dataclass(frozen=True)
class PreparedTable:
    """All that was learned from the table before any rating. `core` is in the order of its ids."""

    layout: Layout
    rows: Rows
    core: Indices
    row_tree: Tree
    measure_tree: Tree
    tree_map: Matrix
    gaussian: GaussianModel
    notices: tuple[Notice, ...]
    fill: Fill = UNFITTED

    @cached_property
    def z(self) -> Matrix:
        return self.rows.shrunk(self.layout.measures, self.gaussian, self.fill)

    @cached_property
    def usual_measures(self) -> float:
        """How many measures a typical core row reports."""
        return float(np.median((~np.isnan(self.rows.values[self.core])).sum(axis=1)))

    @property
    def is_well_reported(self) -> Mask:
        return (~np.isnan(self.rows.values)).sum(axis=1) >= WELL_REPORTED * self.usual_measures

    @cached_property
    def titles(self) -> Array:
        """Each row's name, or else its id."""
        names = self.rows.describing.get(self.layout.title or "", self.rows.ids)
        return np.where(pd.isna(names), self.rows.ids, names)

    @property
    def reported(self) -> Matrix:
        """The z-scores as reported."""
        return self.z if self.rows.noise is None else standardise(self.rows.values, self.layout.measures)

    def filled(self, chosen: Indices) -> Matrix:
        """Some rows' z-scores without gaps."""
        rows = self.rows.take(chosen)
        z = standardise(rows.values, self.layout.measures)
        return self.fill.used(np.nan_to_num(z), trust_in(z, rows.noise, self.gaussian))

    def judged_values(self, chosen: Indices | slice = slice(None)) -> Matrix:
        """Some rows' measures in their own units, as cards show them: noisy ones are shrunk."""
        values, noise = self.rows.values[chosen], self.rows.noise
        return (
            values
            if noise is None
            else np.where(noise[chosen] > 0, own_units(self.z[chosen], self.layout.measures), values)
        )

    def on_scales(self, measures: tuple[Measure, ...]) -> "PreparedTable":
        """The table with these measures' means and deviations in place of its own."""
        before, now = (np.array([m.coding.scale for m in each]) for each in (self.layout.measures, measures))
        if np.array_equal(before, now):
            return self
        noise = None if self.rows.noise is None else self.rows.noise * (before / now).astype(np.float32) ** 2
        return replace(self, layout=replace(self.layout, measures=measures), rows=replace(self.rows, noise=noise))

    @property
    def worth(self) -> Vector:
        """Each row's plain mean over the measures that have a direction."""
        return known_mean(self.z[:, are_directed(self.layout.measures)], axis=1)


def measure_columns(rows: Rows, measures: Sequence[Measure]) -> list[Column]:
    return [Column(measure.name, measure.label, own) for measure, own in zip(measures, rows.values.T, strict=True)]


def peer_groups(values: Array) -> Indices:
    """A number for each row's peer group, whatever its spelling. Rows that name none are a group too."""
    column = category_column(from_frame({"peers": values}, "--peers"), "peers")
    limits.enforce("The --peers column", len(column.levels or ()), limits.CATEGORIES, "categories")
    return np.nan_to_num(column.values, nan=len(column.levels or ())).astype(int)
