"""The table whose rows are to be scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from anchormap import limits
from anchormap.arrays import Array, Indices, Matrix, Vector, known_mean
from anchormap.files.frames import from_frame
from anchormap.geometry.trees import Tree
from anchormap.messages import Notice
from anchormap.ratings.preparation import Measure, are_directed, own_units, standardise
from anchormap.ratings.sampling_error import shrinkage
from anchormap.tables.columns import category_column
from anchormap.tables.gaussian import GaussianModel
from anchormap.tables.joining import Join


@dataclass(frozen=True)
class Layout:
    """How a deck's files were read, so that later ones can be read alike."""

    join: Join
    measures: tuple[Measure, ...]
    describing: tuple[str, ...]
    known_columns: tuple[str, ...]
    peers: str | None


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

    def z(self, measures: Sequence[Measure], gaussian: GaussianModel) -> Matrix:
        """The z-scores that rows are judged by: noisy ones are shrunk."""
        z = standardise(self.values, measures)
        return z if self.noise is None else shrinkage(measures, gaussian).shrink(z, self.noise)

    def take(self, chosen: Indices | list[int]) -> "Rows":
        describing = {name: cells[chosen] for name, cells in self.describing.items()}
        noise = None if self.noise is None else self.noise[chosen]
        return replace(self, ids=self.ids[chosen], values=self.values[chosen], describing=describing, noise=noise)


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

    @cached_property
    def z(self) -> Matrix:
        return self.rows.z(self.layout.measures, self.gaussian)

    @property
    def judged_values(self) -> Matrix:
        """The measures in their own units, as cards show them: noisy ones are shrunk."""
        if self.rows.noise is None:
            return self.rows.values
        return np.where(self.rows.noise > 0, own_units(self.z, self.layout.measures), self.rows.values)

    @property
    def worth(self) -> Vector:
        """Each row's plain mean over the measures that have a direction."""
        return known_mean(self.z[:, are_directed(self.layout.measures)], axis=1)


def peer_groups(values: Array) -> Indices:
    """A number for each row's peer group, whatever its spelling. Rows that name none are a group too."""
    column = category_column(from_frame({"peers": values}, "--peers"), "peers")
    limits.enforce("The --peers column", len(column.levels or ()), limits.CATEGORIES, "categories")
    return np.nan_to_num(column.values, nan=len(column.levels or ())).astype(int)
