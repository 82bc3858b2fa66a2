"""A gap's value from the row's other columns, which are taken as one multivariate normal.

Features come as `values` of shape (rows, features): a number, or a level's place in its coding, or NaN. They are
spread into `columns`, one for each number and each level, and those are taken as jointly normal.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, chunks, known_mean, thinned
from anchormap.tables.columns import Column
from anchormap.tables.encoding import CLIP, Coding

EM_STEPS = 12


# The covariance starts from this many imaginary rows of unrelated measures, which keeps the pairs
# that few rows report together from being fitted to noise.
PRIOR_ROWS = 30.0


@dataclass(frozen=True)
class Gaps:
    """Rows with equally many gaps: their `columns` (rows, gaps), and their moments given the rest."""

    rows: Indices
    columns: Indices
    covariance: Array
    expected: Matrix

    @property
    def cells(self) -> tuple[Indices, Indices]:
        return self.rows[:, None], self.columns


Patterns = tuple[Indices, Indices, Indices]
"""Rows with equally many gaps, the distinct sets of columns that those lie in, and each row's set."""


def _patterns(values: Matrix) -> Iterator[Patterns]:
    missing = np.isnan(values)
    counts = missing.sum(axis=1)
    for number in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == number)
        for part in chunks(len(alike), width=number**2 + values.shape[1]):
            bits = np.ascontiguousarray(np.packbits(own := missing[alike[part]], axis=1))
            _, firsts, which = np.unique(bits.view(f"V{bits.shape[1]}")[:, 0], return_index=True, return_inverse=True)
            yield alike[part], np.nonzero(own[firsts])[1].reshape(-1, number), which


@dataclass(frozen=True)
class GaussianModel:
    """The measures as one multivariate normal."""

    mean: Vector
    precision: Matrix

    @cached_property
    def covariance(self) -> Matrix:
        return np.linalg.inv(self.precision)

    def marginal(self, kept: Mask) -> "GaussianModel":
        if kept.all():
            return self
        return GaussianModel(self.mean[kept], np.linalg.inv(self.covariance[np.ix_(kept, kept)]))

    def gaps(self, values: Matrix, patterns: Sequence[Patterns] | None = None) -> Iterator[Gaps]:
        for rows, distinct, which in patterns or _patterns(values):
            columns, centred = distinct[which], values[rows] - self.mean
            centred[cells := (np.arange(len(rows))[:, None], columns)] = 0
            covariance = np.linalg.inv(self.precision[distinct[:, :, None], distinct[:, None]])[which]
            shift = covariance @ (centred @ self.precision)[cells][:, :, None]
            yield Gaps(rows, columns, covariance, self.mean[columns] - shift[:, :, 0])

    def fill(self, values: Matrix) -> Matrix:
        """The rows with each gap's conditional mean."""
        filled = values.copy()
        for gaps in self.gaps(values):
            filled[gaps.cells] = gaps.expected
        return filled

    def draw(self, values: Matrix, rng: np.random.Generator) -> Matrix:
        """The rows with each gap drawn, given their other values."""
        drawn = values.copy()
        for gaps in self.gaps(values):
            noise = np.linalg.cholesky(gaps.covariance) @ rng.normal(size=(*gaps.columns.shape, 1))
            drawn[gaps.cells] = gaps.expected + noise[:, :, 0]
        return drawn


def fit_gaussian(values: Matrix, prior_rows: float = PRIOR_ROWS) -> GaussianModel:
    """EM on z-scores with gaps. Each step counts the doubt in its fills, so they don't pass for data."""
    rows, width = values.shape
    model = GaussianModel(np.zeros(width), np.eye(width))
    has_gaps = np.isnan(values).any(axis=1)
    whole, filled = values[~has_gaps], values[has_gaps]
    sums, squares, patterns = whole.sum(axis=0), whole.T @ whole, list(_patterns(filled))
    for _ in range(EM_STEPS if patterns else 1):
        doubt = np.zeros(width**2)
        for gaps in model.gaps(filled, patterns):
            filled[gaps.cells] = gaps.expected
            cells = gaps.columns[:, :, None] * width + gaps.columns[:, None]
            doubt += np.bincount(cells.ravel(), gaps.covariance.ravel(), width**2)
        mean = (sums + filled.sum(axis=0)) / (rows + prior_rows)
        scatter = squares + filled.T @ filled - (rows + 2 * prior_rows) * np.outer(mean, mean)
        scatter += doubt.reshape(width, width) + prior_rows * np.eye(width)
        model = GaussianModel(mean, np.linalg.inv(scatter / (rows + prior_rows)))
    return model


