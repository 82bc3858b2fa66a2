"""The values of the `flag` columns."""

from collections.abc import Mapping
from enum import StrEnum

import numpy as np

from anchormap.arrays import Array, Mask, Matrix
from anchormap.ratings.bands import reported_groups
from anchormap.ratings.table import PreparedTable

FEW_MEASURES = 0.25


class RowFlag(StrEnum):
    """In `scores`."""

    NO_MEASURES = "no measures"
    FEW_MEASURES = "few measures"
    UNUSUAL = "unlike the core"
    MISSING_GROUP = "missing group"


class ChangeFlag(StrEnum):
    """In `changes`."""

    NEW = "new"
    GONE = "gone"
    NONE_SHARED = "no shared measures"
    FEWER = "measures withdrawn"
    MORE = "measures added"


def first_flag(reasons: Mapping[StrEnum, Mask]) -> Array:
    """The first that applies to each row, or nothing."""
    return np.array([*map(str, reasons), ""], object)[np.select(list(reasons.values()), list(range(len(reasons))), -1)]


def row_flags(table: PreparedTable, values: Matrix, is_far: Mask = False) -> Array:
    observed, usual = (~np.isnan(values)).sum(axis=1), np.median((~np.isnan(table.z[table.core])).sum(axis=1))
    reasons: dict[StrEnum, Mask] = {
        RowFlag.NO_MEASURES: observed == 0,
        RowFlag.FEW_MEASURES: observed < FEW_MEASURES * usual,
        RowFlag.UNUSUAL: np.broadcast_to(is_far, len(values)),
        RowFlag.MISSING_GROUP: ~reported_groups(values, table.layout.measures).all(axis=1),
    }
    return first_flag(reasons)
