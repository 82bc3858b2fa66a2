"""From rows of cells to a table: its header, and the titles, totals and notes around it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, islice, takewhile
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anchormap import limits
from anchormap.arrays import CELLS_PER_CHUNK
from anchormap.catalogue.codes import Code
from anchormap.files.numbers import GAP_WORDS, level_key, names_unit, split_limit
from anchormap.files.table import PADDING, ROW_NAMES, Table, column_names, is_row_names, tidy_text
from anchormap.messages import InputError, Notice, count, listing

Row = list[str]
Line = TypeVar("Line", bound=Sequence[str])
HEAD_ROWS = 60
COMMENT_ROWS = 1_000
_NUMBER = re.compile(r"[-+($€£]*[\d.,]*\d[\d.,]*(e[-+]?\d+)?[%)]?", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    """Where the table starts: its column names and their units, and how many rows precede its data."""

    names: list[str]
    skip: int
    notices: tuple[Notice, ...]
    units: dict[str, str]


def filled_cells(row: Sequence[str]) -> list[str]:
    return [trimmed for cell in row if (trimmed := cell.strip(PADDING))]


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).strip(PADDING)) is not None


def _is_value(cell: str) -> bool:
    return len(cell) < 40 and _is_number(split_limit(cell.strip(PADDING))[1])


def _header_row(head: Sequence[Row]) -> int:
    """The first row that names nearly every column. Titles and group names fill fewer."""
    filled = [len(filled_cells(row)) for row in head]
    widest = max(filled)
    # pandas and R leave the column of row names unnamed, which in a narrow table is a large share.
    if len(head) > 1 and len(head[0]) == widest == filled[0] + 1 == filled[1] and not filled_cells(head[0][:1]):
        filled[0] += any(map(_is_number, head[1]))
    first = next(at for at, n in enumerate(filled) if n >= max(min(2, widest), 0.75 * widest - 0.5))
    for at in range(first + 1, min(first + 6, len(head))):
        if any(map(_is_number, head[at])) and filled[at] >= filled[first]:
            break
        # A note such as "Exported by, registry", or a row of group names, can be nearly as wide as a narrow table.
        is_apart = not filled[at - 1] or _labels_numbers(head[at], head[at + 1 :])
        if filled[first] < filled[at] == widest and head[first][0].strip() and is_apart:
            return at
    return first


def _labels_numbers(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row is only dashes, or has distinct words above columns that otherwise hold numbers."""
    if set("".join(filled_cells(row))) == {"-"}:
        return True
    columns = map(filled_cells, islice(zip(*below, strict=False), 200))
    numeric = [at for at, cells in enumerate(columns) if len(cells) > 2 and all(map(_is_number, cells))]
    words = filled_cells([row[at] for at in numeric if at < len(row)])
    lower = {cell.strip() for other in below for cell in other}
    new = {word for word in words if word not in lower and level_key(word) not in GAP_WORDS}
    return not any(map(_is_number, row)) and len(new) >= min(2, len(numeric) or 2)


def _bare(cell: str) -> str:
    """A unit without its brackets, or the label that goes before them."""
    found = re.fullmatch(r".*[(\[](.+)[)\]]", text := cell.strip(PADDING))
    return found[1].strip() if found else text


def _form(cell: str) -> str:
    """`P-001` and `Q-002` have one form."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]", lambda letter: "A" if letter[0].isupper() else "a", cell.strip()))


def _is_like_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether any cell has the form of most of those below it, as a first patient's id has."""
    columns = zip(row[:200], map(filled_cells, zip(*below, strict=False)), strict=False)
    return any(2 * [*map(_form, cells)].count(_form(cell)) > len(cells) for cell, cells in columns)


def _is_units_row(row: Row, below: Sequence[Row]) -> bool:
    """Units or labels under the header. One known unit above numbers will do, and so will words above numbers only."""
    if not below or any(map(_is_value, row)):
        return False
    lower, words = {cell.strip() for other in below for cell in other}, {}
    for at, cell in enumerate(row[:200]):
        if filled_cells([cell]) and level_key(cell) not in GAP_WORDS:
            cells = filled_cells([other[at] for other in below if at < len(other)])
            cells = [each for each in cells if level_key(each) not in GAP_WORDS]
            words[at] = 2 * sum(map(_is_value, cells)) > len(cells)
    if any(is_above_numbers and names_unit(_bare(row[at])) for at, is_above_numbers in words.items()):
        return True
    if len(below) < 3 or len(row) < 2 or _is_like_data(row, below):
        return False
    are_new = bool(words) and all(is_above and row[at].strip() not in lower for at, is_above in words.items())
    return are_new or (len(row) > 2 and _labels_numbers(row, below))


def _units(names: Sequence[str], row: Row) -> dict[str, str]:
    """Beside known units, any short word is one too. A label or a type is none."""
    cells = {name: _bare(cell) for name, cell in zip(names, row, strict=False)}
    known = {name: cell for name, cell in cells.items() if names_unit(cell)}
    words = {name: cell for name, cell in cells.items() if re.fullmatch(r"[^\s=]{1,12}", cell)}
    are_units = 2 * len(known) >= len(words := {n: c for n, c in words.items() if level_key(c) not in GAP_WORDS})
    return (words if are_units else {}) | known


