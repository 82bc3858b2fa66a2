"""Files to a table's layout and rows: the first, and later ones alike."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Matrix
from anchormap.files.reader import read_tables
from anchormap.files.table import Table, is_among
from anchormap.messages import InputError, Notice, shorten
from anchormap.organizing.cautions import carried_notices
from anchormap.organizing.publishing.changes import LEAST_ROWS, WITHDRAWN_BELOW
from anchormap.organizing.scoring.measures import Measure, read_noise, scaled_by, standardise, without_extremes
from anchormap.organizing.scoring.table import Layout, PreparedTable, Rows
from anchormap.organizing.settings import WideTable
from anchormap.settings import Rereading, Source
from anchormap.tables.columns import Column, typed_column
from anchormap.tables.conditions import chosen_rows, rows_meeting
from anchormap.tables.dictionary import Entry, precision_pairs, read_dictionary
from anchormap.tables.encoding import WILD, learn_coding
from anchormap.tables.features import reading_notices
from anchormap.tables.ids import locate_ids
from anchormap.tables.joining import Join, join_tables, make_join
from anchormap.tables.measures import learn_precision, measure_notices, select_measures
from anchormap.tables.rereading import judge_units, later_name, require_columns, reread_columns

LEAST_LIKENESS, LIKENESS_CELLS = 0.1, 300
"""Over so many values, strangers' z-scores seldom correlate this much, and a row's own in two periods do far more."""


def _measure(column: Column, entry: Entry, table: Table, ids: Array) -> Measure:
    """One slip of a decimal point must not hide a measure from the fit, so wild values are damped in its deviation.
    Leaving them out would make the row count as milder once its value crossed the line."""
    coding = learn_coding(column, np.flatnonzero(column.known))
    precision = learn_precision(table, without_extremes(column, coding), entry, ids)
    own = Measure(coding, column.label, column.unit, entry.group or "", entry.direction, entry.weight or 1.0, precision)
    own = replace(own, transform=entry.transform or "", worst=entry.worst, best=entry.best)
    if own.transform:
        return scaled_by(own, column.values)
    reach = WILD * (coding.high - coding.low) or np.inf
    return scaled_by(own, column.values.clip(coding.median - reach, coding.median + reach))


class FirstTable(NamedTuple):
    name: str
    layout: Layout
    rows: Rows
    inputs: pd.DataFrame
    notices: list[Notice]


def _has_columns(file: Table, condition: str) -> bool:
    asked = []

    def lookup(name: str) -> Column:
        asked.append(name)
        return typed_column(file, file.find(name, "--where"))

    with suppress(InputError):
        rows_meeting(condition, lookup)
    return all(map(file.match, asked))


def _chosen(files: Sequence[Table], join: Join, condition: str | None) -> tuple[Array, Table]:
    """The joined rows that meet the condition. Files that have its columns are cut first, since they may hold an id
    once for each period, and the other files then bring back no id that those left out."""
    if condition is None:
        return join_tables(files, join)
    cut = {at: chosen_rows(file, condition) for at, file in enumerate(files) if _has_columns(file, condition)}
    ids, wide = join_tables([cut.get(at, file) for at, file in enumerate(files)], join)
    if cut:
        rows = pd.Index(ids).isin(join_tables(list(cut.values()), join)[0])
    else:
        rows = rows_meeting(condition, lambda name: typed_column(wide, wide.find(name, "--where")))
    if not rows.any():
        raise InputError(f"No row of {wide.name} meets --where '{shorten(condition)}'.")
    return ids[rows], wide.take(np.flatnonzero(rows))


def read_first(settings: WideTable) -> FirstTable:
    join, files = make_join(settings.id, settings.long), read_tables(settings.table, settings)
    if join.long:
        join = replace(join, beside=precision_pairs(settings.dictionary, files[0].beside))
    ids, wide = _chosen(files, join, settings.where)
    del files
    entries = read_dictionary(settings.dictionary, wide, besides=join.ids)
    wide = wide.declaring(entries.codes)
    peers = None if settings.peers is None else wide.find(settings.peers, "--peers")
    selected = select_measures(wide, entries, drop={*wide.find_all(settings.drop, "--drop"), *filter(None, [peers])})
    if peers is not None and peers not in selected.describing:
        raise InputError(f"Column '{peers}' (--peers) is empty, or ignored by the dictionary.")
    columns = selected.features.columns
    values = np.column_stack([column.values for column in columns])
    measures = tuple(_measure(column, entries[column.name], wide, ids) for column in columns)
    noise = read_noise(wide, columns, measures, ids)
    rows = Rows(ids, values, {name: wide.text(name) for name in selected.describing}, wide.decimal, wide.missing, noise)
    layout = Layout(join, measures, selected.describing, tuple(wide.columns), peers, settings.noun)
    notices = [*measure_notices(selected, entries), *wide.notices, *entries.notices, *reading_notices(columns)]
    return FirstTable(wide.name, layout, rows, selected.features.table(), notices)


class Later(NamedTuple):
    """A later table's rows, its measures' `columns` as read, and the `earlier` values that a row may be held to."""

    name: str
    rows: Rows
    columns: Sequence[Column]
    earlier: Rows
    notices: list[Notice]


def _require_same_rows(name: str, before: Matrix, now: Matrix) -> None:
    """Ids such as 1, 2, 3 may name other rows in another table, whose gaps must not get a stranger's values."""
    shared = ~np.isnan(before + now)
    if shared.sum() < LIKENESS_CELLS or not (np.isnan(now) & ~np.isnan(before)).any():
        return
    if (likeness := np.corrcoef(before[shared], now[shared])[0, 1]) < LEAST_LIKENESS:
        raise InputError(
            f"{name} has the saved rows' ids, but values unrelated to theirs (a correlation of {likeness:.2f}). "
            "If they are other rows, give them ids of their own. If they are the same, give --same-units."
        )


