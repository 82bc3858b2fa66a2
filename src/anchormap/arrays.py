"""Names for the shapes of arrays, and slices that keep large ones in bounded memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Vector = Array
Matrix = Array
Mask = Any
"""An array of booleans. numpy's stubs can't tell that a reduction along one axis leaves an array."""
Indices = Array

CELLS_PER_CHUNK = 2_000_000


def chunks(rows: int, *, width: int) -> Iterator[slice]:
    """Slices over `rows` rows, each small enough to hold at `width` numbers a row."""
    step = max(1, CELLS_PER_CHUNK // max(1, width))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def sample(rows: Indices, most: int, *, seed: int) -> Indices:
    """At most `most` of the rows, drawn without replacement, in their own order."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(seed).choice(len(rows), most, replace=False))]


def unit_rows(vectors: Matrix) -> Matrix:
    """Each row divided by its length; a row of zeros stays as it is."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def correlations(first: Matrix, second: Matrix) -> Matrix:
    """Pearson correlation of each column of `first` with each of `second`; 0 for a constant one."""
    left, right = (unit_rows((each - each.mean(axis=0)).T) for each in (first, second))
    return left @ right.T


def known_mean(values: Matrix, axis: int = 0) -> Vector:
    """The mean of the known values, or NaN where there is none."""
    counts = (~np.isnan(values)).sum(axis=axis)
    return np.nansum(values, axis=axis) / np.where(counts > 0, counts, np.nan)
