"""A later file, read as the first one was: by name, in the same types, and with the same codes for a gap."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from anchormap.catalogue.codes import Code
from anchormap.files.table import Table, name_key
from anchormap.messages import InputError, Notice, listing
from anchormap.tables.columns import Column, category_column, number_column
from anchormap.tables.encoding import Coding
from anchormap.tables.features import reading_notices


def reread_column(table: Table, coding: Coding) -> Column:
    if (name := table.match(coding.name)) is None:
        return Column(coding.name, coding.name, np.full(len(table), np.nan), coding.levels)
    own = replace(table, columns={name: table.columns[name]}, missing=(*table.codes(name), *coding.missing))
    return number_column(own, name) if coding.levels is None else category_column(own, name, fitted=coding.levels)


def _name_notices(table: Table, codings: Sequence[Coding], seen: Collection[str]) -> list[Notice]:
    notices = []
    if absent := [coding.name for coding in codings if table.match(coding.name) is None]:
        if len(absent) > len(codings) / 2:
            raise InputError(f"{table.name} lacks most of the fitted columns: {listing(absent)}.")
        message = f"{table.name} lacks {listing(absent, most=50)}, which count as missing in every row."
        notices.append(Notice(Code.MISSING_COLUMNS, message))
    keys = {name_key(name) for name in seen}
    if new := [name for name in table.columns if name_key(name) not in keys]:
        notices.append(Notice(Code.NEW_COLUMNS, f"New since the fit, and not used: {listing(new, most=50)}."))
    return notices


def reread_columns(table: Table, codings: Sequence[Coding], seen: Collection[str]) -> tuple[list[Column], list[Notice]]:
    """The fitted columns of a new table. `seen` names every column that the first table had."""
    columns = [reread_column(table, coding) for coding in codings]
    return columns, [*_name_notices(table, codings, seen), *reading_notices(columns)]
