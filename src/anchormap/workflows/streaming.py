"""New rows of an explain run, placed a block at a time, so that a file may be larger than memory."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import pandas as pd
from pyarrow import parquet

from anchormap.messages import InputError, Notice
from anchormap.runtime import Runtime
from anchormap.tables.array_files import is_array_file, read_array
from anchormap.tables.binary_files import PARQUET, parquet_parts
from anchormap.tables.reader import read_blocks, read_tables, stack
from anchormap.workflows.placing import Placer

Placed = tuple[pd.DataFrame, list[Notice]]


def _stream(
    placer: Placer, paths: Sequence[Path], start: int, given: dict[str, Any], sheet: str | None, device: str
) -> Iterator[Placed]:
    """Arrays stay on disk, and each block takes its own rows of them."""
    arrays = {
        name: read_array(source) for name, source in given.items() if source is not None and is_array_file(source)
    }
    for block in (block for path in paths for block in read_blocks(path, sheet=sheet)):
        own = {name: array[start : start + len(block)] for name, array in arrays.items()}
        _require_rows(arrays, given, start + len(block), exactly=False)
        yield placer.place(block, **given | own, start=start, device=device)
        start += len(block)
    _require_rows(arrays, given, start, exactly=True)


def _require_rows(arrays: dict[str, Any], given: dict[str, Any], rows: int, *, exactly: bool) -> None:
    for name, array in arrays.items():
        if len(array) < rows or (exactly and len(array) > rows):
            raise InputError(
                f"'{given[name]}' has {len(array):,} rows, and the table has "
                f"{'' if exactly else 'at least '}{rows:,}. They must match."
            )


def _whole_part(placer: Placer, path: Path, start: int, given: dict[str, Any], device: str) -> list[Placed]:
    return list(_stream(placer, [path], start, given, None, device))


def place_files(
    placer: Placer, paths: Sequence[Path], *, embedding: Any, images: Any, sheet: str | None, runtime: Runtime
) -> Iterator[Placed]:
    """The files' rows in order. With a cluster, its workers read the Parquet parts themselves."""
    given = {"embedding": embedding, "images": images}
    files = [source for source in given.values() if source is not None and Path(source).is_file()]
    if not all(map(is_array_file, files)):
        yield placer.place(
            stack(read_tables(list(paths), sheet=sheet)), embedding=embedding, images=images, device=runtime.device
        )
    elif (
        runtime.scheduler
        and not files
        and all(path.is_dir() or (path.suffix.lower() in PARQUET and path.exists()) for path in paths)
    ):
        parts = [part.absolute() for path in paths for part in parquet_parts(path)]
        sizes = {part: rows for part in parts if (rows := parquet.read_metadata(part).num_rows)}
        tasks = [
            (placer, part, start, given, runtime.device)
            for part, start in zip(sizes, accumulate(sizes.values(), initial=0), strict=False)
        ]
        for blocks in runtime.map("Placing parts", _whole_part, tasks):
            yield from blocks
    else:
        yield from runtime.bar("Placing rows", _stream(placer, paths, 0, given, sheet, runtime.device))
