"""A later file, read as the first one was: by name, in the same types, and with the same codes for a gap."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from anchormap.catalogue.codes import Code
from anchormap.files.table import Table, is_among, name_key, near_name
from anchormap.messages import InputError, Notice, listing
from anchormap.tables.columns import POOL, Column, category_column, number_column, pool_levels
from anchormap.tables.encoding import Coding
from anchormap.tables.features import reading_notices
from anchormap.tables.questions import ask


def later_name(table: Table, name: str) -> str | None:
    """What the table calls a fitted column, unless it lacks it or is to do without."""
    return None if is_among(name, table.without) else table.match(name)


def reread_cells(table: Table, coding: Coding) -> Column:
    """A fitted column, with each level under its own name."""
    if (name := later_name(table, coding.name)) is None:
        return Column(coding.name, coding.name, np.full(len(table), np.nan), coding.levels)
    own = replace(table, columns={name: table.columns[name]}, missing=(*table.codes(name), *coding.missing))
    if coding.levels is not None:
        return category_column(own, name, fitted=coding.levels)
    return number_column(own, name)


def reread_column(table: Table, coding: Coding) -> Column:
    """A fitted column. If the first table's rare levels were pooled, so are those that it didn't name."""
    column = reread_cells(table, coding)
    ask([column], coding)
    if POOL not in (coding.levels or ()):
        return column
    named = coding.level_keys(column.decimal)
    levels = zip(column.levels or (), column.keys, strict=True)
    return pool_levels(column, [level for level, key in levels if key not in named])


def _new_columns(table: Table, seen: Collection[str]) -> list[str]:
    keys = {name_key(name) for name in seen}
    return [name for name in table.named if name_key(name) not in keys]


def require_columns(table: Table, names: Sequence[str], seen: Collection[str]) -> None:
    """Refuse a table that lacks any of these columns, unless the user has chosen to do without it."""
    if not (absent := [name for name in names if table.match(name) is None and not is_among(name, table.without)]):
        return
    new = _new_columns(table, seen)
    guesses = [f"'{near}' for '{name}'" for name in absent[:6] if (near := near_name(name, new, cutoff=0.6))]
    hint = f" It may have {listing(guesses, quote=False)}." if guesses else f" New in it: {listing(new)}." * bool(new)
    raise InputError(
        f"{table.name} lacks the fitted {listing(absent, most=12)}.{hint} Rename or add what is lacking. To count a "
        f"column as missing in every row, which changes the results, give --without '{absent[0]}'."
    )


def _name_notices(table: Table, codings: Sequence[Coding], seen: Collection[str]) -> list[Notice]:
    names, new, notices = [coding.name for coding in codings], _new_columns(table, seen), []
    if idle := [each for each in table.without if not any(is_among(name, [each]) for name in (*names, *seen))]:
        raise InputError(
            f"--without names {listing(idle)}, which the first table didn't have. It had {listing(names)}."
        )
    if len(taken := [found for name in names if (found := later_name(table, name))]) > len(set(taken)):
        twice = next(name for name in taken if taken.count(name) > 1)
        both = [name for name in names if later_name(table, name) == twice]
        raise InputError(f"{table.name} has only '{twice}' for the fitted {listing(both)}. Give each its own column.")
    absent = [name for name in names if later_name(table, name) is None]
    # A measure may have been withdrawn, but not most of them, nor one that is there under nearly the same name.
    may_lack = table.may_lack and len(absent) <= len(names) / 2
    require_columns(table, [name for name in absent if not may_lack or near_name(name, new)], seen)
    if absent:
        message = f"{table.name} is read without {listing(absent, most=50)}, which count as missing in every row."
        notices.append(Notice(Code.MISSING_COLUMNS, message))
    if new:
        notices.append(Notice(Code.NEW_COLUMNS, f"New since the fit, and not used: {listing(new, most=50)}."))
    return notices


def reread_columns(table: Table, codings: Sequence[Coding], seen: Collection[str]) -> tuple[list[Column], list[Notice]]:
    """The fitted columns of a new table. `seen` names every column that the first table had."""
    notices = _name_notices(table, codings, seen)
    columns = [reread_column(table, coding) for coding in codings]
    return columns, [*notices, *reading_notices(columns)]
