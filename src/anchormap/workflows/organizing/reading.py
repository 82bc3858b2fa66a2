"""Files to a table's layout and rows: the first, and later ones alike."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Mask
from anchormap.files.reader import read_tables
from anchormap.files.table import Table
from anchormap.messages import InputError, Notice
from anchormap.ratings.field import Field
from anchormap.ratings.method import Scored
from anchormap.ratings.preparation import Measure
from anchormap.ratings.sampling_error import read_noise
from anchormap.ratings.table import Layout, Rows
from anchormap.ratings.withholding import score_later
from anchormap.runtime import Runtime
from anchormap.settings import Rereading, Source
from anchormap.tables.cases import learn_precision
from anchormap.tables.dictionary import Dictionary, precision_pairs, read_dictionary
from anchormap.tables.drift import judge_units
from anchormap.tables.encoding import learn_coding
from anchormap.tables.features import reading_notices
from anchormap.tables.joining import join_tables, make_join
from anchormap.tables.measures import Measures, measure_notices, select_measures
from anchormap.tables.rereading import later_name, require_columns, reread_columns
from anchormap.workflows.organizing.settings import WideTable
from anchormap.workflows.organizing.wording.cautions import lacks_precision


def _measures(selected: Measures, dictionary: Dictionary, table: Table, ids: Array) -> list[Measure]:
    measures = []
    for column in selected.features.columns:
        entry, coding = dictionary[column.name], learn_coding(column, np.flatnonzero(column.known))
        measures.append(
            Measure(
                coding,
                column.label,
                column.unit,
                entry.group or "",
                entry.direction,
                entry.weight or 1.0,
                learn_precision(table, column, entry, ids),
            )
        )
    return measures


class FirstTable(NamedTuple):
    """`later_notices` follow those on the cards' coverage."""

    name: str
    layout: Layout
    rows: Rows
    inputs: pd.DataFrame
    notices: list[Notice]
    later_notices: list[Notice]


def read_first(settings: WideTable) -> FirstTable:
    join, files = make_join(settings.id, settings.long), read_tables(settings.table, settings)
    if join.long:
        join = replace(join, beside=precision_pairs(settings.dictionary, files[0].beside))
    ids, wide = join_tables(files, join)
    del files
    entries = read_dictionary(settings.dictionary, wide, besides=join.ids)
    wide = wide.declaring(entries.codes)
    peers = None if settings.peers is None else wide.find(settings.peers, "--peers")
    selected = select_measures(wide, entries, drop={*wide.find_all(settings.drop, "--drop"), *filter(None, [peers])})
    if peers is not None and peers not in selected.describing:
        raise InputError(f"Column '{peers}' (--peers) is empty, or ignored by the dictionary.")
    values = np.column_stack([column.values for column in selected.features.columns])
    measures = tuple(_measures(selected, entries, wide, ids))
    noise = read_noise(wide, selected.features.columns, measures, ids)
    rows = Rows(ids, values, {name: wide.text(name) for name in selected.describing}, wide.decimal, wide.missing, noise)
    layout = Layout(join, measures, selected.describing, tuple(wide.columns), peers, settings.noun)
    later = [*wide.notices, *entries.notices, *reading_notices(selected.features.columns)]
    return FirstTable(wide.name, layout, rows, selected.features.table(), measure_notices(selected, entries), later)


class Later(NamedTuple):
    """A later table's name, its rows, the measures for which it has a column, and what is to be said of it."""

    name: str
    rows: Rows
    offered: Mask
    notices: list[Notice]


def read_later(layout: Layout, source: Source, reading: Rereading, *, may_lack: bool = False) -> Later:
    """If the table `may_lack` a measure, that was withdrawn."""
    ids, table = join_tables(read_tables(source, reading), layout.join, may_lack=may_lack)
    codings = [measure.coding for measure in layout.measures]
    drift = judge_units(table, codings, same_units=reading.same_units)
    columns, notices = reread_columns(table, codings, layout.known_columns)
    blank = np.full(len(ids), None)
    describing = {name: table.text(found) if (found := table.match(name)) else blank for name in layout.describing}
    noise = read_noise(table, columns, layout.measures, ids)
    wanted = list(
        dict.fromkeys(m.precision.column for m in layout.measures if m.precision and later_name(table, m.name))
    )
    require_columns(table, wanted, layout.known_columns)
    if absent := [name for name in wanted if not table.match(name)]:
        notices.append(lacks_precision(table.name, absent))
    rows = Rows(ids, np.column_stack([column.values for column in columns]), describing, table.decimal, noise=noise)
    offered = np.array([later_name(table, measure.name) is not None for measure in layout.measures])
    return Later(table.name, rows, offered, [*drift, *notices, *table.notices])


def scored_later(field: Field, later: Later, runtime: Runtime) -> Scored:
    first = field.table.rows
    return score_later(
        field.method, later.rows, first.at(pd.Index(first.ids).get_indexer(later.rows.ids)), later.offered, runtime
    )
