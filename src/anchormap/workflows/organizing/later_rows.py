"""A later table, read as the deck's was."""

import numpy as np

from anchormap.catalogue.codes import Code
from anchormap.files.reader import read_tables
from anchormap.messages import Notice, listing
from anchormap.ratings.sampling_error import read_noise
from anchormap.settings import Rereading, Source
from anchormap.tables.drift import judge_units
from anchormap.tables.joining import join_tables
from anchormap.tables.rereading import later_name, require_columns, reread_columns
from anchormap.workflows.organizing.deck import Layout, Rows


def read_later(
    layout: Layout, source: Source, reading: Rereading, *, may_lack: bool = False
) -> tuple[str, Rows, list[Notice]]:
    """The table's name, its rows, and what is to be said of it. If it `may_lack` a measure, that was withdrawn."""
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
        message = f"{table.name} lacks {listing(absent)}, so every row counts as being of typical precision there."
        notices.append(Notice(Code.MISSING_COLUMNS, message))
    rows = Rows(ids, np.column_stack([column.values for column in columns]), describing, table.decimal, noise=noise)
    return table.name, rows, [*drift, *notices, *table.notices]