def _earlier(fitted: PreparedTable, table: Table, ids: Array) -> Rows:
    """Nobody is held to a measure that the user does without, or whose column a wide file lacks. A long file has no
    such header, and what its other rows report must not change a row's score."""
    names, is_long = [measure.name for measure in fitted.layout.measures], bool(fitted.layout.join.long)
    is_due = [not is_among(name, table.without) and (is_long or bool(table.match(name))) for name in names]
    earlier = fitted.rows.at(locate_ids(ids, fitted.rows.ids, table.name, "the saved table"))
    return replace(earlier, values=np.where(is_due, earlier.values, np.nan))


def read_later(fitted: PreparedTable, source: Source, reading: Rereading, *, may_lack: bool = False) -> Later:
    """If the table `may_lack` a measure, that was withdrawn."""
    layout, files = fitted.layout, read_tables(source, reading)
    ids, table = join_tables(files, layout.join, may_lack=may_lack, kept=layout.describing, known=fitted.rows.ids)
    del files
    codings = [measure.coding for measure in layout.measures]
    drift = judge_units(table, codings, same_units=reading.same_units)
    columns, notices = reread_columns(table, codings, layout.known_columns)
    blank = np.full(len(ids), None)
    describing = {name: table.text(found) if (found := table.match(name)) else blank for name in layout.describing}
    noise = read_noise(table, columns, layout.measures, ids)
    wanted = (m.precision.column for m in layout.measures if m.precision and later_name(table, m.name))
    require_columns(table, list(dict.fromkeys(wanted)), layout.known_columns)
    rows = Rows(ids, np.column_stack([column.values for column in columns]), describing, table.decimal, noise=noise)
    earlier = _earlier(fitted, table, ids)
    if not reading.same_units:
        _require_same_rows(table.name, *(standardise(each.values, layout.measures) for each in (earlier, rows)))
    had, has = ((~np.isnan(each)).sum(axis=0) for each in (earlier.values, earlier.values + rows.values))
    rare = [codings[at].name for at in np.flatnonzero((had >= LEAST_ROWS) & (has < WITHDRAWN_BELOW * had))]
    return Later(table.name, rows, columns, earlier, [*drift, *carried_notices(rare), *notices, *table.notices])
