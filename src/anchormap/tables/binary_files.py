"""Parquet and Feather files, and those of Stata, SPSS and SAS."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from anchormap import limits
from anchormap.arrays import CELLS_PER_CHUNK
from anchormap.messages import InputError, import_extra
from anchormap.tables.frames import from_arrow, from_frame
from anchormap.tables.table import Table

PARQUET, FEATHER = (".parquet", ".pq"), (".feather", ".arrow", ".ipc")
STATISTICAL = {".dta": "read_dta", ".sav": "read_sav", ".zsav": "read_sav", ".por": "read_por"}
STATISTICAL |= {".sas7bdat": "read_sas7bdat", ".xpt": "read_xport"}


def parquet_parts(path: Path) -> list[Path]:
    """A file, or the parts in a folder."""
    parts = sorted(each for each in path.rglob("*") if each.suffix.lower() in PARQUET) if path.is_dir() else [path]
    if not parts:
        raise InputError(f"'{path}' is a folder without Parquet files. Give a table's file.")
    return parts


def _without_index(batch: Any) -> Any:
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


def _labelled(values: pd.Series, labels: dict[Any, str]) -> pd.Series:
    """Value labels make categories. A measurement with a label or two, such as 99 for "refused", becomes
    numbers among words, which are then reported and read as gaps."""
    named = values.map(
        lambda value: labels.get(value, f"{value:.15g}" if isinstance(value, float) else value), "ignore"
    )
    return named.astype("category") if values.dropna().isin(list(labels)).all() else named


def statistical_tables(path: Path) -> Iterator[Table]:
    """SAS keeps value labels in a catalogue, which is read if it lies beside the file."""
    readstat = import_extra("pyreadstat", "readstat")
    read = getattr(readstat, STATISTICAL[path.suffix.lower()])
    try:
        about = read(str(path), metadataonly=True)[1]
        limits.enforce_shape(path.name, about.number_rows or 1, about.number_columns)
        frame, about = read(str(path))
        labels = dict(about.variable_value_labels)
        for catalogue in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
            if path.suffix.lower() in (".sas7bdat", ".xpt") and catalogue.exists():
                formats = readstat.read_sas7bcat(str(catalogue))[1].value_labels
                labels |= {name: formats[kind] for name, kind in about.variable_to_label.items() if kind in formats}
    except (readstat.ReadstatError, readstat.PyreadstatError) as error:
        raise InputError(f"{path.name} can't be read: {error}.") from error
    yield from_frame(frame.assign(**{name: _labelled(frame[name], own) for name, own in labels.items()}), path.name)
