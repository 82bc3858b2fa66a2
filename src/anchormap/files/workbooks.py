"""Excel and OpenDocument workbooks, as rows of cells."""

import datetime
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from openpyxl.utils import column_index_from_string
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from anchormap import limits
from anchormap.catalogue.codes import Code
from anchormap.files.grid import grid_tables
from anchormap.files.table import Table, name_key
from anchormap.messages import InputError, Notice, listing

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e18 else repr(cell)
    if isinstance(cell, datetime.timedelta):
        return repr(cell / datetime.timedelta(days=1))
    return str(cell)


def _measure(path: Path) -> None:
    """A sheet is held as a full rectangle, so one stray cell far away can ask for all the memory there is."""
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        limits.enforce(path.name, sum(member.file_size for member in members), limits.ARCHIVE_BYTES, "bytes unpacked")
        for member in (member for member in members if member.filename.startswith("xl/worksheets/sheet")):
            rows = columns = 0
            with archive.open(member) as stream:
                while block := stream.read(2**22):
                    if cells := _FILLED_CELL.findall(block):
                        rows = max(rows, int(cells[-1][1]))
                        columns = max(
                            columns, *(column_index_from_string(name.decode()) for name in {name for name, _ in cells})
                        )
                    limits.enforce(
                        f"A sheet of {path.name}", rows * columns, limits.WORKBOOK_CELLS, "cells, empty ones included"
                    )


def _choose_sheet(book: CalamineWorkbook, sheet: str | None, name: str) -> tuple[str, tuple[Notice, ...]]:
    visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    names = visible if sheet is None else book.sheet_names
    if sheet is not None:
        if matches := [each for each in names if name_key(each) == name_key(sheet)]:
            return matches[0], ()
        raise InputError(f"{name} has no sheet '{sheet}'. It has {listing(names, most=12)}.")
    if len(names) == 1:
        return names[0], ()
    first = next((each for each in names if book.get_sheet_by_name(each).height > 1), book.sheet_names[0])
    others = listing(each for each in names if each != first)
    return first, (Notice(Code.SHEET, f"{name}: read the sheet '{first}'. --sheet can choose {others}."),)


def workbook_tables(path: Path, sheet: str | None) -> Iterator[Table]:
    """One sheet's table in blocks of rows: by default the first that has any."""
    try:
        if zipfile.is_zipfile(path):
            _measure(path)
        with path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        chosen, notices = _choose_sheet(book, sheet, path.name)
        cells = book.get_sheet_by_name(chosen)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} can't be read as a workbook: {error}.") from error
    if cells.height == 0:
        raise InputError(f"The sheet '{chosen}' of {path.name} is empty.")
    for table in grid_tables(([_text(cell) for cell in row] for row in cells.iter_rows()), path.name):
        yield replace(table, notices=(*notices, *table.notices))
        notices = ()
