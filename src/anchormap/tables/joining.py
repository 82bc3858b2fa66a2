"""Long tables made wide, and several files joined on the id."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anchormap import limits
from anchormap.arrays import Array, Indices, name_rows
from anchormap.catalogue.codes import Code
from anchormap.files.numbers import GAP_WORDS, level_key, require_one_unit
from anchormap.files.reader import shared_decimal
from anchormap.files.table import Table, as_text, coded_texts, column_names, measure_key
from anchormap.messages import InputError, Notice, listing
from anchormap.options import several
from anchormap.settings import Names
from anchormap.tables.columns import typed_column
from anchormap.tables.dictionary import beside_name
from anchormap.tables.ids import column_of_ids, locate_ids, read_ids, require_unique
from anchormap.tables.standards import unit_column


@dataclass(frozen=True)
class Join:
    """How files become one table. Each takes the first of `ids`, and of `long`, that fits it.

    `beside` pairs a measure with a further column that a long file is to keep for it, such as its cases.
    """

    ids: tuple[str, ...]
    long: tuple[tuple[str, str], ...] = ()
    beside: tuple[tuple[str, str], ...] = ()


def _row_descriptions(
    table: Table, row: Indices, first: Indices, used: Sequence[str], wanted: Collection[str]
) -> Table:
    """The other columns that are `wanted`, or say one thing about each id, such as its name; not footnotes or dates."""
    kept, asked = {}, set(map(table.match, wanted))
    for name, cells in table.columns.items():
        codes = coded_texts(cells)[0]
        if name not in used and (name in asked or (codes.max() > 0 and (codes != codes[first][row]).mean() < 0.001)):
            kept[name] = cells
    notices = table.notices
    if left := [name for name in table.columns if name not in (*kept, *used)]:
        message = f"{table.name}: left out {listing(left)}, which differ between a row's measures or not at all."
        notices += (Notice(Code.LEFT_OUT, message),)
    return replace(table, columns=kept, notices=notices).take(first)


def _units(table: Table, value: str, measures: Array, column: Indices) -> dict[str, str]:
    """Each measure's unit, if the file has a column of them. A unit's code, as OMOP has it, is no name to print."""
    if (name := unit_column(table, value)) is None:
        return {}
    lines = pd.DataFrame({"measure": column, "unit": table.text(name)})[pd.notna(table.text(value))]
    said: dict[str, list[str]] = {}
    for at, unit in lines.dropna().drop_duplicates().itertuples(index=False):
        if level_key(unit) not in GAP_WORDS | {"0"}:
            said.setdefault(measures[at], []).append(unit)
    for measure, units in said.items():
        require_one_unit(units, measure, f"column '{name}' of {table.name}")
    return {measure: units[0] for measure, units in said.items() if not units[0].isdigit()}


def _widen(
    table: Table, key: str, measure: str, value: str, beside: Sequence[tuple[str, str]], wanted: Collection[str]
) -> tuple[Array, Table]:
    ids = read_ids(table, key)
    named = table.text(measure)
    if (empty := pd.isna(named)).any():
        raise InputError(f"Column '{measure}' of {table.name} is empty in {name_rows(empty)}.")
    (row, distinct), (spelling, spellings) = pd.factorize(ids), pd.factorize(named)
    merged, _ = pd.factorize(np.array([measure_key(each) for each in spellings], dtype=object))
    column, names = merged[spelling], spellings[np.unique(merged, return_index=True)[1]]
    limits.enforce_shape(f"{table.name}, made wide,", len(distinct), len(names))
    units, codes = _units(table, value, names, column), coded_texts(table.columns[value])[0]
    given = np.flatnonzero(codes >= 0)
    source = np.full((len(names), len(distinct)), -1)
    source[column[given], row[given]] = given
    if len(clash := given[codes[given] != codes[source[column[given], row[given]]]]):
        at, values = clash[0], table.text(value)
        raise InputError(
            f"{table.name} gives '{named[at]}' twice for id '{ids[at]}': '{values[at]}' and "
            f"'{values[source[column[at], row[at]]]}'. Keep one, or give each period a measure name of its own."
        )
    places = {measure_key(name): at for at, name in enumerate(names)}
    asked = ((places.get(measure_key(own)), table.match(name)) for own, name in beside)
    kept = list(dict.fromkeys((at, name) for at, name in asked if at is not None and name))
    used = (key, measure, value, *(name for _, name in kept))
    wide = _row_descriptions(table, row, np.unique(row, return_index=True)[1], used, wanted)
    cells = [*wide.columns.values(), *(table.columns[value].take(pa.array(at, mask=at < 0)) for at in source)]
    cells += [table.columns[name].take(pa.array(source[at], mask=source[at] < 0)) for at, name in kept]
    headings = column_names([*wide.columns, *names, *(beside_name(names[at], name) for at, name in kept)])
    return distinct, replace(wide, columns=dict(zip(headings, cells, strict=True)), units=wide.units | units)


def _keyed(table: Table, join: Join, wanted: Collection[str], earlier: Array | None) -> tuple[Array, Table]:
    """A file's distinct ids, and its other columns with a row for each."""
    key = next((name for name in join.ids if table.match(name)), None)
    key = table.find(key or (None if earlier is None else column_of_ids(table, earlier)) or join.ids[0], "--id")
    for measure, value in join.long:
        if table.match(measure) and table.match(value):
            return _widen(table, key, table.find(measure, "--long"), table.find(value, "--long"), join.beside, wanted)
    ids = read_ids(table, key)
    require_unique(ids, table, "If it has a line for each measure, name their columns with --long.")
    return ids, replace(table, columns={name: cells for name, cells in table.columns.items() if name != key})


