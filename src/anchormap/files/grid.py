"""From rows of cells, as a text file or a sheet holds them, to the table among them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anchormap import limits
from anchormap.arrays import CELLS_PER_CHUNK
from anchormap.catalogue.codes import Code
from anchormap.files.header import Header, Row, filled_cells, find_layout, read_head
from anchormap.files.table import Table, tidy_text
from anchormap.messages import InputError, Notice, count, listing

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)


def _fit(row: Row, width: int, number: int, name: str) -> Row:
    """A row cut or padded to the header's width."""
    if filled_cells(row[width:]):
        raise InputError(
            f"Row {number:,} of {name} has {len(row)} fields and the header has {width}: "
            f"{listing(row, most=4)}. Put quotes around any cell that holds the separator."
        )
    return row[:width] + [""] * (width - len(row))


def _blocks(rows: Iterator[Row], layout: Header, name: str) -> Iterator[tuple[pa.Array, list[int]]]:
    """Tidy cells in row order, a block at a time, with the numbers of the rows that were short."""
    width, done = len(layout.names), layout.skip
    while block := list(islice(rows, max(1, CELLS_PER_CHUNK // 4 // width))):
        short = []
        for at in [at for at, row in enumerate(block) if len(row) != width]:
            if len(block[at]) < width and len(filled_cells(block[at])) > 1:
                short.append(done + at + 1)
            block[at] = _fit(block[at], width, done + at + 1, name)
        done += len(block)
        limits.enforce_shape(name, done - layout.skip, width)
        yield tidy_text(pa.array(list(chain.from_iterable(block)), pa.string())), short


def _without_footer(table: Table) -> Table:
    """Drop a totals row, and notes that fill only the first column, from the end."""
    end, dropped, width = len(table), [], len(table.columns)
    while end > max(1, len(table) - 20):
        row = [cells[end - 1].as_py() or "" for cells in table.columns.values()]
        filled = filled_cells(row)
        is_note = len(filled) == 1 < width and (len(row[0].split()) > 3 or row[0].startswith(("#", "```")))
        if not (is_note or (width > 1 and _TOTAL.fullmatch(filled[0]) and _is_unique(table, row, end))):
            break
        dropped.append(filled[0])
        end -= 1
    if not dropped:
        return table
    message = f"{table.name}: skipped {count(len(dropped), 'line')} of totals or notes below the data."
    notice = Notice(Code.LAYOUT, message, f"Skipped: {listing(dropped[::-1], most=2)}.")
    return replace(table.take(np.arange(end)), notices=(*table.notices, notice))


def _is_unique(table: Table, row: Row, end: int) -> bool:
    """Whether the row's first word stands nowhere above it, as a real value such as "average" would."""
    word, cells = next(pair for pair in zip(row, table.columns.values(), strict=True) if pair[0])
    return bool(pc.index(cells, word).as_py() == end - 1)


def grid_tables(rows: Iterator[Row], name: str) -> Iterator[Table]:
    """The table in blocks of rows, without titles, empty rows and totals."""
    head = read_head(rows)
    layout = find_layout(head, name)
    width, notices = len(layout.names), layout.notices
    waiting = None
    for cells, short in _blocks(chain(head[layout.skip :], rows), layout, name):
        starts = np.flatnonzero(cells.is_valid().to_numpy(zero_copy_only=False).reshape(-1, width).any(1))
        if short:
            where = f"{count(len(short), 'row')} ({listing(short, most=3, quote=False)})"
            message = f"{name}: {where} ended early, so the last columns count as missing there."
            notices += (Notice(Code.SHORT_ROWS, message),)
        if not (size := len(starts)):
            continue
        by_column = cells.take((starts * width + np.arange(width)[:, None]).ravel())
        columns = {column: by_column.slice(at * size, size) for at, column in enumerate(layout.names)}
        if waiting is not None:
            yield waiting
        waiting, notices = Table(name, columns, notices=notices, units=layout.units), ()
    if waiting is None:
        raise InputError(f"{name} has a header and no rows.")
    yield _without_footer(waiting)
