"""The table whose rows are to be scored, and what stands in for its gaps.

Each takes z-scores with 0 at a gap, and the `trust` in each: 0 at a gap, 1 for an exact value.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from anchormap import limits
from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, known_mean
from anchormap.files.arrow_files import from_frame
from anchormap.messages import Notice
from anchormap.organizing.paper.trees import Tree
from anchormap.organizing.scoring.measures import Measure, are_directed, own_units, standardise
from anchormap.runtime import Runtime
from anchormap.tables.columns import Column, category_column
from anchormap.tables.filling import GaussianModel
from anchormap.tables.joining import Join

INFORMANTS = 32
"""Only so many of a measure's closest correlates suggest its value. More add noise, and nobody could check them."""
RIDGE, STEPS = 10.0, 30
FITTED_CELLS = 200_000


def trust_in(z: Matrix, noise: Matrix | None, model: GaussianModel) -> Matrix:
    """Bühlmann's credibility: the share of a reported z-score's variance that is real."""
    if noise is None:
        return 1.0 - np.isnan(z)
    variance = np.diag(model.covariance)
    return np.where(np.isnan(z), 0, variance / (variance + np.nan_to_num(noise)))


def _ratio(above: Array, below: Array) -> Array:
    return above / np.where(below > 0, below, np.inf)


@dataclass(frozen=True)
class Fill:
    """A row's other measures suggest (trust * z) @ gains / (1 + trust @ damping), held from `low` to `high`.

    That is exact where measures share one cause. A normal model's conditional mean errs a few percent less, but needs
    a matrix inverse for each row, and lets a good result lower a score.
    """

    gains: Matrix
    damping: Matrix
    low: Vector
    high: Vector
    name = "fill"

    def used(self, z: Matrix, trust: Matrix) -> Matrix:
        suggested = (trust * z) @ self.gains / (1 + trust @ self.damping)
        return trust * z + (1 - trust) * suggested.clip(self.low, self.high)

    def credited(self, weights: Vector, used: Matrix, trust: Matrix) -> Matrix:
        """What each measure adds to the score. A fill is an estimate, and counts for its own measure."""
        return used * weights

    def on_reported(self, slopes: Matrix, trust: Matrix) -> Matrix:
        """A score's slopes on the used values, as slopes on the reported ones."""
        return trust * (slopes + (slopes * (1 - trust) / (1 + trust @ self.damping)) @ self.gains.T)

    def explained(self, trust: Matrix, covariance: Matrix) -> Matrix:
        """The variance of each measure that the row's others account for."""
        return trust @ (self.gains * covariance) / (1 + trust @ self.damping)

    def counted(self, trust: Matrix, members: Matrix) -> Mask:
        """Whether each group has a say in each row's score."""
        return np.ones((len(trust), members.shape[1]), bool)

    def only_from(self, counts: Mask) -> Self:
        return replace(self, gains=self.gains * counts[:, None], damping=self.damping * counts[:, None])


UNFITTED = Fill(*np.empty((4, 0)))
"""What a deck from before such fills has, until it is opened."""


@dataclass(frozen=True)
class Reweight:
    """A gap's weight goes to the rest of its group, and that of a whole group to the other groups.

    That is the same as putting their weighted mean in its place. `weights` is (measures, groups).
    """

    weights: Matrix
    name = "reweight"

    def _shares(self, trust: Matrix) -> tuple[Matrix, Matrix]:
        """The weight that a row reports of each group, and each group's share of its score."""
        present = (trust > 0) @ np.abs(self.weights)
        counted = (present > 0) * np.abs(self.weights).sum(axis=0)
        return present, _ratio(counted, counted.sum(axis=1, keepdims=True))

    def used(self, z: Matrix, trust: Matrix) -> Matrix:
        present, shares = self._shares(trust)
        means = _ratio((trust * z) @ self.weights, present)
        means = np.where(present > 0, means, (means * shares).sum(axis=1, keepdims=True))
        return np.where(trust > 0, trust * z, means @ np.sign(self.weights).T)

    def credited(self, weights: Vector, used: Matrix, trust: Matrix) -> Matrix:
        """A gap adds nothing: the measures that took its weight do."""
        return used * self.on_reported(np.broadcast_to(weights, used.shape), 1.0 * (trust > 0))

    def on_reported(self, slopes: Matrix, trust: Matrix) -> Matrix:
        present, shares = self._shares(trust)
        passed = (slopes * (trust == 0)) @ np.sign(self.weights)
        passed = passed + shares * (passed * (present == 0)).sum(axis=1, keepdims=True)
        return trust * (slopes + _ratio(passed, present) @ self.weights.T)

    def explained(self, trust: Matrix, covariance: Matrix) -> Matrix:
        return np.zeros(trust.shape)

    def counted(self, trust: Matrix, members: Matrix) -> Mask:
        return self._shares(trust)[0] > 0