# A category of more levels than this would swamp the other columns, and is left out.
MOST_LEVELS = 30
MOST_ROWS = 20_000


def feature_values(codings: Sequence[Coding], columns: Sequence[Column]) -> Matrix:
    """A level that the coding lacks is a gap."""
    values = np.empty((len(columns[0].values), len(codings)), order="F")
    for at, (coding, column) in enumerate(zip(codings, columns, strict=True)):
        codes = None if coding.levels is None else coding.codes(column)
        values[:, at] = column.values if codes is None else np.where(codes < 0, np.nan, codes)
    return values


def column_starts(codings: Sequence[Coding]) -> list[int]:
    """Where each feature's columns start, and where the last ends."""
    widths = (1 if each.levels is None else len(each.levels) * (len(each.levels) <= MOST_LEVELS) for each in codings)
    return list(accumulate(widths, initial=0))


def _columns(codings: Sequence[Coding], values: Matrix) -> Matrix:
    starts = column_starts(codings)
    parts = [
        own if coding.levels is None else np.where(np.isnan(own), np.nan, own == np.arange(stop - start))
        for coding, own, (start, stop) in zip(codings, values.T[:, :, None], pairwise(starts), strict=True)
    ]
    return np.hstack(parts)


def _normal(z: Matrix) -> GaussianModel:
    """A quarter of an imaginary row for each column is enough to steady many, and leaves a few all but unshrunk."""
    return fit_gaussian(z, prior_rows=1 + z.shape[1] / 4)


@dataclass(frozen=True)
class Filler:
    """The `gaussian` is of the columns less their `centre`, over their `spread`. Features that are `unseen` help to
    fill nothing, as if they were gaps."""

    codings: tuple[Coding, ...]
    centre: Vector
    spread: Vector
    gaussian: GaussianModel
    unseen: tuple[int, ...] = ()

    def _z(self, values: Matrix) -> Matrix:
        return np.clip((_columns(self.codings, values) - self.centre) / self.spread, -CLIP, CLIP)

    def expected(self, values: Matrix) -> Matrix:
        """The columns of the rows that have gaps, in their own units: a number's mean, and each level's chance. Other
        rows, and the unseen features, get NaN."""
        found = np.full((len(values), len(self.centre)), np.nan)
        rows = np.isnan(np.delete(values, self.unseen, axis=1)).any(axis=1)
        seen = ~np.isin(np.repeat(np.arange(len(self.codings)), np.diff(column_starts(self.codings))), self.unseen)
        filled = self.gaussian.marginal(seen).fill(self._z(values[rows])[:, seen])
        found[np.ix_(rows, seen)] = self.centre[seen] + self.spread[seen] * filled
        return found

    def gaps(self, values: Matrix) -> tuple[Indices, ...]:
        """The rows and the columns of the cells to fill."""
        return np.nonzero(np.repeat(np.isnan(values), np.diff(column_starts(self.codings)), axis=1))

    def draws(self, values: Matrix, beside: Matrix, number: int) -> Iterator[Vector]:
        """Values for the `gaps`, given also the columns `beside` them. Each draw is from a model of resampled rows,
        so that the doubt about that model is in the draws too (Honaker and King 2010)."""
        beside = beside[:, np.ptp(beside, axis=0) > 0]
        z = np.hstack([self._z(values), (beside - beside.mean(axis=0)) / beside.std(axis=0)])
        rng, (rows, columns) = np.random.default_rng(0), self.gaps(values)
        for _ in range(number):
            drawn = _normal(z[rng.integers(len(z), size=len(z))]).draw(z, rng)
            yield self.centre[columns] + self.spread[columns] * drawn[rows, columns]


def learn_filler(codings: tuple[Coding, ...], values: Matrix) -> Filler:
    """Numbers are scaled as for the nets, so that one wild value doesn't set the scale."""
    columns = _columns(codings, values := values[thinned(np.arange(len(values)), MOST_ROWS)])
    centre = np.nan_to_num(known_mean(columns))
    spread = np.sqrt(np.nan_to_num(known_mean((columns - centre) ** 2)))
    for coding, start in zip(codings, column_starts(codings), strict=False):
        if coding.levels is None and np.isfinite(coding.scale):
            centre[start], spread[start] = coding.mean, coding.scale
    spread = np.where(spread > 0, spread, 1)
    return Filler(codings, centre, spread, _normal(np.clip((columns - centre) / spread, -CLIP, CLIP)))
