"""Counts and thresholds in people, however many rows or landmarks each has.

`person` numbers each row's person, and is None where every row is one.
"""

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Mask, Vector
from anchormap.messages import FEW_ROWS


def count_people(rows: Mask, person: Indices | None) -> int:
    """How many have any of these rows."""
    return int(rows.sum()) if person is None else len(pd.unique(person[rows]))


def once_each(values: Vector, person: Indices | None) -> Vector:
    """The known values, of which nobody has the same one twice: as many people have a value as it is repeated."""
    known = ~np.isnan(values)
    if person is None:
        return values[known]
    # As a complex number, a pair is hashed in one pass.
    pairs = np.column_stack([person[known], values[known].astype(float)]).view(complex)[:, 0]
    return pd.unique(pairs).imag.astype(values.dtype)


def inner_range(values: Vector, person: Indices | None = None, people: int = FEW_ROWS) -> tuple[float, float]:
    """The widest range with so many `people` at or beyond each end; NaN if there are too few."""
    known = ~np.isnan(values)
    if count_people(known, person) < 2 * people:
        return np.nan, np.nan
    if person is None:
        lowest = highest = np.sort(values[known])
    else:
        own = np.full((2, person.max() + 1), [[np.inf], [-np.inf]])
        for ends, further in zip(own, (np.minimum, np.maximum), strict=True):
            further.at(ends, person[known], values[known].astype(float))
        lowest, highest = np.sort(own)
    return float(lowest[people - 1]), float(highest[-people])


def one_row_each(rows: Indices, person: Indices | None) -> Indices:
    """One of each person's rows, by lot, so that no landmark or eye is favoured."""
    if person is None:
        return rows
    drawn = np.random.default_rng(0).permutation(len(rows))
    return rows[np.sort(drawn[np.unique(person[rows][drawn], return_index=True)[1]])]
