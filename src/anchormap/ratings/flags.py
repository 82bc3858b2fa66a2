"""The values of the `flag` columns."""

from collections.abc import Mapping
from enum import StrEnum

import numpy as np

from anchormap.arrays import Array, Mask, Matrix
from anchormap.ratings.bands import group_counts
from anchormap.ratings.table import PreparedTable

FEW_MEASURES = 0.25


class RowFlag(StrEnum):
    """In `scores`."""

    NO_MEASURES = "no measures"
    WITHHELD = "measures withheld"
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


def has_few(table: PreparedTable, values: Matrix, counted: Mask) -> Mask:
    """Whether each row reports few of the `counted` measures, against a typical core row."""
    usual = np.median((~np.isnan(table.rows.values[table.core]) & counted).sum(axis=1))
    return (~np.isnan(values) & counted).sum(axis=1) < FEW_MEASURES * usual


def row_flags(table: PreparedTable, values: Matrix, counted: Mask, is_withheld: Mask, is_far: Mask = False) -> Array:
    counts = group_counts(values, table.layout.measures)
    reasons: dict[StrEnum, Mask] = {
        RowFlag.NO_MEASURES: ~counts.any(axis=1),
        RowFlag.WITHHELD: is_withheld,
        RowFlag.FEW_MEASURES: has_few(table, values, counted),
        RowFlag.UNUSUAL: np.broadcast_to(is_far, len(values)),
        RowFlag.MISSING_GROUP: ~counts.all(axis=1),
    }
    return first_flag(reasons)
