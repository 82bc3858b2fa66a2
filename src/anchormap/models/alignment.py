"""Which line of a model's answers belongs to each row of the table: by id wherever the answers hold the table's ids,
and otherwise by order.

A line's labels are its columns that could be ids, and its pandas index. A row's keys are the same of the table.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from anchormap.arrays import Array, Indices
from anchormap.files.frames import from_frame
from anchormap.files.table import Table, is_row_names, is_text, name_key
from anchormap.messages import InputError, count, listing
from anchormap.tables.features import is_id_name
from anchormap.tables.ids import locate_ids

Labels = Mapping[str, Array]
INDEX = "the index"
# Fewer values than this may all differ by chance, and be no ids.
TELLING_LINES = 10


def is_named_as_id(name: str, table: Table) -> bool:
    """`p_id` is the probability of a class."""
    is_named = name_key(name) == name_key(table.id_column or "")
    return is_named or is_row_names(name) or (is_id_name(name) and not name.lower().startswith("p_"))


def _text(labels: pd.Index | pd.Series) -> Array:
    cells = list(map(str, labels)) if isinstance(labels, pd.MultiIndex) else labels.to_numpy()
    return from_frame({"labels": cells}, "The index").text("labels")


def index_labels(index: pd.Index) -> dict[str, Array]:
    named = {str(name): _text(index.get_level_values(name)) for name in index.names if name is not None}
    return named or {INDEX: _text(index)}


def _keys(table: Table, labels: Labels) -> dict[str, Array]:
    def is_key(name: str) -> bool:
        cells = table.columns[name]
        may_be = is_text(cells) or name in shared or is_named_as_id(name, table)
        return name == table.id_column or (may_be and pc.count_distinct(cells).as_py() == len(table))

    shared = set(map(table.match, labels))
    keys = {name: table.text(name) for name in table.columns if is_key(name)}
    return keys if table.index is None else {INDEX: _text(table.index)} | keys


def _line_numbers(name: str, labels: Array) -> Indices | None:
    """Nameless labels as places, if they only number the lines, in any order: from 0, or from 1 as R writes them."""
    if name != INDEX and not is_row_names(name):
        return None
    numbers = pd.to_numeric(labels, errors="coerce")
    starts = (0,) if name == INDEX else (0, 1)
    start = next((at for at in starts if np.array_equal(np.sort(numbers), np.arange(len(numbers)) + at)), None)
    return None if start is None else (numbers - start).astype(int)


def _only_counts(name: str, labels: Array) -> bool:
    return (numbers := _line_numbers(name, labels)) is not None and bool((np.diff(numbers) == 1).all())


def _in_order(size: int, table: Table) -> Indices | None:
    """The rows' lines by order, if there are as many lines as the whole file has rows."""
    rows, whole = table.source or (np.arange(len(table)), len(table))
    return rows if size == whole else None


@dataclass(frozen=True)
class _Reading:
    """The rows' `lines`, or -1, if the label of this `name` holds the table's `column`. The lowest `rank` is the
    plainest."""

    rank: tuple[bool, ...]
    name: str
    column: str
    lines: Indices
    repeats: Array


def _reading(name: str, own: Array, column: str, key: Array, table: Table, what: str) -> _Reading | None:
    """A label holds a key if it has its name, or most of its values. A mere count of lines holds none."""
    is_nameless = name == INDEX or is_row_names(name)
    is_counted = _only_counts(name, own) or (_only_counts(column, key) and column != table.id_column)
    if is_counted or (_line_numbers(name, own) is not None and set(own) != set(key)):
        return None
    is_same = name_key(name) == name_key(column) and not is_nameless
    if (rows := _in_order(len(own), table)) is not None and np.array_equal(own[rows], key):
        lines, repeats, is_nameless = rows, own[:0], is_nameless and name != column
    else:
        firsts, known = np.flatnonzero(~pd.Series(own).duplicated() & pd.notna(own)), pd.notna(key)
        lines = np.full(len(key), -1)
        lines[known] = np.r_[firsts, -1][locate_ids(key[known], own[firsts], table.name, what)]
        repeats = own[lines[(lines >= 0) & pd.Series(own).duplicated(keep=False).to_numpy()[lines]]]
    if not is_same and 2 * len(np.unique(lines[lines >= 0])) <= min(len(set(own)), len(set(key))):
        return None
    rank = (
        not is_same,
        is_nameless,
        name == INDEX,
        len(set(key)) < len(key),
        not is_nameless and column != table.id_column,
    )
    return _Reading(rank, name, column, lines, repeats)


def _by_order(labels: Labels, keys: Labels, size: int, table: Table, what: str) -> Indices:
    """Refused wherever the labels allow another reading."""
    rows = np.arange(size)[table.places(size, what)]
    way_out = "If it follows the table's order, give it without them, as an array. Otherwise"
    for name, own in labels.items():
        if (numbers := _line_numbers(name, own)) is None:
            is_foreign = pd.isna(pd.to_numeric(own, errors="coerce")).all() or not (name == INDEX or is_row_names(name))
            is_telling = name == INDEX or is_named_as_id(name, table) or len(set(own)) == size >= TELLING_LINES
            if is_foreign and is_telling and table.id_column:
                raise InputError(
                    f"{what} has labels that {table.name} lacks, such as '{own[0]}'. {way_out} give it the ids of "
                    f"column '{table.id_column}'."
                )
            continue
        ids = [key for column, key in keys.items() if not _only_counts(column, key) and set(key) <= set(own)]
        # Ids that count the table's own rows agree with its order.
        rivals = [key for key in ids if np.ptp(key.astype(float) - rows) > 0]
        if rivals or not np.array_equal(numbers[rows], rows):
            raise InputError(
                f"{what} has nameless labels from {own[0]} to {own[-1]}, which may be ids or only number its lines. "
                f"{way_out} name them as the table's id column, as with `.rename_axis('{table.id_column or 'id'}')`."
            )
    return rows


def lines_of(labels: Labels, size: int, table: Table, what: str) -> tuple[Indices, set[str]]:
    """Each row's line among `size`, and the names of the labels that hold ids."""
    keys = _keys(table, labels) if labels else {}
    pairs = (_reading(*label, *key, table, what) for label in labels.items() for key in keys.items())
    if not (readings := sorted(filter(None, pairs), key=lambda each: (each.rank, (each.lines < 0).sum()))):
        return _by_order(labels, keys, size, table, what), set()
    best, *others = readings
    if len(lacking := pd.unique(keys[best.column][best.lines < 0])):
        raise InputError(
            f"{what} has no answer for {count(len(lacking), 'id')} of {table.name}: {listing(lacking)}. Add them, or "
            "leave those rows out, as with --where."
        )
    if len(best.repeats):
        raise InputError(f"{what} repeats the id {listing(pd.unique(best.repeats), most=3)}. Give each id once.")
    for other in others:
        if other.rank == best.rank and other.lines.min() >= 0 and not np.array_equal(other.lines, best.lines):
            raise InputError(
                f"{what} fits {table.name} in two ways: by '{best.name}' as '{best.column}', and by '{other.name}' "
                f"as '{other.column}'. Keep one column of ids, under the name that the table has for it."
            )
    return best.lines, {each.name for each in (readings if size >= TELLING_LINES else [best])}


def rows_of(values: Any, table: Table, what: str) -> Indices:
    """Each row's place in an array, or in a pandas frame or series by its index."""
    labels = index_labels(values.index) if isinstance(values, pd.DataFrame | pd.Series) else {}
    return lines_of(labels, len(values), table, what)[0]
