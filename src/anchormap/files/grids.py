"""The files that are grids of cells, in which the table must be found: CSV and TSV, plain or gzipped, and workbooks."""

import codecs
import csv
import datetime
import gzip
import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

from openpyxl.utils import column_index_from_string
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from anchormap import limits
from anchormap.catalogue.codes import Code
from anchormap.files.header import HEAD_ROWS, Row, filled_cells, find_layout, grid_tables, is_comment, read_head
from anchormap.files.numbers import shown_decimal
from anchormap.files.table import Table, is_row_names, name_key
from anchormap.messages import InputError, Notice, listing

SEPARATORS = "\t;,|"
SAMPLE_BYTES = 32 * 2**20


def _open(path: Path) -> Any:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def codec_name(encoding: str) -> str:
    """The standard name of an encoding that the user gave."""
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding is '{encoding}', which is unknown. Give a name such as utf-8, windows-1251 or shift-jis."
        ) from None
    return codecs.lookup(encoding).name


def _encoding(path: Path, given: str | None) -> str:
    """A byte order mark outranks --encoding, so that our own files can be read beside the user's."""
    with _open(path) as stream:
        sample = stream.read(SAMPLE_BYTES)
    if (found := json.detect_encoding(sample)) in ("utf-8-sig", "utf-16", "utf-32"):
        return found.removesuffix("-sig")
    if given or found != "utf-8":
        return given or found
    try:
        codecs.utf_8_decode(sample, "strict", len(sample) < SAMPLE_BYTES)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"


def _count_rows(path: Path) -> int:
    """Count bytes and lines without keeping them, so that a file past a limit never fills the memory."""
    limits.enforce(path.name, path.stat().st_size, limits.UNPACKED_BYTES, "bytes unpacked")
    size = lines = 0
    with _open(path) as stream:
        while block := stream.read(2**22):
            size, lines = size + len(block), lines + (block.count(b"\n") or block.count(b"\r"))
            limits.enforce(path.name, size, limits.UNPACKED_BYTES, "bytes unpacked")
            limits.enforce(path.name, lines - HEAD_ROWS, limits.ROWS, "rows")
    return lines - HEAD_ROWS


def _lines(text: IO[str], name: str) -> Iterator[str]:
    while line := text.readline(limits.LINE_CHARACTERS + 1):
        if len(line) > limits.LINE_CHARACTERS:
            limits.enforce(f"A line of {name}", len(line), limits.LINE_CHARACTERS, "characters")
        yield line


def _separator(head: list[str]) -> str:
    """The separator that cuts the most lines into one same number of fields."""

    def regularity(separator: str) -> tuple[int, int]:
        rows = csv.reader(head, delimiter=separator, skipinitialspace=True)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, lines = max(widths.items(), key=lambda item: item[1], default=(0, 0))
        # A header that is one field short, as R writes it, still agrees with its rows.
        has_header = width > 2 and widths[width - 1] == 1 and separator in head[0]
        return lines + has_header, -SEPARATORS.index(separator)

    best = max(SEPARATORS, key=regularity)
    return best if 2 * regularity(best)[0] >= min(sum(1 for line in head if line.strip()), 4) else ","


def _rows(lines: Iterator[str], separator: str, name: str) -> Iterator[Row]:
    # The strict reader refuses a quote that never closes, which would swallow the rows after it,
    # but also a space after a closing quote, which is harmless.
    padded = f'" {separator}'
    trimmed = (line.replace(padded, f'"{separator}') for line in lines)
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        yield from reader
    except csv.Error as error:
        raise InputError(
            f"{name} can't be read at line {reader.line_num:,}: {error}. Look for a stray quote on or above that line."
        ) from error


def _is_well_quoted(line: str, separator: str) -> bool:
    try:
        list(_rows(iter([line]), separator, ""))
    except InputError:
        return False
    return True


def _decimal(table: Table, separator: str) -> str | None:
    """The file's decimal mark. Without proof, only the usual pairs with a separator are assumed."""
    columns = list(table.columns.values())[:300]
    cells = (cell for column in columns for cell in column.drop_null()[:200].to_pylist())
    marked = [cell for cell in cells if "." in cell or "," in cell]
    uses_commas = any("," in cell and cell[0].isdigit() for cell in marked)
    usual = separator == "," or (separator != ";" and not uses_commas)
    return shown_decimal(marked) or ("." if usual else None)


