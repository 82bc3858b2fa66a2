"""Sheets that are written a line at a time, in which only our own formulas are formulas."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter as letter
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.formula import ArrayFormula

from anchormap.files.writing import xml_text
from anchormap.organizing.scoring.measures import CLIP
from anchormap.organizing.scoring.scorer import Scorer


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


_GAPS = {
    "fill": (
        (
            "Suggested",
            "What a row's other measures suggest for each: a sum by the gains, divided by 1 plus a sum by the damping.",
        ),
        (
            "Fill",
            "Those gains and that damping, fitted to predict reported values. A measure without weight "
            "suggests nothing.",
        ),
        ("Used", "Trust times the z-score, and for the rest the suggestion, held within the range that was reported."),
    ),
    "reweight": (
        (
            "Groups",
            "The weighted mean of the z-scores that a row reports of each group, and the weighted mean of "
            "those groups.",
        ),
        ("Used", "Trust times the z-score. A gap takes its group's mean, and a missing group the mean of the others."),
    ),
}


def guide(scorer: Scorer, nouns: str, held: int, rows: int, *, is_noisy: bool) -> Iterator[tuple[str, str]]:
    yield (
        "This file",
        f"rebuilds the score and band of {held:,} {nouns}. If its cells look empty, enable editing so that "
        "they calculate.",
    )
    if held < rows:
        yield (
            "",
            f"The table has {rows:,}, too many for a spreadsheet. To check another, paste its values over a "
            "line of Reported.",
        )
    yield "", "Every sheet has a row on the same line, and a measure in the same column. Work on a copy."
    yield (
        "An appeal",
        "Type the id on the sheet Appeal, which then shows what each measure adds and how far off the next band is.",
    )
    yield (
        "A correction",
        "Change the value, or fill the gap, on the sheet Reported. The score and band follow, against the "
        "published cuts.",
    )
    yield "Other weights", "Change them on the sheet Weights. The cuts stay as published, so compare ranks or scores."
    yield "", ""
    yield "Reported", "The values as they were read. A gap is empty."
    yield (
        "Standard",
        f"Z-scores: the distance from the mean in standard deviations, at most {CLIP:g}, and turned so that "
        "higher is better.",
    )
    if is_noisy and scorer.shrinks_first:
        yield "", "For a noisy value, that bound is on the z-score times its trust."
    if is_noisy:
        yield (
            "Noise",
            "The sampling variance of each z-score, from its cases or standard error. Empty means none is known.",
        )
    yield "Trust", "0 for a gap and 1 for an exact value. A value from few cases lies between, and so counts for less."
    yield from _GAPS[scorer.gaps.name]
    yield (
        "Scores",
        "The start, plus each used value times its weight. Any weakest group and veto have their own columns.",
    )
    yield "", "A score near an end of a rating scale bends to stay on it. Its band is the last whose cut it reaches."
    yield (
        "",
        "Probabilities, intervals and 'too much doubt' come from random draws, so they are copied here and "
        "don't recalculate.",
    )
    yield "Weights", "Each group's weight, the reporting rules, the cuts and any veto."
    yield (
        "Measures",
        "Each measure's mean, standard deviation, direction and weight, under the names that the formulas use.",
    )