def _names_numbers(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row is all words, and has a new one above a column that is mostly numbers."""
    for at, word in enumerate(row[:200]):
        cells = filled_cells([other[at] for other in below if at < len(other)])
        is_new = filled_cells([word]) and word.strip() not in cells and level_key(word) not in GAP_WORDS
        if is_new and 2 * sum(map(_is_number, cells)) > len(cells):
            return not any(map(_is_number, row))
    return False


def is_comment(line: Sequence[str]) -> bool:
    return bool(line) and line[0].startswith("#")


def read_head(lines: Iterator[Line]) -> list[Line]:
    """The first lines or rows, with enough of them below any comments to find the header in."""
    head = list(islice(lines, HEAD_ROWS))
    while HEAD_ROWS <= len(head) < COMMENT_ROWS and is_comment(head[-HEAD_ROWS // 2]) and (more := [*islice(lines, 1)]):
        head += more
    return head


def _comment_rows(head: Sequence[Row]) -> int:
    """How many rows are comments. The last to start with `#` may be the header itself, as numpy writes it."""
    marked = list(takewhile(is_comment, head))
    rest = [row for row in head[len(marked) :] if filled_cells(row)]
    if not marked or not rest:
        return 0
    wide = [len(filled_cells(row)) >= len(filled_cells(rest[0])) and len(row) <= len(rest[0]) for row in marked]
    are_words = sum(wide) > 1 and not any(map(_is_number, rest[0]))
    is_header = wide[-1] and not (are_words or _names_numbers(rest[0], rest[1:]))
    return len(marked) - is_header


def _merged_names(upper: Row, lower: Row, width: int) -> Row | None:
    """The names in a header of two rows, or None if no upper cell spans several lower ones.

    A merged cell has its text in its first cell or, as pandas writes a CSV, in all. A column goes by its lower
    cell if it has one, and by both where that alone is not unique.
    """
    upper, lower = (
        ["" if is_row_names(cell) else cell.strip(PADDING) for cell in row] + [""] * (width - len(row))
        for row in (upper[:width], lower[:width])
    )
    groups = list(accumulate(upper, lambda left, cell: cell or left, initial=""))[1:]
    spans = (
        groups[at - 1]
        and lower[at - 1]
        and lower[at]
        and (not upper[at] or (upper[at] == upper[at - 1] and all(lower[1:])))
        for at in range(1, width)
    )
    if len(filled_cells(upper)) < 2 or not any(spans):
        return None
    names = [name or top for top, name in zip(upper, lower, strict=True)]
    uses = Counter(names)
    return [
        f"{group} {own}" if own and uses[own] > 1 else name
        for group, own, name in zip(groups, lower, names, strict=True)
    ]


def _header(head: Sequence[Row]) -> tuple[Row, int, int]:
    """The column names, and the first and last of the rows that hold them."""
    start = _comment_rows(head)
    at = start + _header_row(head[start:])
    width = max(map(len, head[at : at + 3]))
    for last in range(min(at + 1, len(head) - 1), max(start, at - 3), -1):
        names = _merged_names(head[last - 1], head[last], width)
        if names is None or any(map(_is_number, head[last])) or len(filled_cells(names)) < len(filled_cells(head[at])):
            continue
        # Cells merged downwards leave both rows so empty that the first full row is already data.
        is_above_data = last < at and any(map(_is_number, head[at]))
        if last == at or is_above_data or (last > at and _names_numbers(head[last], head[last + 1 :])):
            is_merged = names[: len(head[last])] != [cell.strip(PADDING) for cell in head[last]]
            return (names, last - 1, last) if is_merged else (list(head[last]), last, last)
    return list(head[at]), at, at


def find_layout(head: Sequence[Row], name: str) -> Header:
    """Find the header among a file's first rows."""
    if not any(map(filled_cells, head)):
        raise InputError(f"{name} is empty.")
    header, first, at = _header(head)
    body = [row for row in head[at + 1 :] if filled_cells(row)]
    limits.enforce_shape(name, 1, len(header))
    notices = []
    if above := [" ".join(cells) for row in head[:first] if (cells := filled_cells(row))]:
        message = f"{name}: skipped {count(len(above), 'line')} above the header."
        notices.append(Notice(Code.LAYOUT, message, f"Skipped: {listing(above, most=2)}."))
    units: Row = []
    if body and len(filled_cells(body[0])) <= len(header) and _is_units_row(body[0], body[1:]):
        at, units = head.index(body[0], at + 1), body.pop(0)
        message = f"{name}: took the row under the header as units or labels."
        notices.append(Notice(Code.LAYOUT, message, f"It holds {listing(filled_cells(units), most=3)}."))
    width = Counter(map(len, body)).most_common(1)[0][0] if body else len(header)
    if width == len(header) + 1 and any(row[-1].strip() for row in body if len(row) == width):
        header.insert(0, ROW_NAMES)
        units = [""] * (len(units) < width) + units
    names = column_names(header)
    return Header(names, at + 1, tuple(notices), _units(names, units))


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
