"""A time of entry that the user didn't declare, known by its shape."""

import numpy as np

from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column


def looks_like_entry(column: Column, outcome: Outcome) -> bool:
    """Whether a feature all but never exceeds the time, where by chance it often would.

    Rows enter before they leave, so one that often equals the time, as a stay that death ends does, is no entry.
    """
    if column.levels is not None:
        return False
    rows = column.known & outcome.known
    values, times = column.values[rows], outcome.time[rows]
    if (above := (values > times).sum()) > 0.002 * len(values) or (values < 0).any() or len(np.unique(values)) < 6:
        return False
    if ((values == times) & (times > 0)).mean() > 0.02:
        return False
    return np.searchsorted(np.sort(times), values).sum() / len(times) > max(10 * (above + 1), 0.01 * len(times))
