"""Values picked by their place among the rows, so that the pick is the same in any unit and under any name."""

import numpy as np

from anchormap.arrays import Vector
from anchormap.messages import FEW_ROWS


def inner_range(values: Vector) -> tuple[float, float]:
    """The widest range with FEW_ROWS of the known values at or beyond each end; NaN if there are too few."""
    known = np.sort(values[~np.isnan(values)])
    if len(known) < 2 * FEW_ROWS:
        return np.nan, np.nan
    return float(known[FEW_ROWS - 1]), float(known[-FEW_ROWS])