def open_text(path: Path, given_encoding: str | None) -> io.TextIOWrapper:
    encoding = _encoding(path, given_encoding)
    return io.TextIOWrapper(_open(path), "utf-8-sig" if encoding == "utf-8" else encoding, newline="")


def delimited_tables(path: Path, given_encoding: str | None) -> Iterator[Table]:
    """The file's table in blocks of rows."""
    with open_text(path, given_encoding) as text:
        lines = _lines(text, path.name)
        head = read_head(lines)
        if head and head[0].lower().startswith("sep="):
            head[0] = "\n"
        comments = next((at for at, line in enumerate(head) if not is_comment(line)), 0)
        separator = _separator([line[:100_000] for line in head[max(0, comments - 1) :]])
        # Comments are prose, whose quotes need not pair.
        head[:comments] = [
            line if _is_well_quoted(line, separator) else line.replace('"', "") for line in head[:comments]
        ]
        tables = grid_tables(_rows(chain(head, lines), separator, path.name), path.name)
        rows = _count_rows(path)
        first = next(tables)
        limits.enforce_shape(path.name, rows, len(first.columns))
        decimal = _decimal(first, separator)
        for table in chain([first], tables):
            yield replace(table, decimal=decimal, encoding=text.encoding.removesuffix("-sig"))


WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# Sheets that share more of their columns than this are versions or parts of one table.
ALIKE = 0.7
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')
_ERROR = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]* t="e"[^>]*>(?:<f[^>]*/>|<f[^>]*>[^<]*</f>)?<v>([^<]+)')
# A formula that gives text is marked so, and its result may well be empty.
_FORMULA = re.compile(rb'<c r="(\w+)"(?![^>]* t="str")[^>]*>(?:<f[^>]*/>|<f[^>]*>[^<]*</f>)(?:<v>([^<]*))?')


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e18 else repr(cell)
    if isinstance(cell, datetime.timedelta):
        return repr(cell / datetime.timedelta(days=1))
    return str(cell)


def _excel_extents(stream: IO[bytes]) -> Iterator[int]:
    """The cells in the rectangle that a sheet has filled so far."""
    rows = columns = 0
    while block := stream.read(2**22):
        if cells := _FILLED_CELL.findall(block):
            rows = max(rows, int(cells[-1][1]))
            columns = max(columns, *(column_index_from_string(name.decode()) for name in {name for name, _ in cells}))
        yield rows * columns


def _open_document_extents(stream: IO[bytes]) -> Iterator[int]:
    """The same for each sheet of an OpenDocument file, whose cells have no addresses but counts of repeats."""
    row = column = widest = 0
    for event, element in ElementTree.iterparse(stream, ("start", "end")):
        tag = element.tag.removeprefix(_ODS_TABLE)
        if event == "end":
            element.clear()
        elif tag == "table":
            row = widest = 0
        elif tag == "table-row":
            row, column = row + int(element.get(f"{_ODS_TABLE}number-rows-repeated", 1)), 0
        elif tag in ("table-cell", "covered-table-cell"):
            column += int(element.get(f"{_ODS_TABLE}number-columns-repeated", 1))
            if any(key.endswith(("value", "value-type", "formula")) for key in element.attrib):
                widest = max(widest, column)
                yield row * widest


def _measure(path: Path) -> None:
    """A sheet is held as a full rectangle, so one stray cell far away can ask for all the memory there is."""
    with zipfile.ZipFile(path) as archive:
        members, sheet = archive.infolist(), f"A sheet of {path.name}"
        limits.enforce(path.name, sum(member.file_size for member in members), limits.ARCHIVE_BYTES, "bytes unpacked")
        for name in archive.namelist():
            if name == "content.xml" or name.startswith("xl/worksheets/sheet"):
                with archive.open(name) as stream:
                    for cells in (_open_document_extents if name == "content.xml" else _excel_extents)(stream):
                        limits.enforce(sheet, cells, limits.WORKBOOK_CELLS, "cells, empty ones included")


