"""A later file, read as the first one was: by name, in the same types, and in the same units."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy import special

from anchormap.catalogue.codes import Code
from anchormap.files.table import Table, name_key
from anchormap.messages import InputError, Notice, listing
from anchormap.tables.columns import Column, category_column, number_column
from anchormap.tables.encoding import Coding
from anchormap.tables.features import reading_notices

# Fewer rows than this may well be a handful of unusual ones, so they get a warning and no refusal.
ROWS_TO_REFUSE = 5


def _reread(table: Table, coding: Coding) -> Column:
    if (name := table.match(coding.name)) is None:
        return Column(coding.name, coding.name, np.full(len(table), np.nan), coding.levels)
    return (number_column if coding.levels is None else category_column)(table, name)


def _mismatch(coding: Coding, column: Column) -> str | None:
    """How a column is mostly unlike what was fitted, if it is."""
    known = column.values[column.known]
    if coding.levels is not None:
        unseen = (coding.codes(column)[column.known] < 0).sum()
        was, now = listing(coding.levels, most=3), listing(column.levels or (), most=3)
        return f"'{coding.name}' held {was} and now holds {now}" if unseen > 0.9 * len(known) else None
    if len(known) == 0:
        return f"'{coding.name}' held numbers and now holds only text" if len(column.words) > 2 else None
    span = coding.high - coding.low
    outside = (known < coding.low - span / 4) | (known > coding.high + span / 4)
    # Zero is zero in any unit, and so says nothing. Fractions in place of percentages may stay in range,
    # but crowd into its lowest hundredth.
    nonzero = known != 0
    is_far = outside.sum() > nonzero.sum() / 2
    is_shrunk = 0 < np.abs(known).max() < abs(coding.median) / 8 and special.bdtr(0, len(known), 0.5) < 1e-3
    if span == 0 or not (is_far or is_shrunk):
        return None
    was, now = f"{coding.low:.3g} to {coding.high:.3g}", f"{known.min():.3g} to {known.max():.3g}"
    return f"'{coding.name}' ran from {was} and now runs from {now}"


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
    columns = [_reread(table, coding) for coding in codings]
    changed = [(why, c) for coding, c in zip(codings, columns, strict=True) if (why := _mismatch(coding, c))]
    said = listing((why for why, _ in changed), most=8, quote=False)
    if any(column.known.sum() + column.words.total() >= ROWS_TO_REFUSE for _, column in changed):
        raise InputError(
            f"The units or codes of {table.name} seem to have changed since the fit: {said}. "
            "Convert them to those of the first file, or remove these columns."
        )
    notices = [Notice(Code.DRIFT, f"Far from the fitted rows, so check the units: {said}.")] if changed else []
    return columns, [*notices, *_name_notices(table, codings, seen), *reading_notices(columns)]
