"""Sheets that are written a line at a time, in which only our own formulas are formulas."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter as letter
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.formula import ArrayFormula

from anchormap.files.writing import xml_text


@dataclass(frozen=True)
class Formula:
    """`{r}` stands for the line's number. With a `width` it is an array formula, over so many cells."""

    text: str
    width: int = 0


class Sheet:
    """The last of the `widths` serves all further `columns`."""

    def __init__(
        self, book: Workbook, title: str, widths: Sequence[int], *, columns: int = 0, frozen: str | None = None
    ) -> None:
        self.book, self.sheet, self.lines = book, book.create_sheet(title), 0
        self.sheet.freeze_panes = frozen
        for at in range(max(columns, len(widths))):
            self.sheet.column_dimensions[letter(at + 1)].width = widths[min(at, len(widths) - 1)]

    def _text(self, text: str, *, is_heading: bool = False) -> Any:
        text = xml_text(text)[:1000]
        if not is_heading and not text.startswith(("=", "#")):
            return text
        cell = WriteOnlyCell(self.sheet, text)
        cell.data_type = "s"
        if is_heading:
            cell.font, cell.alignment = Font(bold=True), Alignment(wrap_text=True, vertical="top")
        return cell

    def add(self, *values: Any) -> None:
        self.lines += 1
        cells: list[Any] = []
        for value in values:
            if not isinstance(value, Formula):
                cells.append(self._text(value) if isinstance(value, str) else value if value == value else None)
                continue
            text, first = "=" + xml_text(value.text).replace("{r}", str(self.lines)), len(cells) + 1
            span = f"{letter(first)}{self.lines}:{letter(first + max(value.width, 1) - 1)}{self.lines}"
            cells += [ArrayFormula(span, text) if value.width else text, *[None] * (value.width - 1)]
        while cells and cells[-1] is None:  # An empty cell costs openpyxl nearly as much as a full one.
            cells.pop()
        self.sheet.append(cells)

    def head(self, *texts: str) -> None:
        self.lines += 1
        self.sheet.append([self._text(text, is_heading=True) for text in texts])

    def name(self, name: str, first: int, width: int = 1, lines: int = 1) -> None:
        """Name the cells of the last so many lines, from the column `first` on."""
        cells = f"${letter(first)}${self.lines - lines + 1}:${letter(first + width - 1)}${self.lines}"
        self.book.defined_names[name] = DefinedName(name, attr_text=f"'{self.sheet.title}'!{cells}")

    def block(self, name: str, first: int, lines: Iterable[Sequence[Any]], width: int = 1) -> None:
        """Add lines, and name their cells."""
        before = self.lines
        for line in lines:
            self.add(*line)
        self.name(name, first, width, self.lines - before)
