"""Parquet and Feather files."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import parquet

from anchormap import limits
from anchormap.arrays import CELLS_PER_CHUNK
from anchormap.files.frames import from_arrow
from anchormap.files.table import Table
from anchormap.messages import InputError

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
