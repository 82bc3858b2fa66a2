"""Parquet and Feather files."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from anchormap import limits
from anchormap.arrays import CELLS_PER_CHUNK
from anchormap.files.frames import from_arrow
from anchormap.files.table import Table
from anchormap.messages import InputError

PARQUET, FEATHER = (".parquet", ".pq"), (".feather", ".arrow", ".ipc")


def parquet_parts(path: Path) -> list[Path]:
    """A file, or the parts in a folder."""
    parts = sorted(each for each in path.rglob("*") if each.suffix.lower() in PARQUET) if path.is_dir() else [path]
    if not parts:
        raise InputError(f"'{path}' is a folder without Parquet files. Give a table's file.")
    return parts


def _without_index(batch: pa.RecordBatch) -> pa.RecordBatch:
    """pandas stores the row numbers of a filtered frame as a column."""
    return batch.select([name for name in batch.schema.names if not name.startswith("__index_level_")])


def parquet_tables(path: Path) -> Iterator[Table]:
    """The shape is read from the footers first, so that a file past a limit is never unpacked."""
    parts, rows, size = parquet_parts(path), 0, 0
    for footer in map(parquet.read_metadata, parts):
        rows += footer.num_rows
        size += sum(footer.row_group(at).total_byte_size for at in range(footer.num_row_groups))
        limits.enforce_shape(path.name, rows, footer.num_columns)
        limits.enforce(path.name, size, limits.UNPACKED_BYTES, "bytes unpacked")
    if rows == 0:
        raise InputError(f"{path.name} has no rows.")
    for part in parts:
        with parquet.ParquetFile(part) as file:
            batches = file.iter_batches(max(2_000, 2 * CELLS_PER_CHUNK // file.metadata.num_columns))
            yield from (from_arrow(_without_index(batch), path.name) for batch in batches if len(batch))


def feather_tables(path: Path) -> Iterator[Table]:
    with pa.memory_map(str(path)) as source:
        first_column = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(included_fields=[0]))
        reader, rows = pa.ipc.open_file(source), 0
        for at in range(reader.num_record_batches):
            limits.enforce_shape(path.name, rows := rows + len(first_column.get_batch(at)), len(reader.schema))
        if rows == 0:
            raise InputError(f"{path.name} has no rows.")
        batches = map(reader.get_batch, range(reader.num_record_batches))
        yield from (from_arrow(_without_index(batch), path.name) for batch in batches if len(batch))
