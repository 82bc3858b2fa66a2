"""A model's answers for each row of a table, joined by id wherever they hold the table's ids.

A line's labels are its columns that could be ids, and its pandas index. A row's keys are the same of the table.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anchormap import limits
from anchormap.arrays import Array, Indices, Matrix, Vector, name_rows
from anchormap.files.arrow_files import FEATHER, PARQUET, from_frame
from anchormap.files.reader import is_array_file, is_path, read_array, read_table
from anchormap.files.table import Table, is_row_names, is_text, name_key
from anchormap.files.vectors import as_array
from anchormap.messages import InputError, count, listing
from anchormap.settings import Source
from anchormap.tables.columns import number_column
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
        return name in (table.id_column, table.item_column) or (
            may_be and pc.count_distinct(cells).as_py() == len(table)
        )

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


def _readings(labels: Labels, keys: Labels, table: Table, what: str) -> list[_Reading]:
    """The plainest first, unless two are as plain and disagree."""
    pairs = (_reading(*label, *key, table, what) for label in labels.items() for key in keys.items())
    readings = sorted(filter(None, pairs), key=lambda each: (each.rank, (each.lines < 0).sum()))
    for best, other in product(readings[:1], readings[1:]):
        is_rival = other.rank == best.rank and np.array_equal(other.lines < 0, best.lines < 0)
        if is_rival and not np.array_equal(other.lines, best.lines):
            raise InputError(
                f"{what} fits {table.name} in two ways: by '{best.name}' as '{best.column}', and by '{other.name}' "
                f"as '{other.column}'. Keep one column of ids, under the name that the table has for it."
            )
    return readings


class Pairs(NamedTuple):
    """`rows` of the table, rising, each beside one of its `lines`; and the names of the labels that hold ids."""

    rows: Indices
    lines: Indices
    held: set[str]


def _refuse_shift(own: Array, key: Array, what: str, table: Table) -> None:
    """Ids counted from 0 on one side and from 1 on the other would give all but one row their neighbour's line."""
    ours, theirs = (np.unique(pd.to_numeric(each, errors="coerce")) for each in (key, own))
    if len(ours) == len(theirs) > 1 and {ours[0], theirs[0]} == {0, 1} and (np.abs(ours - theirs) == 1).all():
        raise InputError(
            f"{what} counts its ids from {theirs[0]:g}, and {table.name} from {ours[0]:g}. Number them alike."
        )


def pairs_of(labels: Labels, size: int, table: Table, what: str, *, are_bags: bool = False) -> Pairs:
    """Each row has one line among `size` or, if they `are_bags`, any number."""
    keys, every = _keys(table, labels) if labels else {}, np.arange(len(table))
    if are_bags and labels and table.item_column:
        keys = {table.item_column: keys[table.item_column]}
    if not (readings := _readings(labels, keys, table, what)):
        return Pairs(every, _by_order(labels, keys, size, table, what), set())
    best, held = readings[0], {each.name for each in readings[: None if size >= TELLING_LINES else 1]}
    own, key, rows = labels[best.name], keys[best.column], every[best.lines >= 0]
    if len(lacking := pd.unique(key[best.lines < 0])):
        if not are_bags or not len(rows):
            raise InputError(
                f"{what} has no answer for {count(len(lacking), 'id')} of {table.name}: {listing(lacking)}. It has "
                f"{listing(pd.unique(own), most=3)}. Add them, or leave those rows out, as with --where."
            )
        _refuse_shift(own, key, what, table)
    if not len(best.repeats):
        return Pairs(rows, best.lines[rows], held)
    if not are_bags:
        raise InputError(f"{what} repeats the id {listing(pd.unique(best.repeats), most=3)}. Give each id once.")
    both = pd.DataFrame({"key": key[rows], "row": rows}).merge(pd.DataFrame({"key": own, "line": np.arange(size)}))
    rows, lines = both.sort_values(["row", "line"])[["row", "line"]].to_numpy().T
    return Pairs(rows, lines, held)


def rows_of(values: Any, table: Table, what: str) -> Indices:
    """Each row's place in an array, or in a pandas frame or series by its index."""
    labels = index_labels(values.index) if isinstance(values, pd.DataFrame | pd.Series) else {}
    return pairs_of(labels, len(values), table, what).lines


def as_numbers(values: Any, what: str) -> Matrix:
    """An array, a frame or a tensor as floats, in its own precision if it has one."""
    try:
        array = as_array(values)
        return array if array.dtype in (np.float32, np.float64) else array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of numbers: {error}.") from error


def read_matrix(source: Source, what: str) -> Matrix:
    """A `.npy` file is measured while it is still on disk."""
    if is_path(source):
        source = read_array(source)
        limits.enforce(what, source.size, limits.CELLS, "cells")
    return as_numbers(source, what)


