"""Ids, which are text throughout."""

import shlex

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anchormap.arrays import Array, Indices, name_rows
from anchormap.files.table import Table, as_text, is_among
from anchormap.messages import InputError, listing
from anchormap.tables.standards import Standard

TIE_COLUMNS = 100
# With fewer values, `patient` may be a kind of one.
LEAST_PEOPLE = 20


def read_ids(table: Table, name: str | None, *, start: int = 0) -> Array:
    """The id column or, without one, row numbers from `start` + 1."""
    if name is None:
        places = np.arange(len(table)) if table.source is None else table.source[0]
        return (places + start + 1).astype(str).astype(object)
    ids = table.text(name)
    if (empty := pd.isna(ids)).any():
        raise InputError(f"Column '{name}' of {table.name} is empty in {name_rows(empty)}. Each needs an id.")
    return ids


def column_of_ids(table: Table, ids: Array) -> str | None:
    """The only column, whatever its name, that holds mostly these ids, and enough of them to be no accident.

    Small whole numbers may be counts or row numbers as well, so ids that run 1, 2, 3 are never found by their values.
    """
    known = pa.array(pd.unique(ids), pa.string())
    if pc.all(pc.match_substring_regex(known, r"^\d{1,3}$")).as_py():
        return None
    found = []
    for name, cells in table.columns.items():
        own = pc.unique(as_text(cells).drop_null())
        if 2 * pc.sum(pc.is_in(own, known), min_count=0).as_py() > max(len(own), min(len(known), len(table)) - 1):
            found.append(name)
    return found[0] if len(found) == 1 else None


def repeated_people(ids: Array | None) -> Indices | None:
    """Each row's person, if any id repeats."""
    return person if ids is not None and (person := pd.factorize(ids)[0]).max() + 1 < len(ids) else None


def refuse_undeclared_ids(table: Table) -> None:
    """Without --id each row is a person, which a column of people's ids that repeat would belie."""
    for name, cells in table.columns.items():
        is_id = Standard.PATIENT.names(name) or Standard.LIKELY_PERSON.names(name)
        if is_id and not is_among(name, table.real):
            people, rows = len(cells.drop_null().unique()), len(cells.drop_null())
            if LEAST_PEOPLE <= people < rows:
                raise InputError(
                    f"Column '{name}' has {people:,} ids in {rows:,} rows. If rows that share one are the same "
                    f"person's, give --id {shlex.quote(name)}, so that they count once and stay in one fold. If they "
                    f"are different people, give --real {shlex.quote(name)}."
                )


def require_unique(ids: Array, table: Table, way_out: str) -> None:
    if (repeated := pd.Series(ids).duplicated().to_numpy()).any():
        raise InputError(f"{table.name} repeats the id {listing(dict.fromkeys(ids[repeated]), most=3)}. {way_out}")


def _bare(ids: Array) -> pd.Series:
    """Ids without what a spreadsheet may change: leading zeros, a trailing `.0`, and letter case."""
    return pd.Series(ids, dtype=object).str.replace(r"^0+|\.0$", "", regex=True).str.casefold()


def locate_ids(ids: Array, among: Array, name: str, other: str) -> Indices:
    """Each id's place among the distinct ids of `other`, or -1. Ids that differ only in form are refused."""
    places = pd.Index(among).get_indexer(ids)
    lost, unclaimed = ids[places < 0], np.delete(among, places[places >= 0])
    if len(lost) and len(unclaimed):
        forms = dict(zip(_bare(unclaimed), unclaimed, strict=True))
        alike = ((own, forms[bare]) for own, bare in zip(lost, _bare(lost), strict=True) if bare in forms)
        if near := next(alike, None):
            raise InputError(
                f"{name} has the id '{near[0]}' where {other} has '{near[1]}'. A spreadsheet may have dropped "
                "leading zeros or changed the letters' case: export the ids as text, the same way in both."
            )
    return places


def id_ranks(ids: Array) -> Indices:
    """Each row's place among the distinct ids, shorter ones first, so that whole numbers rank by value."""
    codes, distinct = pd.factorize(ids)
    texts = pa.array(distinct, pa.string())
    keys = pa.table({"length": pc.utf8_length(texts), "text": texts})
    return np.argsort(pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]).to_numpy())[codes]


def row_order(table: Table, person: Indices) -> Indices:
    """The rows by id, and one id's rows by their contents: an order that no sorting of the file changes."""
    if person.max() + 1 == len(person):
        return np.argsort(person)
    cells = pd.DataFrame({name: table.text(name) for name in sorted(table.named)[:TIE_COLUMNS]})
    return np.lexsort((pd.util.hash_pandas_object(cells, index=False).to_numpy(), person))
