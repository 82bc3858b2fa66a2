"""What the results of both workflows share, and the result of `why` in either."""

import platform
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from importlib.metadata import version
from typing import Any, NotRequired, TypedDict

import numpy as np
import pandas as pd

from anchormap import limits
from anchormap.arrays import Array, Indices
from anchormap.catalogue.codes import NOTE, WITHHOLDS, Code
from anchormap.catalogue.tables import Tables
from anchormap.files.table import name_key
from anchormap.messages import InputError, Notice, listing
from anchormap.options import Json
from anchormap.runtime import Runtime
from anchormap.version import __version__

Line = dict[str, Any]
"""One line of a table, by column."""


class RunSummary(TypedDict):
    """What every `summary.json` starts with."""

    workflow: str
    settings: dict[str, Json]
    versions: dict[str, str]
    seconds: dict[str, float]


def run_summary(workflow: str, settings: dict[str, Json], runtime: Runtime) -> RunSummary:
    libraries = {name: version(name) for name in ("numpy", "scipy", "pandas", "scikit-learn", "torch")}
    versions = {"anchormap": __version__, "python": platform.python_version()} | libraries
    return {"workflow": workflow, "settings": settings, "versions": versions, "seconds": runtime.seconds}


def _by_urgency(notice: Notice) -> int:
    """Leading warnings go in the catalogue's order, and notes in the order in which they arose."""
    return len(Code) if notice.urgency == NOTE else list(Code).index(Code(notice.code))


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """What every result has.

    Attributes:
        findings: The main results, in plain sentences.
        warnings: Each has a `code` and a `message`. The most serious come first.
        summary: What `summary.json` holds: settings, versions, row counts and headline figures.
        tables: Every table of the `tables/` folder, by name.
    """

    findings: tuple[str, ...]
    warnings: tuple[Notice, ...]
    summary: RunSummary
    tables: dict[str, pd.DataFrame]

    def __post_init__(self) -> None:
        object.__setattr__(self, "warnings", tuple(sorted(dict.fromkeys(self.warnings), key=_by_urgency)))
        # Only a name from the catalogue passes, and programs get it as a plain string.
        object.__setattr__(self, "tables", {Tables(name).value: table for name, table in self.tables.items()})

    @property
    def withholding(self) -> list[Notice]:
        """The warnings that withhold its findings, and so go with whatever is made from it."""
        return [notice for notice in self.warnings if notice.urgency == WITHHOLDS]

    def _preview(self) -> pd.DataFrame:
        """The table that a notebook shows."""
        return next(iter(self.tables.values()))

    def __repr__(self) -> str:
        return "\n".join([type(self).__name__, *self.findings])

    def _repr_html_(self) -> str:
        lines = [escape(finding) for finding in self.findings]
        lines += [f"<b>Warning:</b> {escape(notice.message)}" for notice in self.warnings]
        table = self._preview().to_html(index=False, max_rows=12, max_cols=12, float_format="{:.4g}".format)
        return f"<ul>{''.join(f'<li>{line}</li>' for line in lines)}</ul>{table}"


def warn(notices: Iterable[Notice]) -> None:
    """Raise notices as Python warnings, for calls whose result is a bare table."""
    for notice in notices:
        warnings.warn(notice.message, stacklevel=3)


def beside(
    ours: Mapping[str, object], theirs: Mapping[str, object], after: Mapping[str, object] | None = None
) -> pd.DataFrame:
    """Our columns, then the user's, then more of ours. A user's column gives way if it has one of our names."""
    columns, after = dict(ours), after or {}
    for name, values in theirs.items():
        while name in columns or name in after:
            name = f"{name} (input)"
        columns[name] = values
    return pd.DataFrame({**columns, **after})


BASE = "(base)"


class IndexSummary(TypedDict):
    """A declared index. `groups` has each one's path, depth and share among its siblings, parents first."""

    scale: str
    mean: str
    groups: list[tuple[str, int, float]]


class FieldSummary(TypedDict):
    """The saved rows that a score is set against: their bands' cuts and rules, and the columns of peers and names."""

    rows: int
    cuts: list[float]
    min_groups: int
    required: list[str]
    peers: str | None
    title: str
    is_shrunk: bool
    table: str
    needs: str
    noun: str
    gaps: str
    weights: dict[str, float]
    forms: dict[str, list[Any]]
    index: NotRequired[IndexSummary]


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


def stacked(tables: Mapping[str, pd.DataFrame] | Mapping[int, pd.DataFrame], key: str) -> pd.DataFrame:
    """The tables one below the other, with their keys as the first column."""
    return pd.concat(tables, names=[key]).reset_index(key).reset_index(drop=True)


def by_anchor(tables: Mapping[str, Mapping[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    """Each anchor's tables, stacked by their names. Every anchor has the same ones."""
    names = next(iter(tables.values()), ())
    return {name: stacked({anchor: own[name] for anchor, own in tables.items()}, "anchor") for name in names}
