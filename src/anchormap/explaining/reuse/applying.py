"""New rows of an explain run, placed a block at a time, so that a file may be larger than memory."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import pandas as pd
from pyarrow import parquet

from anchormap.arrays import Array
from anchormap.explaining.explained import Explained, FittedAnchors
from anchormap.explaining.settings import NewRows
from anchormap.files.arrow_files import PARQUET, Part, parquet_parts
from anchormap.files.reader import is_array_file, read_array, read_blocks, read_tables, stack
from anchormap.files.table import Table
from anchormap.messages import InputError, Notice, listing
from anchormap.models.model import Request
from anchormap.runtime import Runtime
from anchormap.settings import Source
from anchormap.tables.rereading import Tally, drift_notices, judge_units, tally_table

Placed = tuple[pd.DataFrame, list[Notice]]
_Block = tuple[Placed, list[Tally]]


def _place(fitted: FittedAnchors, table: Table, given: NewRows, start: int, device: str) -> _Block:
    return fitted.place(Request(table), given, start, device), tally_table(table, fitted.reader.codings)


def _require_rows(arrays: Mapping[object, Array], rows: int, *, exactly: bool) -> None:
    for path, array in arrays.items():
        if len(array) < rows or (exactly and len(array) > rows):
            raise InputError(
                f"'{path}' has {len(array):,} rows, and the table has "
                f"{'' if exactly else 'at least '}{rows:,}. They must match."
            )


def _stream(
    fitted: FittedAnchors, paths: Sequence[Path | Part], start: int, given: NewRows, device: str
) -> Iterator[_Block]:
    """Arrays stay on disk, and each block takes its own rows of them."""
    sources = (given.embedding, given.images)
    arrays = {source: read_array(source) for source in sources if source is not None and is_array_file(source)}
    for block in (block for path in paths for block in read_blocks(path, given)):
        _require_rows(arrays, start + len(block), exactly=False)
        embedding, images = (arrays[each][start : start + len(block)] if each in arrays else each for each in sources)
        yield _place(fitted, block, replace(given, embedding=embedding, images=images), start, device)
        start += len(block)
    _require_rows(arrays, start, exactly=True)


def _whole_part(fitted: FittedAnchors, part: Part, start: int, given: NewRows, device: str) -> list[_Block]:
    return list(_stream(fitted, [part], start, given, device))


def _blocks(fitted: FittedAnchors, paths: Sequence[Path], given: NewRows, runtime: Runtime) -> Iterator[_Block]:
    files = [source for source in (given.embedding, given.images) if source is not None and Path(source).is_file()]
    are_parquet = all(path.is_dir() or (path.suffix.lower() in PARQUET and path.exists()) for path in paths)
    if (
        not all(map(is_array_file, files))
        or (given.embedding and Path(given.embedding).exists() and Path(given.embedding).suffix.lower() != ".npy")
        or given.curves is not None
        or (given.log_risk and Path(given.log_risk).is_file())
    ):
        yield _place(fitted, stack(read_tables(list(paths), given)), given, 0, runtime.device)
    elif runtime.scheduler and are_parquet and not files:
        parts = [part for path in paths for part in parquet_parts(path.absolute())]
        sizes = [parquet.read_metadata(part.path).num_rows for part in parts]
        starts = accumulate(sizes, initial=0)
        tasks = [
            (fitted, part, start, given, runtime.device)
            for part, size, start in zip(parts, sizes, starts, strict=False)
            if size
        ]
        for blocks in runtime.map("Placing parts", _whole_part, tasks):
            yield from blocks
    else:
        yield from runtime.bar("Placing rows", _stream(fitted, paths, 0, given, runtime.device))


def place_whole(result: Explained, table: Table, source: Source, given: NewRows) -> Placed:
    """What `apply` gives for a table that is held whole."""
    later = result.fitted.input.later(table, given, result.summary["settings"])
    drift = judge_units(later.table, result.fitted.given_codings, same_units=given.same_units)
    lines, notices = result.fitted.place(Request(later.table, source=source), given)
    return later.marked(lines), [*later.notices, *drift, *notices]


def place_files(result: Explained, paths: Sequence[Path], given: NewRows, runtime: Runtime) -> Iterator[Placed]:
    """The files' rows in order. With a cluster, its workers read the Parquet parts themselves.

    Units are judged on all the rows, so a refusal or a warning about them comes with the last block.
    """
    if not (fitted := result.fitted).input.is_streamed:
        yield place_whole(result, stack(read_tables(list(paths), given)), None, given)
        return
    fitted.input.require_own(given)
    codings, waiting = fitted.reader.codings, None
    tallies = [Tally()] * len(codings)
    for placed, own in _blocks(fitted, paths, given, runtime):
        if waiting is not None:
            yield waiting
        waiting, tallies = placed, [first + second for first, second in zip(tallies, own, strict=True)]
    if waiting is not None:
        name = listing((path.name for path in paths), most=4, quote=False)
        yield waiting[0], [*drift_notices(name, codings, tallies, same_units=given.same_units), *waiting[1]]
