"""From rows of cells to a table: its header, and the titles, totals and notes around it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain, islice, takewhile, zip_longest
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
# So many columns show what kind a row is, however wide the table.
JUDGED_COLUMNS = 200
_NUMBER = re.compile(r"[-+($€£]*[\d.,]*\d[\d.,]*(e[-+]?\d+)?[%)]?", re.IGNORECASE)


def filled_cells(row: Sequence[str]) -> list[str]:
    return [trimmed for cell in row if (trimmed := cell.strip(PADDING))]


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).strip(PADDING)) is not None


def _is_value(cell: str) -> bool:
    return len(cell) < 40 and _is_number(split_limit(cell.strip(PADDING))[1])


def _is_stated(cell: str) -> bool:
    return bool(cell.strip(PADDING)) and level_key(cell) not in GAP_WORDS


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


def _number_columns(rows: Sequence[Row]) -> list[int]:
    """The columns that hold mostly numbers, gaps aside."""
    columns = islice(zip_longest(*rows, fillvalue=""), JUDGED_COLUMNS)
    stated = ([cell for cell in column if _is_stated(cell)] for column in columns)
    return [at for at, cells in enumerate(stated) if 2 * sum(map(_is_value, cells)) > len(cells)]


def _headings(row: Row, below: Sequence[Row]) -> list[str]:
    """The one sign that a row is no data: it has no number, and above numbers it has words that never recur."""
    if any(map(_is_number, row)):
        return []
    lower = {cell.strip() for other in below for cell in other}
    words = (row[at].strip() for at in _number_columns(below) if at < len(row))
    return [word for word in words if _is_stated(word) and word not in lower]


def _labels_numbers(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row is only dashes, or has so many headings that they are no stray word in a row of data."""
    if set("".join(filled_cells(row))) == {"-"}:
        return True
    return len(below) > 2 and len(set(_headings(row, below))) >= min(2, len(_number_columns(below)) or 2)


def _bare(cell: str) -> str:
    """A unit without its brackets, or the label that goes before them."""
    found = re.fullmatch(r".*[(\[](.+)[)\]]", text := cell.strip(PADDING))
    return found[1].strip() if found else text


def _form(cell: str) -> str:
    """`P-001` and `Q-002` have one form."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]", lambda letter: "A" if letter[0].isupper() else "a", cell.strip()))


def _is_like_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether any cell has the form of most of those below it, as a first patient's id has."""
    columns = zip(row[:JUDGED_COLUMNS], map(filled_cells, zip(*below, strict=False)), strict=False)
    return any(2 * [*map(_form, cells)].count(_form(cell)) > len(cells) for cell, cells in columns)


def _is_units_row(row: Row, below: Sequence[Row]) -> bool:
    """Units or labels under the header. One known unit above numbers will do, and so will words above numbers only."""
    if not below or any(map(_is_value, row)):
        return False
    if any(names_unit(_bare(row[at])) for at in _number_columns(below) if at < len(row)):
        return True
    if len(below) < 3 or len(row) < 2 or _is_like_data(row, below):
        return False
    are_all = 0 < len(_headings(row, below)) == sum(map(_is_stated, row[:JUDGED_COLUMNS]))
    return are_all or (len(row) > 2 and _labels_numbers(row, below))


def _units(names: Sequence[str], row: Row) -> dict[str, str]:
    """Beside known units, any short word is one too. A label or a type is none."""
    cells = {name: _bare(cell) for name, cell in zip(names, row, strict=False)}
    known = {name: cell for name, cell in cells.items() if names_unit(cell)}
    words = {name: cell for name, cell in cells.items() if re.fullmatch(r"[^\s=]{1,12}", cell) and _is_stated(cell)}
    return (words if 2 * len(known) >= len(words) else {}) | known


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
    is_header = wide[-1] and not (are_words or _headings(rest[0], rest[1:]))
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
        if last == at or is_above_data or (last > at and _headings(head[last], head[last + 1 :])):
            is_merged = names[: len(head[last])] != [cell.strip(PADDING) for cell in head[last]]
            return (names, last - 1, last) if is_merged else (list(head[last]), last, last)
    return list(head[at]), at, at


def find_layout(head: Sequence[Row], name: str) -> tuple[Table, int]:
    """The table's columns and units, as yet without rows, and how many of the file's first rows precede its data."""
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
    return Table(name, dict.fromkeys(names, pa.nulls(0)), notices=tuple(notices), units=_units(names, units)), at + 1


_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)


def _fit(row: Row, width: int, number: int, name: str) -> Row:
    """A row cut or padded to the header's width."""
    if filled_cells(row[width:]):
        raise InputError(
            f"Row {number:,} of {name} has {len(row)} fields and the header has {width}: "
            f"{listing(row, most=4)}. Put quotes around any cell that holds the separator."
        )
    return row[:width] + [""] * (width - len(row))


def _blocks(rows: Iterator[Row], width: int, skip: int, name: str) -> Iterator[tuple[pa.Array, list[int]]]:
    """Tidy cells in row order, a block at a time, with the numbers of the rows that were short."""
    done = skip
    while block := list(islice(rows, max(1, CELLS_PER_CHUNK // 4 // width))):
        short = []
        for at in [at for at, row in enumerate(block) if len(row) != width]:
            if len(block[at]) < width and len(filled_cells(block[at])) > 1:
                short.append(done + at + 1)
            block[at] = _fit(block[at], width, done + at + 1, name)
        done += len(block)
        limits.enforce_shape(name, done - skip, width)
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
    layout, skip = find_layout(head, name)
    width, notices = len(layout.columns), layout.notices
    waiting = None
    for cells, short in _blocks(chain(head[skip:], rows), width, skip, name):
        starts = np.flatnonzero(cells.is_valid().to_numpy(zero_copy_only=False).reshape(-1, width).any(1))
        if short:
            where = f"{count(len(short), 'row')} ({listing(short, most=3, quote=False)})"
            message = f"{name}: {where} ended early, so the last columns count as missing there."
            notices += (Notice(Code.SHORT_ROWS, message),)
        if not (size := len(starts)):
            continue
        by_column = cells.take((starts * width + np.arange(width)[:, None]).ravel())
        columns = {column: by_column.slice(at * size, size) for at, column in enumerate(layout.columns)}
        if waiting is not None:
            yield waiting
        waiting, notices = replace(layout, columns=columns, notices=notices), ()
    if waiting is None:
        raise InputError(f"{name} has a header and no rows.")
    yield _without_footer(waiting)
