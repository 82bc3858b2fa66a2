"""The workbook in which an expert can rate the cards."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from openpyxl import Workbook
from openpyxl.formatting.rule import ColorScaleRule
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.worksheet import Worksheet

from anchormap.catalogue.tables import Tables
from anchormap.report.xml_text import xml_text
from anchormap.workflows.organizing.deck import Deck
from anchormap.workflows.organizing.expert import PERCENTILE
from anchormap.workflows.organizing.wording.evidence import SHEET_GUIDE

SHEET = "Ratings"
MEASURES_SHOWN = 40
_HEADINGS = ("card", "rating", "note", "rows")
_GUIDE = (
    "Each card averages similar rows; the column 'rows' says how many. Rate each from 1 (worst) to 10 (best).",
    f"Type in the yellow column of the sheet '{SHEET}'. Leave a card blank to skip it, and use the whole scale.",
    "A percentile of 80 means that the card is better on that group than 80% of the table's rows.",
    "The sheet 'Measures' has every measure in its own units, beside the table's quartiles.",
    "Save this file and hand it back as it is.",
)


def _append(sheet: Worksheet, cells: Iterable[str | float | None]) -> None:
    """Add a row in which text stays text, even if it starts with an equals sign."""
    row = sheet.max_row + (sheet.cell(1, 1).value is not None)
    for column, value in enumerate(cells, 1):
        if isinstance(value, str):
            sheet.cell(row, column, xml_text(value)[:1000]).data_type = "s"
        elif value is not None and not np.isnan(value):
            sheet.cell(row, column, float(f"{value:.5g}"))


def _format(sheet: Worksheet, widths: Sequence[int], frozen: str) -> None:
    for column, cell in enumerate(sheet[1]):
        cell.font, cell.alignment = Font(bold=True), Alignment(wrap_text=True, vertical="top")
        sheet.column_dimensions[get_column_letter(column + 1)].width = widths[min(column, len(widths) - 1)]
    sheet.freeze_panes = frozen


def _shown(deck: Deck) -> pd.DataFrame:
    """What stands beside each card's rating: its groups or, if no measure has a direction, the first measures."""
    groups = deck.tables[Tables.CARD_GROUPS]
    if groups.empty:
        values = deck.tables[Tables.CARD_MEASURES].pivot(index="card", columns="measure", values="value")
        return values[[measure.name for measure in deck.prepared.layout.measures[:MEASURES_SHOWN]]]
    percentiles = groups.pivot(index="card", columns="group", values="percentile")[groups["group"].unique()]
    return percentiles.round().rename(columns=PERCENTILE.format)


def _ratings_sheet(sheet: Worksheet, deck: Deck, names: Sequence[str]) -> None:
    cards, shown = deck.cards.set_index("card"), _shown(deck).loc[list(names)]
    _append(sheet, [*_HEADINGS, *shown.columns])
    for name, values in shown.iterrows():
        _append(sheet, [name, None, None, cards["rows"][name], *values])
        sheet.cell(sheet.max_row, 2).fill = PatternFill("solid", fgColor="FFF4C2")
    rule = DataValidation("decimal", "1", "10", operator="between", allow_blank=True, showErrorMessage=True)
    rule.errorStyle, rule.error = "warning", "Ratings run from 1 (worst) to 10 (best)."
    rule.add(f"B2:B{sheet.max_row}")
    sheet.add_data_validation(rule)
    if not deck.tables[Tables.CARD_GROUPS].empty:
        colours = ColorScaleRule("num", 0, "F0A868", "num", 50, "FFFFFF", "num", 100, "7DB7E0")
        sheet.conditional_formatting.add(f"E2:{get_column_letter(sheet.max_column)}{sheet.max_row}", colours)
    _format(sheet, [11, 8, 20, 7, 15], "C2")


def _measures_sheet(sheet: Worksheet, deck: Deck, names: Sequence[str]) -> None:
    _append(sheet, ["measure", "group", "better is", "lower quartile", "median", "upper quartile", *names])
    profiles = deck.tables[Tables.CARD_MEASURES].set_index("card").groupby("measure")
    for measure in sorted(deck.prepared.layout.measures, key=lambda each: each.group):
        own, better = profiles.get_group(measure.name), ("lower", "not declared", "higher")[measure.direction + 1]
        quartiles = own[["quartile_1", "median", "quartile_3"]].iloc[0]
        _append(sheet, [measure.label, measure.group, better, *quartiles, *own["value"][list(names)]])
    _format(sheet, [52, 20, 12, 10], "B2")


def write_workbook(deck: Deck, names: Sequence[str], path: Path) -> None:
    """A workbook for the cards with these names."""
    book = Workbook()
    ratings = book.worksheets[0]
    ratings.title = SHEET
    _ratings_sheet(ratings, deck, names)
    _measures_sheet(book.create_sheet("Measures"), deck, names)
    guide = book.create_sheet(SHEET_GUIDE)
    for line in _GUIDE:
        _append(guide, [line])
    if deck.answers is not None and (last := deck.card_list[-1].round) > 1:
        new = next(card.name for card in deck.card_list if card.round == last)
        _append(guide, [f"The cards from {new} on are new. Ratings that you have handed in are kept."])
    book.save(path)
