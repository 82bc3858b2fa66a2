"""Columns with gaps as one multivariate normal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, chunks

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
