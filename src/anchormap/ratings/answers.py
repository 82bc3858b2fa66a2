"""Answers: what raters said of cards, as read from a file and as a deck stores it between commands.

A frame of answers has a line for each, with these columns:

| `card` | The card's place in the deck |
| `rater`, `is_named` | Who answered, and whether they gave that name themselves |
| `rater_number` | What reports call them. It is missing until they are stored |
| `rating` | A number or a class, as text. It is empty where the rater took a rating back |
| `score_NAME` | Each further descriptor |
| `answered` | When the rating was made, in seconds since 1970, if known |
| `file`, `source` | The file's name, and its place among those given now, or STORED |
"""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Vector
from anchormap.files.table import Table, is_row_names, name_key
from anchormap.messages import InputError, listing
from anchormap.ratings.cards import Card
from anchormap.ratings.evidence import number_or_class
from anchormap.tables.columns import typed_column

STORED = -1
FRAME = "The ratings table"
"""The `file` of answers that were given in Python."""
SOLE_RATER = "rater"
"""The `rater` of the only one who gave no name."""
ANSWER_COLUMNS = ["card", "rater", "is_named", "rater_number", "rating", "answered", "file"]
_OWN_COLUMNS = ("card", "rating", "rater", "rater_number", "answered", "note", "notes", "comment", "comments")


def descriptor_columns(answers: pd.DataFrame) -> list[str]:
    return [name for name in answers if name.startswith("score_") and answers[name].notna().any()]


def _card_numbers(table: Table, cards: Sequence[Card]) -> Indices:
    known = {card.name: at for at, card in enumerate(cards)}
    given = [(name or "").upper() for name in table.text(table.find("card", "a ratings file needs it"))]
    if unknown := [name for name in given if name not in known]:
        codes = {card.name[:4] for card in cards}
        is_foreign = re.fullmatch(r"[A-Z]{4}-\d+", unknown[0]) and unknown[0][:4] not in codes
        fact = "rates cards of another deck" if is_foreign else "names unknown cards"
        raise InputError(
            f"{table.name} {fact}: {listing(unknown, most=3)}. This deck's cards run from "
            f"'{cards[0].name}' to '{cards[-1].name}'."
        )
    return np.array([known[name] for name in given], int)


def _descriptors(table: Table, shown: Collection[str]) -> dict[str, Vector]:
    """Further columns of numbers that the rater added. Those that we showed beside the cards don't count."""
    ours = {name_key(name) for name in (*_OWN_COLUMNS, *shown)}
    added = [name for name in table.columns if name_key(name.lstrip("'")) not in ours and not is_row_names(name)]
    columns = (typed_column(table, name) for name in added)
    names = [c.name for c in columns if c.levels is None and len(np.unique(c.values[c.known])) > 1]
    return {f"score_{name}": number_or_class(table, name).values for name in names}


def _ratings(table: Table, descriptors: Collection[Vector]) -> list[str]:
    """A file that has only descriptors rates by their mean."""
    name = table.match("rating") if descriptors else table.find("rating", "a ratings file needs it")
    column = number_or_class(table, name) if name else None
    if column is not None and column.levels:
        return ["" if np.isnan(at) else column.levels[int(at)] for at in column.values]
    if column is not None and (column.known.any() or not descriptors):
        return as_ratings(column.values)
    return as_ratings(np.mean(list(descriptors), axis=0))


def as_ratings(numbers: Vector) -> list[str]:
    return ["" if np.isnan(each) else np.format_float_positional(float(each), trim="-") for each in numbers]


def answer_times(table: Table) -> Vector:
    if (name := table.match("answered")) is None:
        return np.full(len(table), np.nan)
    texts = pd.Series(table.text(name))
    times = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    if len(odd := texts[texts.notna() & times.isna()]):
        raise InputError(
            f"'{name}' in {table.name} holds {listing(odd.unique(), most=3)}. "
            "Write a time as 2026-03-01T14:30:00Z, or leave it empty."
        )
    return np.array((times - pd.Timestamp(0, tz="UTC")).dt.total_seconds())


def latest(lines: pd.DataFrame, question: list[str]) -> pd.DataFrame:
    """One line for each `question`: that with the latest time, and where times don't tell, the last.

    It takes the latest time as its own, so that an older file can't bring back what it replaced.
    """
    newest = lines.groupby(question)["answered"].transform("max")
    return lines.assign(answered=newest)[~(lines["answered"] < newest)].drop_duplicates(question, keep="last")


def read_answers(table: Table, path: Path | None, cards: Sequence[Card], shown: Collection[str]) -> pd.DataFrame:
    """The answers of one file, or of a frame if there is no `path`. A blank is an answer only if it has a time."""
    numbers, descriptors = _card_numbers(table, cards), _descriptors(table, shown)
    ratings = _ratings(table, descriptors.values()) if len(table) else []
    if not any(ratings):
        raise InputError(
            f"{table.name} has 0 ratings: it is empty, or every card is blank. Ask its rater to save it again, "
            "or leave it out."
        )
    raters = pd.Series(table.text(name) if (name := table.match("rater")) else [None] * len(table), dtype=object)
    answers = pd.DataFrame(
        {"card": numbers, "rater": raters, "is_named": raters.notna()}
        | {"rater_number": np.nan, "rating": ratings, "answered": answer_times(table)}
        | {"file": path.name if path else FRAME}
        | descriptors
    )
    return answers[(answers["rating"] != "") | answers["answered"].notna()]
