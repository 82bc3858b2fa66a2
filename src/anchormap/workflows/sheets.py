"""The result of `why`, in either workflow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

import numpy as np
import pandas as pd

from anchormap import limits
from anchormap.arrays import Array, Indices
from anchormap.catalogue.tables import Tables
from anchormap.files.table import name_key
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
    table: NotRequired[str]
    needs: NotRequired[str]
    noun: NotRequired[str]
    gaps: NotRequired[str]
    weights: NotRequired[dict[str, float]]
    forms: NotRequired[dict[str, list[Any]]]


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
    noun: NotRequired[str]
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


def by_column(changes: Mapping[str, str], labels: Mapping[str, str]) -> dict[str, str]:
    """A what-if under its columns' own names. It may give their labels, even as a sheet cuts them short."""
    names, found = {name_key(name): name for name in labels}, {}
    for given, value in changes.items():
        key, is_cut = name_key(given.rstrip("…")), given.endswith("…")
        meant = [name for name, label in labels.items() if name_key(label)[: len(key) if is_cut else None] == key]
        if key not in names and len(meant) > 1:
            raise InputError(f"--set names '{given}', as {listing(meant)} are all called. Give one of those.")
        found[names.get(key, meant[0] if meant else given)] = value
    return found
