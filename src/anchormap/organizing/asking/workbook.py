"""The workbook in which an expert can rate the cards."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.formatting.rule import ColorScaleRule
from openpyxl.styles import PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation

from anchormap.catalogue.tables import Tables
from anchormap.files.sheets import Sheet
from anchormap.organizing.asking.expert import PERCENTILE
from anchormap.organizing.cautions import SHEET_GUIDE
from anchormap.organizing.deck import Deck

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


def _shown(deck: Deck) -> pd.DataFrame:
    """What stands beside each card's rating: its groups or, if no measure has a direction, the first measures."""
    groups = deck.tables[Tables.CARD_GROUPS]
    if groups.empty:
        values = deck.tables[Tables.CARD_MEASURES].pivot(index="card", columns="measure", values="value")
        return values[[measure.name for measure in deck.prepared.layout.measures[:MEASURES_SHOWN]]]
    percentiles = groups.pivot(index="card", columns="group", values="percentile")[groups["group"].unique()]
    return percentiles.round().rename(columns=PERCENTILE.format)


def _rounded(values: Iterable[float]) -> list[float]:
    return [float(f"{value:.5g}") for value in values]


def _ratings_sheet(book: Workbook, deck: Deck, names: Sequence[str]) -> None:
    sizes, shown = deck.cards.set_index("card")["rows"], _shown(deck).loc[list(names)]
    width, last = len(_HEADINGS) + shown.shape[1], len(names) + 1
    sheet = Sheet(book, SHEET, [11, 8, 20, 7, 15], columns=width, frozen="C2")
    sheet.head(*_HEADINGS, *shown.columns)
    for name, values in shown.iterrows():
        blank = WriteOnlyCell(sheet.sheet)
        blank.fill = PatternFill("solid", fgColor="FFF4C2")
        sheet.add(name, blank, None, sizes[name], *_rounded(values))
    rule = DataValidation("decimal", "1", "10", operator="between", allow_blank=True, showErrorMessage=True)
    rule.errorStyle, rule.error, rule.sqref = "warning", "Ratings run from 1 (worst) to 10 (best).", f"B2:B{last}"
    sheet.sheet.data_validations.append(rule)
    if not deck.tables[Tables.CARD_GROUPS].empty:
        colours = ColorScaleRule("num", 0, "F0A868", "num", 50, "FFFFFF", "num", 100, "7DB7E0")
        sheet.sheet.conditional_formatting.add(f"E2:{get_column_letter(width)}{last}", colours)


def _measures_sheet(book: Workbook, deck: Deck, names: Sequence[str]) -> None:
    sheet = Sheet(book, "Measures", [52, 20, 12, 10], columns=6 + len(names), frozen="B2")
    sheet.head("measure", "group", "better is", "lower quartile", "median", "upper quartile", *names)
    profiles = deck.tables[Tables.CARD_MEASURES].set_index("card").groupby("measure")
    for measure in sorted(deck.prepared.layout.measures, key=lambda each: each.group):
        own, better = profiles.get_group(measure.name), ("lower", "not declared", "higher")[measure.direction + 1]
        quartiles = own[["quartile_1", "median", "quartile_3"]].iloc[0]
        sheet.add(measure.label, measure.group, better, *_rounded([*quartiles, *own["value"][list(names)]]))


def write_workbook(deck: Deck, names: Sequence[str], path: Path) -> None:
    """A workbook for the cards with these names."""
    book = Workbook(write_only=True)
    _ratings_sheet(book, deck, names)
    _measures_sheet(book, deck, names)
    guide = Sheet(book, SHEET_GUIDE, [110])
    for line in _GUIDE:
        guide.add(line)
    if deck.answers is not None and (last := deck.card_list[-1].round) > 1:
        new = next(card.name for card in deck.card_list if card.round == last)
        guide.add(f"The cards from {new} on are new. Ratings that you have handed in are kept.")
    book.save(path)
