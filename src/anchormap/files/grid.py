"""From rows of cells, as a text file or a sheet holds them, to the table among them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anchormap import limits
from anchormap.arrays import CELLS_PER_CHUNK
from anchormap.catalogue.codes import Code
from anchormap.files.table import PADDING, ROW_NAMES, Table, column_names, tidy_text
from anchormap.files.words import GAP_WORDS, level_key
from anchormap.messages import InputError, Notice, count, listing

Row = list[str]
HEAD_ROWS = 60
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+($€£]*[\d.,]*\d[\d.,]*(e[-+]?\d+)?[%)]?", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    """Where the table starts: its column names, and how many rows precede its data."""

    names: list[str]
    skip: int
    notices: tuple[Notice, ...]


def _filled(row: Row) -> list[str]:
    return [trimmed for cell in row if (trimmed := cell.strip(PADDING))]


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).strip(PADDING)) is not None


def _number_columns(rows: Sequence[Row]) -> list[int]:
    """The columns in which every filled cell of these rows, and at least three, are numbers."""
    columns = (_filled(list(cells)) for cells in islice(zip(*rows, strict=False), 200))
    return [at for at, cells in enumerate(columns) if len(cells) > 2 and all(map(_is_number, cells))]


def _header_row(head: Sequence[Row]) -> int:
    """The first row that names nearly every column. Titles and group names fill fewer."""
    filled = [len(_filled(row)) for row in head]
    widest = max(filled)
    first = next(at for at, n in enumerate(filled) if n >= max(min(2, widest), 0.75 * widest - 0.5))
    for at in range(first + 1, min(first + 6, len(head))):
        if any(map(_is_number, head[at])) and filled[at] >= filled[first]:
            break
        # A note such as "Exported by, registry", or a row of group names, can be nearly as wide as a narrow table.
        is_apart = not filled[at - 1] or _is_units_row(head[at], head[at + 1 :])
        if filled[first] < filled[at] == widest and head[first][0].strip() and is_apart:
            return at
    return first


def _is_units_row(row: Row, below: Sequence[Row]) -> bool:
    """Units or labels under the header: only dashes, or distinct words above columns that otherwise hold numbers."""
    if set("".join(_filled(row))) == {"-"}:
        return True
    numeric = _number_columns(below)
    words = _filled([row[at] for at in numeric if at < len(row)])
    lower = {cell.strip() for other in below for cell in other}
    new = {word for word in words if word not in lower and level_key(word) not in GAP_WORDS}
    return not any(map(_is_number, row)) and len(new) >= min(2, len(numeric) or 2)


def find_layout(head: Sequence[Row], name: str) -> Header:
    """Find the header among a file's first rows."""
    if not any(map(_filled, head)):
        raise InputError(f"{name} is empty.")
    at = _header_row(head)
    header, body = list(head[at]), [row for row in head[at + 1 :] if _filled(row)]
    limits.enforce_shape(name, 1, len(header))
    notices = []
    if above := [" ".join(cells) for row in head[:at] if (cells := _filled(row))]:
        notices.append(Notice(Code.LAYOUT, f"{name}: skipped {listing(above, most=2)} above the header."))
    if len(body) > 3 and len(body[0]) == len(header) > 2 and _is_units_row(body[0], body[1:]):
        at = head.index(body[0], at + 1)
        units = listing(_filled(body.pop(0)), most=3)
        notices.append(Notice(Code.LAYOUT, f"{name}: skipped a row of units or labels ({units})."))
    width = Counter(map(len, body)).most_common(1)[0][0] if body else len(header)
    if width == len(header) + 1 and any(row[-1].strip() for row in body if len(row) == width):
        header.insert(0, ROW_NAMES)
    return Header(column_names(header), at + 1, tuple(notices))


def _fit(row: Row, width: int, number: int, name: str) -> Row:
    """A row cut or padded to the header's width."""
    if _filled(row[width:]):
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
            if len(block[at]) < width and len(_filled(block[at])) > 1:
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
        filled = _filled(row)
        is_note = len(filled) == 1 < width and (len(row[0].split()) > 3 or row[0].startswith(("#", "```")))
        if not (is_note or (width > 1 and _TOTAL.fullmatch(filled[0]) and _is_unique(table, row, end))):
            break
        dropped.append(filled[0])
        end -= 1
    if not dropped:
        return table
    notice = Notice(Code.LAYOUT, f"{table.name}: skipped {listing(dropped[::-1], most=2)} below the data.")
    return replace(table.take(np.arange(end)), notices=(*table.notices, notice))


def _is_unique(table: Table, row: Row, end: int) -> bool:
    """Whether the row's first word stands nowhere above it, as a real value such as "average" would."""
    word, cells = next(pair for pair in zip(row, table.columns.values(), strict=True) if pair[0])
    return bool(pc.index(cells, word).as_py() == end - 1)


def grid_tables(rows: Iterator[Row], name: str) -> Iterator[Table]:
    """The table in blocks of rows, without titles, empty rows and totals."""
    head = list(islice(rows, HEAD_ROWS))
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
        waiting, notices = Table(name, columns, notices=notices), ()
    if waiting is None:
        raise InputError(f"{name} has a header and no rows.")
    yield _without_footer(waiting)
