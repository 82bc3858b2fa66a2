"""Frames and Arrow tables, which already know their types, as tables."""

import hashlib
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anchormap import limits
from anchormap.catalogue.codes import Code
from anchormap.files.table import Table, column_names, tidy_text
from anchormap.messages import InputError, Notice, listing
from anchormap.settings import Source


def _decimals(array: pa.Array) -> pa.Array:
    """Floats, unless they would round off whole digits, as of a long id."""
    texts = array.cast(pa.string())
    numbers = texts.cast(pa.float64())
    is_long = pc.any(pc.greater_equal(pc.abs(numbers), 1e15)).as_py()
    return pc.replace_substring_regex(texts, r"\.0+$", "") if is_long else numbers


def _spelled(cell: bytes) -> str:
    """Bytes as their text or, like a packed id, in hex. A picture or the like is told from others by its digest."""
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return (cell if len(cell) <= 32 else hashlib.sha256(cell).digest()).hex()


def _cells(array: pa.Array) -> pa.Array:
    """A column as one of our four kinds: integers, floats, timestamps or text."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        return _cells(array.dictionary).take(array.indices)
    if pa.types.is_integer(kind):
        return array
    if pa.types.is_decimal(kind):
        return _decimals(array)
    if pa.types.is_floating(kind):
        numbers = array.cast(pa.float64())
        return pc.if_else(pc.is_nan(numbers), None, numbers)
    if pa.types.is_duration(kind):
        return pc.divide(array.cast(pa.duration("s"), safe=False).cast(pa.int64()), 86_400.0)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return array.cast(pa.timestamp("s", getattr(kind, "tz", None)), safe=False)
    if "binary" in str(kind):
        array = pa.array([None if cell is None else _spelled(cell) for cell in array.to_pylist()], pa.string())
    return tidy_text(array)


def _table(name: str, header: list[object], arrays: list[pa.Array | pa.ChunkedArray]) -> Table:
    names = column_names(header)
    rows = len(arrays[0]) if arrays else 0
    if rows == 0:
        raise InputError(f"{name} has no rows.")
    limits.enforce_shape(name, rows, len(names))
    whole = (array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array for array in arrays)
    stored = (array.storage if isinstance(array, pa.ExtensionArray) else array for array in whole)
    given = dict(zip(names, stored, strict=True))
    nested = tuple(column for column, array in given.items() if pa.types.is_nested(array.type))
    pairs = [(column, array) for column, array in given.items() if column not in nested]
    if not pairs:
        raise InputError(f"Column '{nested[0]}' holds lists or records. Give each value a column of its own.")
    notices = (Notice(Code.LEFT_OUT, f"{name}: left out the lists or records in {listing(nested)}."),) if nested else ()
    categories = frozenset(column for column, array in pairs if pa.types.is_dictionary(array.type))
    units = {column: "days" for column, array in pairs if pa.types.is_duration(array.type)}
    columns = {column: _cells(array) for column, array in pairs}
    return Table(name, columns, categories=categories, notices=notices, nested=nested, units=units)


def from_arrow(data: pa.Table | pa.RecordBatch, name: str) -> Table:
    """An Arrow table or batch as a table."""
    return _table(name, data.schema.names, data.columns)


def _series_array(series: pd.Series) -> pa.Array | pa.ChunkedArray:
    if isinstance(series.dtype, pd.CategoricalDtype) and series.cat.categories.dtype.kind == "O":
        series = series.map(str, na_action="ignore").astype("category")
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if pd.isna(cell) is True else str(cell) for cell in series], pa.string())


def from_frame(data: Source, name: str) -> Table:
    """A pandas or polars frame, an Arrow table, a mapping of columns or an array as a table."""
    if isinstance(data, pd.Series | Mapping | np.ndarray):
        try:
            data = pd.DataFrame(data)
        except ValueError as error:
            raise InputError(f"{name} is not a table: {error}.") from error
    if isinstance(data, pd.DataFrame):
        if any(level is not None and level not in data.columns for level in data.index.names):
            data = data.reset_index()
        return _table(name, list(data.columns), [_series_array(series) for _, series in data.items()])
    if hasattr(data, "__arrow_c_stream__"):
        return from_arrow(pa.table(data), name)
    raise InputError(f"{name} is of type {type(data).__name__}. Give a data frame or a file's path.")
