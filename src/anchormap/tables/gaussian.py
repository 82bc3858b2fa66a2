"""Columns with gaps as one multivariate normal."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from anchormap.arrays import Array, Indices, Matrix, Vector, chunks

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


@dataclass(frozen=True)
class GaussianModel:
    """The measures as one multivariate normal."""

    mean: Vector
    precision: Matrix

    def gaps(self, values: Matrix) -> Iterator[Gaps]:
        missing = np.isnan(values)
        counts = missing.sum(axis=1)
        for number in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == number)
            for part in chunks(len(alike), width=number**2 + values.shape[1]):
                rows = alike[part]
                columns = np.nonzero(missing[rows])[1].reshape(-1, number)
                covariance = np.linalg.inv(self.precision[columns[:, :, None], columns[:, None]])
                pull = np.nan_to_num(values[rows] - self.mean) @ self.precision
                shift = covariance @ np.take_along_axis(pull, columns, axis=1)[:, :, None]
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
    for _ in range(EM_STEPS if np.isnan(values).any() else 1):
        filled, doubt = values.copy(), np.zeros(width**2)
        for gaps in model.gaps(values):
            filled[gaps.cells] = gaps.expected
            cells = gaps.columns[:, :, None] * width + gaps.columns[:, None]
            doubt += np.bincount(cells.ravel(), gaps.covariance.ravel(), width**2)
        mean = filled.sum(axis=0) / (rows + prior_rows)
        scatter = (filled - mean).T @ (filled - mean) + doubt.reshape(width, width) + prior_rows * np.eye(width)
        model = GaussianModel(mean, np.linalg.inv(scatter / (rows + prior_rows)))
    return model
