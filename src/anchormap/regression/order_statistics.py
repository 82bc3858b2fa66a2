"""Values picked by their place among the rows, so that the pick is the same in any unit and under any name."""

import numpy as np

from anchormap.arrays import Vector

LEAST_ROWS = 5
"""The usual least cell of a health table: a value that fewer rows reach may give one of them away."""


def inner_range(values: Vector) -> tuple[float, float]:
    """The widest range with LEAST_ROWS of the known values at or beyond each end; NaN if there are too few."""
    known = np.sort(values[~np.isnan(values)])
    if len(known) < 2 * LEAST_ROWS:
        return np.nan, np.nan
    return float(known[LEAST_ROWS - 1]), float(known[-LEAST_ROWS])
