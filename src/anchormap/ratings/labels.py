"""Sparse labels in place of an expert."""

from collections.abc import Collection

import numpy as np

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, sample
from anchormap.catalogue.codes import Code
from anchormap.files.table import Table, name_key
from anchormap.messages import InputError, Notice, count, listing
from anchormap.ratings.cards import Card
from anchormap.ratings.evidence import Evidence, number_or_class, ordered_classes, require_variety
from anchormap.tables.ids import locate_ids, read_ids, require_unique

LEAST_LABELS, MOST_LABELS = 10, 20_000


def refuse_measure(name: str, measures: Collection[str]) -> None:
    if name_key(name) in map(name_key, measures):
        raise InputError(
            f"'{name}' is one of the deck's measures, so the score would only copy it. "
            f"Make the cards again with --drop '{name}'."
        )


def row_evidence(
    kind: str, rows: Indices, values: Matrix, ids: Array, *, seed: int
) -> tuple[tuple[Card, ...], Matrix, list[Notice]]:
    """Each of the rows as a card of its own, in the order of their ids."""
    require_variety(values[:, 0], f"rows with {kind}", LEAST_LABELS)
    kept = sample(np.argsort(ids[rows], kind="stable"), MOST_LABELS, seed=seed)
    message = f"The score was fitted to a sample of {len(kept):,} of the {len(rows):,} rows with {kind}."
    notices = [Notice(Code.SAMPLED, message)] if len(kept) < len(rows) else []
    return tuple(Card(ids[row], 0, np.array([row])) for row in rows[kept]), values[kept], notices


def read_labels(
    table: Table,
    id_names: Collection[str],
    ids: Array,
    measures: Collection[str],
    usable: Mask,
    worth: Vector,
    *,
    seed: int,
) -> Evidence:
    """A file of the id column and one more. Rows that aren't `usable` have no measure to learn from."""
    key = table.find(next((name for name in (*id_names, "id") if table.match(name)), next(iter(id_names))), "the id")
    others = [name for name in table.named if name != key and table.columns[name].null_count < len(table)]
    if len(others) != 1:
        raise InputError(
            f"{table.name} needs the id and one column of labels. Beside '{key}' it has {listing(others) or 'none'}."
        )
    refuse_measure(others[0], measures)
    given = read_ids(table, key)
    require_unique(given, table, "Give each row one label.")
    rows, column = locate_ids(given, ids, table.name, "the deck"), number_or_class(table, others[0])
    if (rows < 0).all():
        raise InputError(f"No id of {table.name}, such as '{given[0]}', is in the deck, which has '{ids[0]}'.")
    classes: tuple[str, ...] = ()
    notices: list[Notice] = []
    values = column.values[:, None]
    if column.levels is not None:
        values, classes, notice = ordered_classes(column, np.where(rows >= 0, worth[rows], np.nan))
        notices.append(notice)
    if lost := int((rows < 0).sum()):
        notices.append(
            Notice(
                Code.UNKNOWN_IDS,
                f"Skipped {count(lost, 'label')} whose ids the deck lacks: {listing(given[rows < 0], most=3)}.",
            )
        )
    kept = (rows >= 0) & column.known & usable[rows]
    cards, values, sampled = row_evidence("labels", rows[kept], values[kept], ids, seed=seed)
    shares = tuple(f"p_{name}" for name in classes)
    return Evidence("labels", cards, values, shares, classes, notices=(*notices, *sampled), about={"label": others[0]})
