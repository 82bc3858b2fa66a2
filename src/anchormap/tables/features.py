"""Which columns are features, which are left out, and why."""

import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import filterfalse, islice

import numpy as np
import pandas as pd

from anchormap import limits
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.files.numbers import describe_words, names_unit, require_one_unit, units_in
from anchormap.files.table import Table, is_date, is_row_names
from anchormap.messages import FEW_ROWS, InputError, Notice, count, listing
from anchormap.people import count_people
from anchormap.tables.columns import (
    POOL,
    Column,
    category_column,
    number_column,
    pool_rare,
    possible_range,
    typed_column,
)
from anchormap.tables.dates import looks_like_date
from anchormap.tables.dictionary import Dictionary
from anchormap.tables.questions import ask
from anchormap.tables.standards import Standard, own_unit_column

NOT_CHOSEN = "not among --features"


class ReadAs(StrEnum):
    NUMBER = "number"
    CATEGORY = "category"
    LEFT_OUT = "left out"


class Unusable(StrEnum):
    """Why we, and not the user, leave a column out."""

    EMPTY = "empty"
    CONSTANT = "constant"
    NEARLY_CONSTANT = "the same in all but a few rows"
    ROW_NUMBER = "a row number"
    ID = "an id"
    FREE_TEXT = "an id or free text"
    MANY_CODES = "a code with as many values as a ZIP code"
    DATE = "a date"
    MIXED_UNITS = "in mixed units"


@dataclass(frozen=True)
class Features:
    """The columns to use, and the reason for each one that was left out."""

    columns: tuple[Column, ...]
    left_out: dict[str, str]

    def why_left_out(self, reasons: Collection[str] | None = None) -> str:
        chosen = ((name, why) for name, why in self.left_out.items() if reasons is None or why in reasons)
        return listing((f"{listing([name])} is {why}" for name, why in chosen), most=8, quote=False)

    def notices(self) -> list[Notice]:
        """Name the columns that we, and not the user, left out."""
        ours = self.why_left_out(list(Unusable))
        return [Notice(Code.LEFT_OUT, f"Left out: {ours}.")] if ours else []

    def table(self, *, for_terminal: bool = False) -> pd.DataFrame:
        """A line for each column: how it was read, its gaps, and why it was left out if it was."""
        kinds = ((c, ReadAs.CATEGORY if c.levels else ReadAs.NUMBER) for c in self.columns)
        used = [(c.name, c.label, kind.value, int((~c.known).sum()), _remark(c, for_terminal)) for c, kind in kinds]
        unused = [(name, name, ReadAs.LEFT_OUT.value, None, str(reason)) for name, reason in self.left_out.items()]
        lines = pd.DataFrame(used + unused, columns=Tables.INPUTS.columns)
        return lines.astype({"gaps": "Int64"})


def _remark(column: Column, for_terminal: bool) -> str:
    may_quote = bool if for_terminal else column.may_quote
    remarks = [count(len(column.levels), "level")] if column.levels else []
    if column.words:
        remarks.append(f"read as gaps: {describe_words(column.words, may_quote)}")
    if column.impossible is not None:
        remarks.append(f"read as gaps: {_outside(column)}")
    if column.limits:
        remarks.append(f"read at the bound: {describe_words(column.limits, may_quote)}")
    if column.merged:
        spellings = listing(column.merged, most=3) if for_terminal else f"{len(column.merged):,}"
        remarks.append(f"other spellings merged: {spellings}")
    if column.pooled:
        remarks.append(_pooling(column))
    return "; ".join(remarks)


def _pooling(column: Column) -> str:
    place = f"'{POOL}'" if POOL in (column.levels or ()) else "gaps"
    return f"{count(column.pooled.total(), 'row')} of rare categories read as {place}"


def _outside(column: Column) -> str:
    low, high = possible_range(column.missing)
    ends = [f"{side} {end:g}" for side, end in (("below", low), ("above", high)) if np.isfinite(end)]
    return f"{count(0 if column.impossible is None else int(column.impossible.sum()), 'value')} {' or '.join(ends)}"


def is_id_name(name: str) -> bool:
    return any(kind.names(name) for kind in (Standard.PATIENT, Standard.STAY, Standard.ID))