def _merge(joined: Table, part: Table) -> Table:
    """A column that two files share becomes one, unless it holds numbers on which they disagree."""
    columns, notices = dict(joined.columns), list(part.notices)
    for name, cells in part.columns.items():
        if (shared := joined.match(name)) is None:
            columns[name] = cells
            continue
        old, new = typed_column(joined, shared), typed_column(part, name)
        require_one_unit([each.unit for each in (old, new) if each.unit], name, f"{joined.name} and {part.name}")
        both = old.known & new.known
        if old.levels is None and new.levels is None and (old.values[both] != new.values[both]).any():
            columns[renamed := f"{name} ({part.name})"] = cells
            message = f"'{name}' differs between the files, so that of {part.name} is called '{renamed}'."
            notices.append(Notice(Code.JOINED, message))
        else:
            columns[shared] = pc.coalesce(as_text(joined.columns[shared]), as_text(cells))
    return replace(
        joined,
        columns=columns,
        categories=joined.categories | part.categories,
        labels=part.labels | joined.labels,
        units=part.units | joined.units,
        notices=(*joined.notices, *notices),
    )


def join_tables(
    tables: Sequence[Table],
    join: Join,
    *,
    may_lack: bool = True,
    kept: Collection[str] = (),
    known: Array | None = None,
) -> tuple[Array, Table]:
    """Every id of any file, in order of first appearance, and a wide table with a row for each.

    With `may_lack`, and always in long files, a fitted measure that is absent or empty counts as withdrawn.
    A long file keeps the columns that are `kept`. A file without the id column is joined by the one that holds the
    ids of the files before it, or those that are `known`.
    """
    decimal = shared_decimal(tables)
    ids, joined = _keyed(tables[0], join, kept, known)
    for table in tables[1:]:
        more, part = _keyed(table, join, kept, ids)
        places = locate_ids(more, ids, table.name, joined.name)
        if (places < 0).all() and not any(map(joined.match, part.columns)):
            raise InputError(
                f"No id of {table.name}, such as '{more[0]}', is in {joined.name}, which has '{ids[0]}'. "
                "Check that --id names the right column of each."
            )
        earlier, ids = len(ids), np.concatenate([ids, more[places < 0]])
        limits.enforce_shape("The joined table", len(ids), len(joined.columns) + len(part.columns))
        rows = np.arange(len(ids))
        joined = _merge(joined.take(np.where(rows < earlier, rows, -1)), part.take(pd.Index(more).get_indexer(ids)))
    if not joined.columns:
        raise InputError(f"{joined.name} holds nothing but its ids.")
    name = listing((table.name for table in tables), most=4, quote=False)
    return ids, replace(joined, name=name, decimal=decimal, may_lack=may_lack or bool(join.long))


def make_join(id: Names, long: Sequence[Names]) -> Join:
    pairs = [long] if long and isinstance(long[0], str) else long
    if not id or any(len(pair) != 2 for pair in pairs):
        raise InputError("Name the id column with --id, and give --long a measure column and a value column.")
    return Join(several(id), tuple((str(measure), str(value)) for measure, value in pairs))
