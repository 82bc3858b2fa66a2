"""Two columns that span the follow-up, as the age at the start and at the end do, though neither gives it away."""

from collections.abc import Sequence

import numpy as np

from anchormap.arrays import Indices, Vector
from anchormap.tables.columns import Column

# A span shows in a sample of the events, and the pairs grow with the square of the columns.
MOST_EVENTS, MOST_COLUMNS = 200, 500
# Ages in whole years blur a span of a few years to about 0.95. Among so many events, chance never comes near.
CLOSE, LEAST_EVENTS = 0.9, 30


def spans(columns: Sequence[Column], events: Indices, times: Vector) -> list[str]:
    """The pairs of numbers whose difference follows the `times` of the rows with `events`."""
    numbers = [column for column in columns if column.levels is None][:MOST_COLUMNS]
    some = slice(None, None, len(events) // MOST_EVENTS + 1)
    values, found = np.array([column.values[events[some]] for column in numbers]), []
    for at, column in enumerate(numbers[:-1]):
        gaps = np.isnan(between := values[at + 1 :] - values[at])
        sizes = (~gaps).sum(axis=1, keepdims=True)
        both = np.where(gaps, 0, np.broadcast_arrays(between, times[some]))
        x, y = np.where(gaps, 0, both - both.sum(axis=2, keepdims=True) / np.maximum(sizes, 1))
        is_close = (x * y).sum(axis=1) ** 2 > CLOSE**2 * (x * x).sum(axis=1) * (y * y).sum(axis=1)
        others = (numbers[at + 1 + each].name for each in np.flatnonzero(is_close & (sizes[:, 0] >= LEAST_EVENTS)))
        found += [f"'{column.name}' with '{name}' (their difference follows the events' times)" for name in others]
    return found
