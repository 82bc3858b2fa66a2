"""Parquet and Feather files, and frames: the sources that already know their types."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from anchormap import limits
from anchormap.arrays import CELLS_PER_CHUNK
from anchormap.catalogue.codes import Code
from anchormap.files.table import ROW_NAMES, Table, column_names, tidy_text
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


def holds_vectors(cells: pa.Array) -> bool:
    """Lists of floats, or lists of those."""
    kind = cells.type
    while hasattr(kind, "value_type"):
        kind = kind.value_type
    return bool(pa.types.is_floating(kind))


def _table(name: str, header: list[object], arrays: list[pa.Array | pa.ChunkedArray]) -> Table:
    names = column_names(header)
    rows = len(arrays[0]) if arrays else 0
    if rows == 0:
        raise InputError(f"{name} has no rows.")
    limits.enforce_shape(name, rows, len(names))
    whole = (array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array for array in arrays)
    stored = (array.storage if isinstance(array, pa.ExtensionArray) else array for array in whole)
    given = dict(zip(names, stored, strict=True))
    nested = {column: array for column, array in given.items() if pa.types.is_nested(array.type)}
    pairs = [(column, array) for column, array in given.items() if column not in nested]
    # Lists of floats are vectors, which nobody expects to be a feature.
    others = [column for column, array in nested.items() if not holds_vectors(array)]
    if others and not pairs:
        raise InputError(f"Column '{others[0]}' holds lists or records. Give each value a column of its own.")
    pairs = pairs or [(ROW_NAMES, pa.nulls(rows))]
    notices = (Notice(Code.LEFT_OUT, f"{name}: left out the lists or records in {listing(others)}."),) if others else ()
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


PARQUET, FEATHER = (".parquet", ".pq"), (".feather", ".arrow", ".ipc")
HIVE_GAP = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Part:
    """A Parquet file, and the columns that its folders' names give it, as `site=A/` does."""

    path: Path
    keys: dict[str, str | None]

    def __fspath__(self) -> str:
        return str(self.path)


def _is_part(path: Path, folder: Path) -> bool:
    """Writers keep unfinished parts and their own notes under names that start with `_` or a dot."""
    if not path.is_file() or any(name.startswith(("_", ".")) for name in path.relative_to(folder).parts):
        return False
    with path.open("rb") as stream:
        return path.suffix.lower() in PARQUET or stream.read(4) == b"PAR1"


def _keys(path: Path, folder: Path) -> dict[str, str | None]:
    pairs = (name.split("=", 1) for name in path.parent.relative_to(folder).parts if "=" in name)
    return {unquote(key): None if value == HIVE_GAP else unquote(value) for key, value in pairs}


def parquet_parts(path: Path) -> list[Part]:
    """A file, or the parts in a folder. Each is read by its own schema, where a dataset would impose the first's."""
    if not path.is_dir():
        return [Part(path, {})]
    if not (found := {each: _keys(each, path) for each in sorted(path.rglob("*")) if _is_part(each, path)}):
        raise InputError(f"'{path}' is a folder without Parquet files. Give a table's file.")
    gaps = dict.fromkeys(key for keys in found.values() for key in keys)
    return [Part(each, gaps | keys) for each, keys in found.items()]


def _with_keys(batch: pa.RecordBatch, part: Part) -> pa.RecordBatch:
    for key, value in part.keys.items():
        if key not in batch.schema.names:
            batch = batch.append_column(key, pa.repeat(pa.scalar(value, pa.string()), len(batch)))
    return batch


def _with_index(batches: Iterable[pa.RecordBatch], schema: pa.Schema, rows: int) -> Iterator[pa.RecordBatch]:
    """pandas stores the row numbers of a filtered frame as a column, but a named index that counts up as a note."""
    ranges = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in (schema.pandas_metadata or {}).get("index_columns", ())
        if isinstance(index, dict) and index.get("name") not in (None, *schema.names)
    }
    done = 0
    for batch in filter(len, batches):
        own = batch.select([name for name in batch.schema.names if not name.startswith("__index_level_")])
        for name, numbers in ranges.items():
            if len(numbers) == rows:
                own = own.add_column(0, name, pa.array(numbers[done : done + len(batch)]))
        done += len(batch)
        yield own


def parquet_tables(parts: Sequence[Part], name: str) -> Iterator[Table]:
    """The shape is read from the footers first, so that a file past a limit is never unpacked."""
    rows = size = 0
    for part in parts:
        footer = parquet.read_metadata(part.path)
        rows += footer.num_rows
        size += sum(footer.row_group(at).total_byte_size for at in range(footer.num_row_groups))
        limits.enforce_shape(name, rows, footer.num_columns + len(part.keys))
        limits.enforce(name, size, limits.UNPACKED_BYTES, "bytes unpacked")
    if rows == 0:
        raise InputError(f"{name} has no rows.")
    for part in parts:
        with parquet.ParquetFile(part.path) as file:
            batches = file.iter_batches(max(2_000, 2 * CELLS_PER_CHUNK // file.metadata.num_columns))
            for batch in _with_index(batches, file.schema_arrow, file.metadata.num_rows):
                yield from_arrow(_with_keys(batch, part), name)


def feather_tables(path: Path) -> Iterator[Table]:
    with pa.memory_map(str(path)) as source:
        first_column = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(included_fields=[0]))
        reader, rows = pa.ipc.open_file(source), 0
        for at in range(reader.num_record_batches):
            limits.enforce_shape(path.name, rows := rows + len(first_column.get_batch(at)), len(reader.schema))
        if rows == 0:
            raise InputError(f"{path.name} has no rows.")
        batches = map(reader.get_batch, range(reader.num_record_batches))
        yield from (from_arrow(batch, path.name) for batch in _with_index(batches, reader.schema, rows))
