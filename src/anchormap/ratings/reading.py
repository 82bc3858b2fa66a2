"""Ratings files, checked against their deck."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from anchormap.arrays import Vector
from anchormap.catalogue.codes import Code
from anchormap.files.reader import stack
from anchormap.files.table import Table, is_row_names, name_key
from anchormap.messages import InputError, Notice, count, listing
from anchormap.ratings.cards import Card
from anchormap.ratings.evidence import Evidence, number_or_class, ordered_classes, require_variety
from anchormap.ratings.raters import pool_raters
from anchormap.ratings.revisions import standing_ratings
from anchormap.tables.columns import typed_column

LEAST_RATED = 4
_OWN_COLUMNS = ("card", "rating", "rater", "note", "notes", "comment", "comments")


def _card_numbers(table: Table, cards: Sequence[Card]) -> list[int]:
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
    return [known[name] for name in given]


def _descriptors(table: Table, shown: Collection[str]) -> list[str]:
    """Further columns of numbers that the rater added. Those that we showed beside the cards don't count."""
    ours = {name_key(name) for name in (*_OWN_COLUMNS, *shown)}
    added = [name for name in table.columns if name_key(name.lstrip("'")) not in ours and not is_row_names(name)]
    columns = (typed_column(table, name) for name in added)
    return [c.name for c in columns if c.levels is None and len(np.unique(c.values[c.known])) > 1]


def _aligned(table: Table, names: Sequence[str]) -> Table:
    """The table with just these columns, empty where it lacks one."""
    blank = pa.nulls(len(table), pa.string())
    columns = {name: table.columns[found] if (found := table.match(name)) else blank for name in names}
    return replace(table, columns=columns, notices=tuple(n for n in table.notices if n.code != Code.SHEET))


def read_ratings(tables: Sequence[Table], cards: Sequence[Card], worth: Vector, shown: Collection[str]) -> Evidence:
    """Pool the files. `worth` is each card's standing on the directed measures, which orders classes."""
    numbers = np.concatenate([_card_numbers(table, cards) for table in tables]).astype(int)
    descriptors = list(dict.fromkeys(name for table in tables for name in _descriptors(table, shown)))
    if not descriptors:
        for table in tables:
            table.find("rating", "a ratings file needs it")
    table = stack([_aligned(table, ["rating", "rater", *descriptors]) for table in tables])
    table = replace(table, name=listing((each.name for each in tables), quote=False))
    classes: tuple[str, ...] = ()
    rating, notices = number_or_class(table, "rating"), list(table.notices)
    values = np.column_stack([rating.values, *(number_or_class(table, name).values for name in descriptors)])
    others = [f"score_{name}" for name in descriptors]
    if rating.levels is not None:
        indicators, classes, notice = ordered_classes(rating, worth[numbers])
        values, others = np.column_stack([indicators, values[:, 1:]]), [*(f"p_{name}" for name in classes), *others]
        notices.append(notice)
    elif descriptors and not rating.known.any():
        values[:, 0] = values[:, 1:].mean(axis=1)
        notices.append(Notice(Code.DESCRIPTORS, f"The score is the mean of {listing(descriptors)}."))
    elif descriptors:
        notices.append(Notice(Code.DESCRIPTORS, f"{listing(descriptors)} also got a score, each of its own."))
    files = np.repeat(
        [f"{each.name} ({at})" if len(tables) > 1 else each.name for at, each in enumerate(tables, 1)],
        [len(each) for each in tables],
    )
    lines = pd.DataFrame({"card": numbers, "rater": table.text("rater"), "rating": values[:, 0], "file": files})
    lines = lines.dropna(subset="rating")
    require_variety(lines["rating"].to_numpy(), "ratings", LEAST_RATED)
    _refuse_slips(lines)
    lines, revisions = standing_ratings(lines, cards)
    pooled = pool_raters(lines, values[lines.index], cards)
    require_variety(pooled.values[:, 0], "rated cards", LEAST_RATED)
    if blank := len(cards) - len(pooled.cards):
        notices.append(Notice(Code.BLANK_CARDS, f"Skipped {count(blank, 'card')} without a rating, of {len(cards)}."))
    return replace(pooled, others=tuple(others), classes=classes, notices=(*notices, *revisions, *pooled.notices))


def _refuse_slips(lines: pd.DataFrame) -> None:
    """A 77 among ratings from 1 to 10 is a slip of the finger, and would outweigh all the others."""
    outside = lines["rating"][(lines["rating"] < 0) | (lines["rating"] > 10)]
    inside = lines["rating"].drop(outside.index)
    if 0 < len(outside) <= len(lines) / 10 and inside.max() - inside.min() >= 3 and outside.abs().max() >= 20:
        raise InputError(
            f"Nearly all ratings are from 1 to 10, but {listing(outside.map('{:g}'.format))} is not. Correct it."
        )
