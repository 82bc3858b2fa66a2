"""Numbers for each row of a table, from an array, a file, a frame or the table's own columns."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from anchormap.arrays import Array, Matrix, Vector, name_rows
from anchormap.files.array_files import is_array_file, read_array
from anchormap.files.arrow_files import FEATHER, PARQUET
from anchormap.files.reader import is_path, read_table
from anchormap.files.table import Table, is_row_names, is_text
from anchormap.messages import InputError
from anchormap.models.alignment import index_labels, is_named_as_id, lines_of
from anchormap.settings import Source
from anchormap.tables.columns import number_column


def as_array(values: Any) -> Array:
    """Also of a tensor on any device. numpy has no bfloat16, so short floats become single ones."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() and values.element_size() < 4 else values
    return np.asarray(values)


def as_numbers(values: Any, what: str) -> Matrix:
    """An array, a frame or a tensor as floats, in its own precision if it has one."""
    try:
        array = as_array(values)
        return array if array.dtype in (np.float32, np.float64) else array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of numbers: {error}.") from error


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
    if not isinstance(source, str) or is_array_file(source):
        return []
    if table.match(source) is not None:
        return [table.find(source, option)]
    return [] if Path(source).is_file() else table.find_all(source, option)


def is_table(source: Source) -> bool:
    return (
        hasattr(source, "columns") or isinstance(source, pd.Series) or (is_path(source) and not is_array_file(source))
    )


def answers_table(source: Source, table: Table, what: str) -> Table:
    """With the index that pandas has, or saved in the file, apart from the columns."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return replace(read_table(source.reset_index(drop=True), name=what), index=source.index)
    own, suffix = read_table(source, table.beside, name=what), Path(source).suffix.lower() if is_path(source) else ""
    if suffix in PARQUET:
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
    whole = [name for name, own in numbers.items() if not (own % 1 > 0).any() and not np.isin(own, (0, 1)).all()]
    distinct = [name for name in whole if np.isnan(numbers[name]).any() or pd.Index(numbers[name]).is_unique]
    return distinct if len(numbers) > 1 else []


def _joined(own: Table, table: Table, wanted: tuple[str, ...]) -> Answers:
    """Ids and words are no answers. Nor are copies of the table's columns, unless there is nothing else."""
    numbers = {name: numbers_of(own, name) for name in own.columns}
    ids = {name for name in own.named if is_named_as_id(name, table) and not is_row_names(name)}
    ids |= set(own.columns) - set(own.named)
    doubted = set(_doubted({name: numbers[name] for name in own.named})) - set(wanted)
    labels = {name: own.text(name) for name in own.columns if name in ids or name in doubted}
    labels = {name: cells for name, cells in labels.items() if pd.notna(cells).any()}
    indexed = {} if own.index is None else index_labels(own.index)
    lines, held = lines_of(labels | indexed, len(own), table, own.name)
    names = [name for name in own.named if name not in {*ids, *held, *indexed}]

    def is_other(name: str) -> bool:
        values, column = numbers[name][lines], table.match(name)
        is_copy = column is not None and np.allclose(values, numbers_of(table, column), 1e-6, 0, equal_nan=True)
        return is_copy or bool(np.isnan(numbers[name]).all() and name in labels)

    kept = [name for name in names if not is_other(name)] or names
    kept = list(wanted) if wanted and set(wanted) <= set(names) else kept
    values = np.array([numbers[name][lines] for name in kept]).T
    return Answers(values, tuple(kept), tuple(name for name in names if name not in kept))


def read_answers(source: Source, table: Table, option: str, wanted: tuple[str, ...] = ()) -> Answers:
    """From wherever `source` says. A file that has the `wanted` columns gives those, in that order."""
    what = f"The {option.removeprefix('--').replace('-', ' ')}"
    if names := named_columns(source, table, option):
        found = Answers(np.array([numbers_of(table, name) for name in names]).T, tuple(names))
    elif is_table(source):
        found = _joined(source if isinstance(source, Table) else answers_table(source, table, what), table, wanted)
    else:
        values = as_numbers(read_array(source) if is_path(source) else source, what)
        found = Answers(values[table.places(len(values), what)] if values.ndim else values)
    if found.values.ndim not in (1, 2) or found.values.size == 0:
        raise InputError(f"{what} has shape {found.values.shape}. Give a row of numbers for each row.")
    values = found.values.reshape(len(table), -1)
    if (broken := ~np.isfinite(values).all(axis=1)).any():
        raise InputError(f"{what} has a missing, NaN or infinite value for {name_rows(broken)} of {table.name}.")
    return replace(found, values=values)
