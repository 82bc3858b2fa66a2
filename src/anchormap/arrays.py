"""Names for the shapes of arrays, and slices that keep large ones in bounded memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from anchormap.messages import listing

Array = NDArray[Any]
Vector = Array
Matrix = Array
Mask = Any
"""An array of booleans. numpy's stubs can't tell that a reduction along one axis leaves an array."""
Indices = Array

UNSAVED_FIELD = {"is_saved": False}
PRIVATE_FIELD = {"is_private": True}
"""The metadata of a field that holds patients' own values, which are saved apart from the model."""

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
    return np.nan_to_num(1 - cdist(first.T, second.T, "correlation"))


def known_mean(values: Matrix, axis: int = 0) -> Vector:
    """The mean of the known values, or NaN where there is none."""
    counts = (~np.isnan(values)).sum(axis=axis)
    return np.nansum(values, axis=axis) / np.where(counts > 0, counts, np.nan)


def name_rows(rows: Mask) -> str:
    """'rows 3, 8 and 12', counted from 1 below the header."""
    numbers = np.flatnonzero(rows) + 1
    return f"{'row' if len(numbers) == 1 else 'rows'} {listing(numbers.tolist(), most=5, quote=False)}"


def thinned(values: Vector, most: int) -> Vector:
    """At most `most` of the values, evenly by place, with the first and the last."""
    return values if len(values) <= most else values[np.linspace(0, len(values) - 1, most).astype(int)]
