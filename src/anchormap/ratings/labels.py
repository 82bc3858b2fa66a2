"""Sparse labels in place of an expert."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from anchormap.arrays import Indices, Matrix, sample
from anchormap.files.table import Table, name_key
from anchormap.messages import InputError, listing
from anchormap.ratings.cards import Card
from anchormap.ratings.evidence import Evidence, number_or_class, ordered_classes, require_variety
from anchormap.ratings.population import Population
from anchormap.ratings.preparation import Measure, has_measures
from anchormap.tables.ids import column_of_ids, locate_ids, read_ids, require_unique

LEAST_LABELS, MOST_LABELS = 10, 20_000


def refuse_measure(name: str, measures: Sequence[Measure]) -> None:
    if name_key(name) in (name_key(measure.name) for measure in measures):
        raise InputError(
            f"'{name}' is one of the deck's measures, so the score would only copy it. "
            f"Make the cards again with --drop '{name}'."
        )


def row_evidence(kind: str, rows: Indices, values: Matrix, population: Population) -> Evidence:
    """Each of the rows as a card of its own, in the order of their ids."""
    require_variety(values[:, 0], f"rows with {kind}", LEAST_LABELS)
    ids = population.table.rows.ids
    kept = sample(np.argsort(ids[rows], kind="stable"), MOST_LABELS, seed=population.seed)
    cards = tuple(Card(ids[row], 0, np.array([row])) for row in rows[kept])
    return Evidence(kind, cards, values[kept], sampled_from=len(rows))


def read_labels(table: Table, population: Population) -> Evidence:
    """A file of the id column and one more."""
    id_names, ids = population.table.layout.join.ids, population.table.rows.ids
    named = next((name for name in (*id_names, "id") if table.match(name)), None)
    key = table.find(named or column_of_ids(table, ids) or id_names[0], "the id")
    others = [name for name in table.named if name != key and table.columns[name].null_count < len(table)]
    if len(others) != 1:
        raise InputError(
            f"{table.name} needs the id and one column of labels. Beside '{key}' it has {listing(others) or 'none'}."
        )
    refuse_measure(others[0], population.measures)
    given = read_ids(table, key)
    require_unique(given, table, "Give each row one label.")
    rows, column = locate_ids(given, ids, table.name, "the deck"), number_or_class(table, others[0])
    if (rows < 0).all():
        raise InputError(f"No id of {table.name}, such as '{given[0]}', is in the deck, which has '{ids[0]}'.")
    values, classes = ordered_classes(column, np.where(rows >= 0, population.table.worth[rows], np.nan))
    kept = (rows >= 0) & column.known & has_measures(population.z)[rows]
    evidence = row_evidence("labels", rows[kept], values[kept], population)
    return replace(evidence, classes=classes, about={"label": others[0]}, unknown=list(given[rows < 0]))