def _why_not_numbers(column: Column) -> Unusable | None:
    if len(known := column.present) < 20 or not column.is_whole:
        return None
    if (np.diff(known) == 1).mean() > 0.9 or is_row_names(column.name) or Standard.LINE_NUMBER.names(column.name):
        return Unusable.ROW_NUMBER
    distinct = len(np.unique(known))
    if distinct == len(known) == np.ptp(known) + 1:
        return Unusable.ROW_NUMBER
    if is_id_name(column.name) and distinct > len(known) / 10 + 20:
        return Unusable.ID
    return None


def why_unusable(column: Column) -> Unusable | None:
    """The reason why a column can't tell rows apart in a way worth learning, if there is one."""
    known = column.known
    if not known.any():
        return Unusable.EMPTY
    if known.all() and column.values.min() == column.values.max():
        return Unusable.CONSTANT
    if column.levels is None:
        return _why_not_numbers(column)
    if sum(looks_like_date(level) for level in column.levels[:50]) > len(column.levels[:50]) / 2:
        return Unusable.DATE
    if len(column.levels) > max(12, known.sum() / 4):
        return Unusable.MIXED_UNITS if len(units_in(column.levels)) > 1 else Unusable.FREE_TEXT
    return None


def _is_nearly_constant(column: Column) -> bool:
    """Whether so few people differ from the rest, by value or by a gap, that any effect would be theirs alone."""
    _, which, sizes = np.unique(column.values, return_inverse=True, return_counts=True)
    return count_people(which != sizes.argmax(), column.person) < FEW_ROWS


def declared_column(table: Table, name: str, dictionary: Dictionary, *, is_category: bool = False) -> Column:
    """The column, read as the user declared it or else as it looks, under its name for pages."""
    kind = "category" if is_category else dictionary[name].type
    read = {"category": category_column, "number": number_column}.get(kind or "", typed_column)
    column = read(table, name)
    if kind == "number" and column.words and not column.known.any():
        raise InputError(f"The dictionary calls '{name}' a number, but it holds {listing(column.words)}.")
    return replace(column, label=dictionary.label(name))


def _require_one_unit(table: Table, column: Column) -> None:
    if column.levels is None and (name := own_unit_column(table, column.name)):
        said = [unit for unit in pd.unique(table.text(name)[column.known]) if pd.notna(unit) and names_unit(unit)]
        require_one_unit(said, column.name, f"column '{name}' of {table.name}")


def why_unread(table: Table, name: str, dictionary: Dictionary, drop: Collection[str]) -> str | None:
    """The reason to leave out a feature or a measure without a look at its cells, if there is one."""
    if name in drop:
        return "dropped"
    if (declared := dictionary[name].type) in ("ignore", "describe"):
        return f"marked '{declared}' in the dictionary"
    return Unusable.DATE if is_date(table.columns[name]) else None


def _feature(table: Table, name: str, dictionary: Dictionary, *, is_category: bool) -> tuple[Column, Unusable | None]:
    """The column under the type that the user, a standard or its cells give it, and what makes it unusable."""
    column = declared_column(table, name, dictionary, is_category=is_category)
    reason = why_unusable(column)
    if reason or dictionary[name].type or not named_as_codes([column], Standard.CODE):
        return column, reason
    column = declared_column(table, name, dictionary, is_category=True)
    return column, why_unusable(column) and Unusable.MANY_CODES


