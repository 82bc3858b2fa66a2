"""The one reader behind every input: tables, dictionaries, ratings, labels, baselines and arrays."""

import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from anchormap import limits
from anchormap.arrays import Array
from anchormap.files.arrow_files import (
    FEATHER,
    PARQUET,
    Part,
    feather_tables,
    from_frame,
    parquet_parts,
    parquet_tables,
)
from anchormap.files.grids import WORKBOOKS, codec_name, delimited_tables, workbook_tables
from anchormap.files.numbers import unit_key
from anchormap.files.statistical import STATISTICAL, statistical_tables
from anchormap.files.table import Table, as_text
from anchormap.files.vectors import ARRAYS, read_arrays
from anchormap.messages import InputError, listing
from anchormap.options import several
from anchormap.settings import Reading, Rereading, Source

UNREAD = (".zip", ".bz2", ".xz", ".7z", ".rds", ".rda", ".rdata", ".json", ".pkl", ".pickle", ".pdf", *ARRAYS)
PLAINLY = Reading()


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _file_tables(path: Path, reading: Reading) -> Iterator[Table]:
    suffix = path.suffix.lower()
    if suffix in WORKBOOKS:
        return workbook_tables(path, reading.sheet)
    if suffix in PARQUET or path.is_dir():
        return parquet_tables(parquet_parts(path), path.name)
    if suffix in FEATHER:
        return feather_tables(path)
    if suffix in UNREAD:
        raise InputError(f"{path.name} is of a kind that isn't read. Unpack it, or save it as CSV, Excel or Parquet.")
    read = statistical_tables if suffix in STATISTICAL else delimited_tables
    return read(path, reading.encoding and codec_name(reading.encoding))


def _as_told(table: Table, reading: Reading) -> Table:
    """The table with what the user has said of its columns."""
    without = tuple(map(str, several(reading.without))) if isinstance(reading, Rereading) else ()
    real = tuple(map(str, several(reading.real)))
    return replace(table.declaring(reading.codes), real=table.real + real, without=table.without + without)


def read_blocks(source: Source, reading: Reading = PLAINLY, *, name: str = "The table") -> Iterator[Table]:
    """A table in blocks of rows, so that a file larger than memory can be worked through."""
    beside = Reading(encoding=reading.encoding)
    if isinstance(source, Table):
        yield _as_told(source, reading)
    elif not is_path(source):
        index = source.index if isinstance(source, pd.DataFrame) else None
        yield _as_told(replace(from_frame(source, name), index=index, beside=beside), reading)
    elif not (path := Path(source)).exists():
        raise InputError(f"There is no file '{path}'.")
    else:
        try:
            tables = parquet_tables([source], path.name) if isinstance(source, Part) else _file_tables(path, reading)
            for table in tables:
                yield _as_told(replace(table, folders=((path.parent, len(table)),), beside=beside), reading)
        except UnicodeError as error:
            raise InputError(f"{path.name} can't be read: {error}. Name its encoding with --encoding.") from error
        except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
            raise InputError(f"{path.name} can't be read: {error}") from error


def _joined(parts: list[pa.Array]) -> pa.Array:
    if len({part.type for part in parts}) > 1:
        parts = [as_text(part) for part in parts]
    return pa.concat_arrays(parts)


def shared_decimal(tables: Sequence[Table]) -> str | None:
    """The decimal mark of files that are read together."""
    marks = {table.decimal: table.name for table in tables if table.decimal}
    if len(marks) > 1:
        raise InputError(f"{listing(marks.values())} have different decimal marks. Save them alike.")
    return next(iter(marks), None)


def _shared_units(tables: Sequence[Table]) -> dict[str, str]:
    units: dict[str, str] = {}
    for table in tables:
        for name, unit in table.units.items():
            if unit_key(earlier := units.setdefault(tables[0].match(name) or name, unit)) != unit_key(unit):
                raise InputError(f"'{name}' is in {unit} in {table.name}, and in {earlier} before it. Convert one.")
    return units


def stack(tables: Sequence[Table]) -> Table:
    """Tables with the same columns, one below the other."""
    first = tables[0]
    if len(tables) == 1:
        return first
    limits.enforce_shape(first.name, sum(map(len, tables)), len(first.columns))
    for table in tables:
        if absent := [name for name in first.columns if table.match(name) is None]:
            table.find(absent[0], f"which {first.name} has")
    columns = {name: _joined([t.columns[t.match(name) or name] for t in tables]) for name in first.columns}
    labels = {name: own for table in tables for name, own in table.labels.items() if name in columns}
    categories = set(first.categories)
    for name in labels:
        # A column can be wholly labelled in one file and partly in the next, and `encode` numbers each file anew.
        pairs = [(table, table.match(name) or name) for table in tables]
        is_category = all(own in table.categories or own not in table.labels for table, own in pairs)
        columns[name] = _joined([table.as_labels(own) if is_category else table.as_codes(own) for table, own in pairs])
        (categories.add if is_category else categories.discard)(name)
    indexes = [table.index for table in tables if table.index is not None]
    return replace(
        first,
        folders=tuple(run for table in tables for run in table.origins),
        index=indexes[0].append(indexes[1:]) if len(indexes) == len(tables) else None,
        columns=columns,
        nested={
            name: pa.concat_arrays([table.nested[name] for table in tables])
            for name, cells in first.nested.items()
            if all(name in table.nested and table.nested[name].type == cells.type for table in tables)
        },
        decimal=shared_decimal(tables),
        labels=labels,
        units=_shared_units(tables),
        categories=frozenset(categories),
        notices=tuple(dict.fromkeys(n for table in tables for n in table.notices)),
    )


def read_table(source: Source, reading: Reading = PLAINLY, *, name: str = "The table") -> Table:
    """A whole table. `name` is what messages call a frame; a file goes by its own name."""
    table = stack(list(read_blocks(source, reading, name=name)))
    # Arrow would keep the blocks' memory, which numpy can't use.
    pa.default_memory_pool().release_unused()
    return table


def read_tables(sources: Source, reading: Reading = PLAINLY) -> list[Table]:
    """Each of a list of sources, or a single one."""
    if not (sources := sources if isinstance(sources, list | tuple) else [sources]):
        raise InputError("The table is missing: the list is empty.")
    return [read_table(source, reading) for source in sources]


def is_array_file(source: Source) -> bool:
    return Path(source).suffix.lower() in ARRAYS


def read_array(source: Source) -> Array:
    """The file's one array, of any shape. A `.npy` file stays on disk until its rows are asked for."""
    array, *others = (arrays := read_arrays(path := Path(source))).values() or [np.empty(0)]
    if others:
        raise InputError(f"{path.name} holds {listing(arrays)}. Save the one to use as a .npy file.")
    if array.dtype.kind not in "biuf" or array.size == 0 or array.ndim == 0:
        raise InputError(f"{path.name} holds {array.dtype} of shape {array.shape}. Give rows of numbers.")
    return array