def numbers_of(table: Table, name: str) -> Vector:
    """True is 1."""
    cells = table.columns[name]
    if pa.types.is_floating(cells.type):
        return cells.to_numpy(zero_copy_only=False)
    if is_text(cells) and str(cells[0]).lower() in ("true", "false"):
        return pd.Series(table.text(name)).str.lower().map({"true": 1, "false": 0}).to_numpy(float)
    return number_column(table, name).values


def named_columns(source: Source, table: Table, option: str) -> list[str]:
    """The columns that `source` names, if it is a name, a pattern or a list of them."""
    if isinstance(source, list | tuple) and source and all(isinstance(each, str) for each in source):
        return table.find_all(source, option)
    if not isinstance(source, str) or is_array_file(source) or source in table.nested:
        return []
    if table.match(source) is not None:
        return [table.find(source, option)]
    return [] if Path(source).exists() else table.find_all(source, option)


def is_table(source: Source) -> bool:
    return (
        hasattr(source, "columns") or isinstance(source, pd.Series) or (is_path(source) and not is_array_file(source))
    )


def answers_table(source: Source, table: Table, what: str) -> Table:
    """With the index that pandas has, or saved in the file, apart from the columns."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return replace(read_table(source.reset_index(drop=True), name=what), index=source.index)
    own, suffix = read_table(source, table.beside, name=what), Path(source).suffix.lower() if is_path(source) else ""
    if suffix in PARQUET and Path(source).is_file():
        return replace(own, index=pd.read_parquet(source, columns=[]).index)
    return replace(own, index=pd.read_feather(source).index) if suffix in FEATHER else own


@dataclass(frozen=True)
class Answers:
    """`values` is (the table's rows, width). Columns have `names` if they came with them, and those `left_out` held
    no answers."""

    values: Matrix
    names: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()


def _doubted(numbers: dict[str, Vector]) -> list[str]:
    """The columns that may be ids by their values: words, and whole numbers that all differ and are no chances."""
    whole = [
        name for name, own in numbers.items() if not (own > np.floor(own)).any() and not np.isin(own, (0, 1)).all()
    ]
    distinct = [name for name in whole if np.isnan(numbers[name]).any() or pd.Index(numbers[name]).is_unique]
    return distinct if len(numbers) > 1 else []


def joined(own: Table, table: Table, wanted: tuple[str, ...] = (), *, are_bags: bool = False) -> tuple[Answers, Pairs]:
    """Ids and words are no answers. Nor are copies of the table's columns, unless there is nothing else.

    If the `wanted` columns are there, it gives those, in that order.
    """
    numbers = {name: numbers_of(own, name) for name in own.columns}
    ids = {name for name in own.named if is_named_as_id(name, table) and not is_row_names(name)}
    ids |= set(own.columns) - set(own.named)
    doubted = set(_doubted({name: numbers[name] for name in own.named})) - set(wanted)
    labels = {name: own.text(name) for name in own.columns if name in ids or name in doubted}
    labels = {name: cells for name, cells in labels.items() if pd.notna(cells).any()}
    indexed = {} if own.index is None else index_labels(own.index)
    rows, lines, held = pairs = pairs_of(labels | indexed, len(own), table, own.name, are_bags=are_bags)
    names = [name for name in own.named if name not in {*ids, *held, *indexed}]

    def is_other(name: str) -> bool:
        values, column = numbers[name][lines], table.match(name)
        is_copy = column is not None and np.allclose(values, numbers_of(table, column)[rows], 1e-6, 0, equal_nan=True)
        return is_copy or bool(np.isnan(numbers[name]).all() and name in labels)

    kept = [name for name in names if not is_other(name)] or names
    kept = list(wanted) if wanted and set(wanted) <= set(names) else kept
    values = np.array([numbers[name][lines] for name in kept]).T
    return Answers(values, tuple(kept), tuple(name for name in names if name not in kept)), pairs


def read_answers(source: Source, table: Table, option: str) -> Answers:
    """From wherever `source` says."""
    what = f"The {option.removeprefix('--').replace('-', ' ')}"
    if names := named_columns(source, table, option):
        found = Answers(np.array([numbers_of(table, name) for name in names]).T, tuple(names))
    elif is_table(source):
        found = joined(source if isinstance(source, Table) else answers_table(source, table, what), table)[0]
    else:
        values = read_matrix(source, what)
        found = Answers(values[table.places(len(values), what)] if values.ndim else values)
    if found.values.ndim not in (1, 2) or found.values.size == 0:
        raise InputError(f"{what} has shape {found.values.shape}. Give a row of numbers for each row.")
    values = found.values.reshape(len(table), -1)
    if (broken := ~np.isfinite(values).all(axis=1)).any():
        raise InputError(f"{what} has a missing, NaN or infinite value for {name_rows(broken)} of {table.name}.")
    return replace(found, values=values)