def _headings(book: CalamineWorkbook, sheet: str) -> set[str]:
    """A sheet's column names; none if it has no rows below them."""
    if (cells := book.get_sheet_by_name(sheet, load_merged_cells=False)).height < 2:
        return set()
    head = [[_text(cell) for cell in row] for row in islice(cells.iter_rows(), HEAD_ROWS)]
    names = list(find_layout(head, sheet)[0].columns) if any(map(filled_cells, head)) else []
    return {name_key(name) for name in names if not is_row_names(name)}


def _choose_sheet(book: CalamineWorkbook, sheet: str | None, name: str) -> tuple[str, tuple[Notice, ...]]:
    visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    names = visible if sheet is None else book.sheet_names
    if sheet is not None:
        if matches := [each for each in names if name_key(each) == name_key(sheet)]:
            return matches[0], ()
        raise InputError(f"{name} has no sheet '{sheet}'. It has {listing(names, most=12)}.")
    if len(names) == 1:
        return names[0], ()
    headings = {each: own for each in names if (own := _headings(book, each))}
    first = next(iter(headings), book.sheet_names[0])
    alike = [each for each, own in headings.items() if len(own & headings[first]) > ALIKE * len(own | headings[first])]
    if len(alike) > 1:
        raise InputError(
            f"The sheets {listing(alike)} of {name} have much the same columns. Say which to read with --sheet, or put "
            "all the rows that count on one sheet."
        )
    message = f"{name}: read the sheet '{first}'. --sheet can choose another."
    return first, (Notice(Code.SHEET, message, f"It also has {listing(each for each in names if each != first)}."),)


def _errors(path: Path, sheet: str) -> dict[tuple[int, int], str]:
    """An Excel sheet's errors, such as `#DIV/0!`, by row and column. They would pass for empty cells, and so would
    formulas without a result, which are refused."""
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return {}
        book, links = (archive.read(f"xl/{name}") for name in ("workbook.xml", "_rels/workbook.xml.rels"))
        entry = next(each for each in ElementTree.fromstring(book).iterfind(".//{*}sheet") if each.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        target = next(each.attrib["Target"] for each in ElementTree.fromstring(links) if each.get("Id") == link)
        cells = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    results = dict(_FORMULA.findall(cells)) if b"<f" in cells else {}
    # Some programs write 0 for every result, and ask Excel to work them out on opening.
    is_deferred = b'fullCalcOnLoad="1"' in book and set(results.values()) == {b"0"}
    if idle := [cell.decode() for cell, result in results.items() if is_deferred or not result]:
        raise InputError(
            f"{path.name} has formulas that were never calculated, in {listing(idle, most=3, quote=False)}. "
            "Open it in a spreadsheet program and save it, or write values in their place."
        )
    found = _ERROR.findall(cells) if b't="e"' in cells else []
    return {(int(row) - 1, column_index_from_string(name.decode()) - 1): text.decode() for name, row, text in found}


def workbook_tables(path: Path, sheet: str | None) -> Iterator[Table]:
    """One sheet's table in blocks of rows: by default the first that has any."""
    try:
        if zipfile.is_zipfile(path):
            _measure(path)
        with path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        chosen, notices = _choose_sheet(book, sheet, path.name)
        cells = book.get_sheet_by_name(chosen, load_merged_cells=False)
        errors = _errors(path, chosen) if zipfile.is_zipfile(path) else {}
    except InputError:
        raise
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, ValueError, KeyError) as error:
        raise InputError(f"{path.name} can't be read as a workbook: {error}.") from error
    if cells.height == 0:
        raise InputError(f"The sheet '{chosen}' of {path.name} is empty.")
    left = (cells.start or (0, 0))[1]
    rows = (
        [_text(cell) or errors.get((at, column), "") for column, cell in enumerate(row, left)]
        for at, row in enumerate(cells.iter_rows())
    )
    for table in grid_tables(rows, path.name):
        yield replace(table, notices=(*notices, *table.notices))
        notices = ()
