"""Which columns are features, which are left out, and why."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import pandas as pd

from anchormap import limits
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.files.numbers import describe_words, units_in
from anchormap.files.table import Table, is_date, is_row_names
from anchormap.messages import InputError, Notice, count, listing
from anchormap.tables.columns import Column, category_column, number_column, typed_column
from anchormap.tables.dates import looks_like_date
from anchormap.tables.dictionary import Dictionary
from anchormap.tables.missing_codes import far_notices, far_numbers

_ID_WORDS = {"id", "pid", "uid", "mrn", "ssn", "patid", "ptid", "subjid", "usubjid", "seqn"}
_CODE_WORDS = {"centre", "center", "site", "hospital", "clinic", "ward", "region", "county", "zip", "code"}
_CODE_WORDS |= {"diagnosis", "dx", "icd", "drg", "race", "ethnicity", "type", "histology", "inst", "trial"}


class ReadAs(StrEnum):
    NUMBER = "number"
    CATEGORY = "category"
    LEFT_OUT = "left out"


class Unusable(StrEnum):
    """Why we, and not the user, leave a column out."""

    EMPTY = "empty"
    CONSTANT = "constant"
    ROW_NUMBER = "a row number"
    ID = "an id"
    FREE_TEXT = "an id or free text"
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

    def table(self) -> pd.DataFrame:
        """A line for each column: how it was read, its gaps, and why it was left out if it was."""
        used = [
            (
                c.name,
                c.label,
                ReadAs.CATEGORY.value if c.levels else ReadAs.NUMBER.value,
                int((~c.known).sum()),
                _remark(c),
            )
            for c in self.columns
        ]
        unused = [(name, name, ReadAs.LEFT_OUT.value, None, str(reason)) for name, reason in self.left_out.items()]
        lines = pd.DataFrame(used + unused, columns=Tables.INPUTS.columns)
        return lines.astype({"gaps": "Int64"})


def _remark(column: Column) -> str:
    remarks = [count(len(column.levels), "level")] if column.levels else []
    if column.words:
        remarks.append(f"read as gaps: {describe_words(column.words)}")
    if column.merged:
        remarks.append(f"other spellings merged: {listing(column.merged, most=3)}")
    return "; ".join(remarks)


def name_words(name: str) -> list[str]:
    """The words of a column's name: `patientID_2` has patient, id and 2."""
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_id_name(name: str) -> bool:
    return bool(_ID_WORDS & set(name_words(name)[-1:]))


def _why_not_numbers(column: Column) -> Unusable | None:
    known = column.values[column.known]
    if len(known) < 20 or (known != np.round(known)).any():
        return None
    if (np.diff(known) == 1).mean() > 0.9 or is_row_names(column.name):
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


def declared_column(table: Table, name: str, dictionary: Dictionary, *, is_category: bool = False) -> Column:
    """The column, read as the user declared it or else as it looks, under its name for pages."""
    kind = "category" if is_category else dictionary[name].type
    read = {"category": category_column, "number": number_column}.get(kind or "", typed_column)
    column = read(table, name)
    if kind == "number" and column.words and not column.known.any():
        raise InputError(f"The dictionary calls '{name}' a number, but it holds {listing(column.words)}.")
    return replace(column, label=dictionary.label(name))


def select_features(
    table: Table,
    dictionary: Dictionary,
    *,
    roles: dict[str, str],
    chosen: Sequence[str] | None = None,
    drop: Collection[str] = (),
    categorical: Collection[str] = (),
    most_categories: int = limits.CATEGORIES,
) -> Features:
    """Type the features. A column in `roles` is one only if it is `chosen`."""
    columns, left_out = [], {}
    wanted = set(table.columns if chosen is None else chosen)
    for name, cells in table.columns.items():
        declared = dictionary[name].type
        reason: str | None = None
        if name in roles and (chosen is None or name not in wanted):
            reason = roles[name]
        elif name in drop or name not in wanted:
            reason = "dropped" if name in drop else "not among --features"
        elif declared in ("ignore", "describe"):
            reason = f"marked '{declared}' in the dictionary"
        elif is_date(cells):
            reason = Unusable.DATE
        else:
            column = declared_column(table, name, dictionary, is_category=name in categorical)
            reason = why_unusable(column)
            if reason not in (Unusable.EMPTY, Unusable.CONSTANT) and (declared or chosen or name in categorical):
                reason = None
            if reason is None:
                subject = f"Column '{name}' (leave it out with --drop)"
                limits.enforce(subject, len(column.levels or ()), most_categories, "categories")
                columns.append(column)
        if reason is not None:
            left_out[name] = reason
    return Features(tuple(columns), left_out)


def _looks_like_codes(column: Column) -> bool:
    if column.levels or not (_CODE_WORDS | _ID_WORDS) & set(name_words(column.name)[-2:]):
        return False
    distinct = np.unique(column.values[column.known])
    return len(distinct) > 2 and bool((distinct == np.round(distinct)).all())


def code_notices(columns: Sequence[Column]) -> list[Notice]:
    """Name the whole numbers that may stand for centres or diagnoses."""
    if not (codes := [column.name for column in columns if _looks_like_codes(column)]):
        return []
    message = f"Read as numbers, but they may be codes: {listing(codes)}. If so, name them in --categorical."
    return [Notice(Code.CODES, message)]


def far_value_notices(columns: Sequence[Column]) -> list[Notice]:
    return far_notices(far for c in columns if c.levels is None for far in far_numbers(c.name, c.values))


def reading_notices(columns: Sequence[Column]) -> list[Notice]:
    """Report the words that were read as gaps and the spellings that were merged, and values that may be gaps."""
    notices = far_value_notices(columns)
    if worded := [column for column in columns if column.words]:
        each = (f"{describe_words(column.words)} in '{column.name}'" for column in worded)
        notices.append(Notice(Code.MISSING_WORDS, f"Read as missing: {listing(each, most=4, quote=False)}."))
    if merged := [f"{listing(c.merged, most=2)} in '{c.name}'" for c in columns if c.merged]:
        message = f"Taken as other spellings of a category: {listing(merged, most=4, quote=False)}."
        notices.append(Notice(Code.SPELLINGS, message))
    return notices