def select_features(
    table: Table,
    dictionary: Dictionary,
    *,
    roles: dict[str, str],
    chosen: Sequence[str] | None = None,
    drop: Collection[str] = (),
    categorical: Collection[str] = (),
    most_categories: int = limits.CATEGORIES,
    pools_rare: bool = False,
) -> Features:
    """Type the features. A column in `roles` is one only if it is `chosen`.

    With `pools_rare`, as for a cohort, no level or column is kept that would single out a few rows, and whole
    numbers under a name such as `site` are asked about.
    """
    columns, left_out = [], dict[str, str]()
    wanted = set(table.columns if chosen is None else chosen)
    for name in table.columns:
        if name in roles and (chosen is None or name not in wanted):
            left_out[name] = roles[name]
        elif name not in wanted and name not in drop:
            left_out[name] = NOT_CHOSEN
        elif unread := why_unread(table, name, dictionary, drop):
            left_out[name] = unread
        else:
            column, reason = _feature(table, name, dictionary, is_category=name in categorical)
            is_asked_for = dictionary[name].type or chosen or name in categorical
            if reason and (reason in (Unusable.EMPTY, Unusable.CONSTANT) or not is_asked_for):
                left_out[name] = reason
                continue
            subject = f"Column '{name}' (leave it out with --drop)"
            limits.enforce(subject, len(column.levels or ()), most_categories, "categories")
            if pools_rare and _is_nearly_constant(column := pool_rare(column)):
                left_out[name] = Unusable.NEARLY_CONSTANT
                continue
            _require_one_unit(table, column)
            columns.append(column)
    ask(columns)
    if pools_rare:
        _ask_if_codes([each for each in columns if not (each.is_real or dictionary[each.name].type)])
    return Features(tuple(columns), left_out)


def named_as_codes(columns: Iterable[Column], kind: Standard) -> list[str]:
    """The columns of whole numbers with such a name. Two values give one model whether they are codes or amounts."""
    named = (column for column in columns if kind.names(column.name) and column.levels is None)
    return [column.name for column in named if column.is_whole and len(np.unique(column.present)) > 2]


def _ask_if_codes(columns: Sequence[Column]) -> None:
    if names := named_as_codes(columns, Standard.LIKELY_CODE):
        both = shlex.quote(",".join(names))
        raise InputError(
            f"The whole numbers in {listing(names)} may be codes or amounts. For codes, give --categorical {both}, "
            f"or the type 'category' in a dictionary; for amounts, give --real {both}."
        )


def code_notices(columns: Sequence[Column]) -> list[Notice]:
    """Name the whole numbers that may stand for centres or diagnoses."""
    if not (codes := named_as_codes((each for each in columns if not each.is_real), Standard.POSSIBLE_CODE)):
        return []
    message = f"Read as numbers, but they may be codes: {listing(codes)}. If so, name them in --categorical."
    return [Notice(Code.CODES, message)]


def range_notices(columns: Sequence[Column]) -> list[Notice]:
    if not (found := [f"{_outside(c)} in '{c.name}'" for c in columns if c.impossible is not None]):
        return []
    message = f"Outside the declared range, and so read as gaps: {listing(found, most=12, quote=False)}."
    return [Notice(Code.FAR_VALUES, message)]


def _by_column(texts: Iterable[tuple[str, Column]]) -> str:
    return listing((f"{text} in '{column.name}'" for text, column in texts), most=4, quote=False)


def _word_notices(columns: Sequence[Column]) -> list[Notice]:
    kinds = {
        "Read as missing": [(describe_words(c.words, c.may_quote), c) for c in columns if c.words],
        "Read at the bound": [(describe_words(c.limits, c.may_quote), c) for c in columns if c.limits],
    }
    said = [f"{how}: {_by_column(found)}." for how, found in kinds.items() if found]
    rare = [(word, c) for c in columns for word in islice(filterfalse(c.may_quote, c.words + c.limits), 4)]
    quoted = f"The rare text is {_by_column((listing([word]), c) for word, c in rare)}." if rare else ""
    return [Notice(Code.MISSING_WORDS, " ".join(said), quoted)] if said else []


def reading_notices(columns: Sequence[Column]) -> list[Notice]:
    """Report the cells that were read as gaps or at a bound, and the spellings and levels that were merged."""
    notices = [*range_notices(columns), *_word_notices(columns)]
    if merged := [column for column in columns if column.merged]:
        message = f"Other spellings of a category were merged in {listing(column.name for column in merged)}."
        quoted = f"They are {_by_column((listing(c.merged, most=2), c) for c in merged)}."
        notices.append(Notice(Code.SPELLINGS, message, quoted))
    if pooled := [column for column in columns if column.pooled]:
        message = (
            f"A category that under {FEW_ROWS} rows of the first table have is not told apart: "
            f"{_by_column((_pooling(c), c) for c in pooled)}."
        )
        quoted = f"They are {_by_column((listing(c.pooled, most=3), c) for c in pooled)}."
        notices.append(Notice(Code.UNSEEN, message, quoted))
    return notices