def _informants(model: GaussianModel, directed: Mask) -> Mask:
    """Whether the first measure may suggest the second. Improving a directed one must not move one that could cost."""
    spread = np.sqrt(np.diag(model.covariance))
    related = model.covariance / np.outer(spread, spread)
    related = np.where(directed[:, None], related * directed, np.abs(related))
    np.fill_diagonal(related, 0)
    return (related > 0) & (related >= np.sort(related, axis=0)[-min(INFORMANTS, len(related))])


def fit_fill(z: Matrix, noise: Matrix | None, model: GaussianModel, directed: Mask) -> Fill:
    """The fill that best predicts each reported value from the row's others, by least squares."""
    from scipy.optimize import Bounds, minimize

    low, high = np.fmin.reduce(z, initial=0), np.fmax.reduce(z, initial=0)
    some = slice(None, None, 1 + z.size // FITTED_CELLS if len(z) > 2_000 else 1)
    wanted, z = trust_in(z, noise, model)[some], np.nan_to_num(z[some])
    # Rows with many gaps have few values to predict, so every other row takes on a second row's gaps too.
    trust, allowed = wanted.copy(), _informants(model, directed)
    trust[::2] *= np.random.default_rng(0).permutation(wanted > 0)[::2]
    given = trust * z

    def unpacked(flat: Vector) -> Array:
        both = np.zeros((2, *allowed.shape))
        both[:, allowed] = flat.reshape(2, -1)
        return both

    def loss(flat: Vector) -> tuple[float, Vector]:
        gains, damping = unpacked(flat)
        below = 1 + trust @ damping
        suggested = given @ gains / below
        pull = wanted * (suggested - z) / below
        slopes = np.r_[(given.T @ pull)[allowed], -(trust.T @ (pull * suggested))[allowed]]
        return np.vdot(pull * below, suggested - z) + RIDGE * flat @ flat, 2 * (slopes + RIDGE * flat)

    flat = np.zeros(2 * allowed.sum())
    if len(flat):
        least = np.r_[np.where(directed[allowed.nonzero()[0]], 0, -np.inf), np.zeros(allowed.sum())]
        flat = minimize(loss, flat, jac=True, method="L-BFGS-B", bounds=Bounds(least), options={"maxiter": STEPS}).x
    gains, damping = unpacked(flat.round(4))
    return Fill(gains, damping, low, high)


WELL_REPORTED = 0.75
"""The share of a typical core row's measures."""
NAMING_SHARE, NAMING_ROWS = 0.9, 5_000
"""Some hospitals share a name, but far more share a town."""


@dataclass(frozen=True)
class Layout:
    """How a deck's files were read, so that later ones can be read alike."""

    join: Join
    measures: tuple[Measure, ...]
    describing: tuple[str, ...]
    known_columns: tuple[str, ...]
    peers: str | None
    noun: str = "row"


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

    @property
    def is_well_reported(self) -> Mask:
        observed = (~np.isnan(self.rows.values)).sum(axis=1)
        return observed >= WELL_REPORTED * np.median(observed[self.core])

    @cached_property
    def title(self) -> str | None:
        """The describing column that names a row: by its heading, or else by holding words that seldom repeat."""

        def holds_names(column: str) -> bool:
            cells = pd.Series(self.rows.describing[column][:NAMING_ROWS], dtype="string")
            return cells[~cells.str.contains(r"\d", na=True)].nunique() >= NAMING_SHARE * len(cells)

        headed = (name for name in self.layout.describing if "name" in name.lower())
        return next(headed, None) or next(filter(holds_names, self.layout.describing), None)

    @cached_property
    def titles(self) -> Array:
        """Each row's name, or else its id."""
        names = self.rows.describing.get(self.title or "", self.rows.ids)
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


BLOCK_ROWS, HELD_ROWS = 1_000, 50_000
"""Only so many rows' results are held twice."""


def in_blocks(function: Callable[..., Sequence[Array]], arrays: Sequence[Array], runtime: Runtime) -> list[Array]:
    """Each of the function's results for all rows of the arrays. Threads share the blocks."""
    rows, results = len(arrays[0]), list[Array]()
    for first in range(0, rows, HELD_ROWS):
        starts = range(first, min(first + HELD_ROWS, rows), BLOCK_ROWS)
        tasks = [tuple(each[at : at + BLOCK_ROWS] for each in arrays) for at in starts]
        parts = runtime.map("Placing rows", function, tasks, share="threads")
        results = results or [np.empty((rows, *each.shape[1:]), each.dtype) for each in parts[0]]
        for result, own in zip(results, zip(*parts, strict=True), strict=True):
            np.concatenate(own, out=result[first : first + HELD_ROWS])
    return results
