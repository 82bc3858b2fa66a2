"""Excel and OpenDocument workbooks, as rows of cells."""

import datetime
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from anchormap import limits
from anchormap.messages import InputError, Notice, listing
from anchormap.tables.grid import grid_tables
from anchormap.tables.table import Table, name_key

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e18 else repr(cell)
    if isinstance(cell, datetime.timedelta):
        return repr(cell / datetime.timedelta(days=1))
    return str(cell)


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
    return first, (Notice("sheet", f"{name}: read the sheet '{first}'. --sheet can choose {others}."),)


def workbook_tables(path: Path, sheet: str | None) -> Iterator[Table]:
    """One sheet's table in blocks of rows: by default the first that has any."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())
            limits.enforce(path.name, unpacked, limits.ARCHIVE_BYTES, "bytes unpacked")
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
