"""The result of `why`, in either workflow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NotRequired, TypedDict

import numpy as np
import pandas as pd

from anchormap import limits
from anchormap.arrays import Array, Indices
from anchormap.catalogue.tables import Tables
from anchormap.messages import InputError, listing
from anchormap.workflows.result import Result, RunSummary

BASE = "(base)"


class FieldSummary(TypedDict):
    """The saved rows that a score is set against: their bands' cuts and rules, and the columns of peers and names."""

    rows: int
    cuts: list[float]
    min_groups: int
    required: list[str]
    peers: str | None
    title: str
    is_shrunk: bool


class SheetSummary(RunSummary):
    """`of` is the workflow that is explained, and `changes` the what-if."""

    of: str
    table: str
    changes: dict[str, str]
    time_unit: str
    horizons: list[float]
    names: dict[str, str]
    field: NotRequired[FieldSummary]
    model: NotRequired[str]
    landmark: NotRequired[float]


@dataclass(frozen=True, repr=False, eq=False)
class Sheets(Result):
    """Why each of some rows has its risk or score. `images` are theirs, if the nets learned from images."""

    summary: SheetSummary
    images: Array | None = None

    @property
    def attributions(self) -> pd.DataFrame:
        """For each row: `(base)`, and then a line for each feature. They add up to its log risk or score."""
        return self.tables[Tables.ATTRIBUTIONS]


def chosen_rows(wanted: Sequence[str], ids: Array, where: str, *, may_take_all: bool) -> Indices:
    """The rows with these ids; without any, all those of a small table."""
    if not wanted and not (may_take_all and len(ids) <= limits.SHEETS):
        raise InputError(f"Say which row to explain with --row, such as --row '{ids[0]}'.")
    limits.enforce("--row", len(wanted), limits.SHEETS, "rows")
    if unknown := list(np.array(wanted, object)[~pd.Index(wanted).isin(ids)]):
        raise InputError(f"{where} has no row with the id {listing(unknown)}. Its ids are like '{ids[0]}'.")
    rows = np.flatnonzero(pd.Index(ids).isin(wanted)) if wanted else np.arange(len(ids))
    return rows[np.argsort(pd.Index(wanted).get_indexer(ids[rows]), kind="stable")]


def sheet_ids(ids: Array) -> Array:
    """Rows that share an id are numbered."""
    turns = pd.Series(ids).groupby(ids).cumcount() + 1
    return np.where(pd.Series(ids).duplicated(keep=False), ids + " (" + turns.astype(str).to_numpy(object) + ")", ids)
