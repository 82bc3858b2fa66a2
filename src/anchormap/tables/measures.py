"""Which columns of a wide table are measures, which describe its rows, and which look out of place."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from anchormap import limits
from anchormap.arrays import sample
from anchormap.catalogue.codes import Code
from anchormap.files.table import Table, is_date, name_words
from anchormap.messages import InputError, Notice, listing
from anchormap.tables.cases import precision_field
from anchormap.tables.columns import Column
from anchormap.tables.dictionary import Dictionary
from anchormap.tables.features import Features, Unusable, declared_column, why_unusable
from anchormap.tables.questions import ask
from anchormap.tables.standards import Standard

DESCRIBES = "text, which describes the rows"
PRECISE = "a measure's cases or standard error"
CODE = "a ZIP code, phone number or other code"
# The whole name must say so, for "Mobile phone subscriptions" and "Postal reliability" are measures.
_CODE_NAME = re.compile(r"(zip|post|postal|fips|npi|ccn|phone|telephone|fax) ?(code|number|no)?|.*footnotes?( \d+)?")


@dataclass(frozen=True)
class Measures:
    features: Features
    describing: tuple[str, ...]
    doubts: dict[str, str]
    """The measures that may not be ones, each with the reason."""


def _kind_of_code(column: Column) -> str | None:
    # A column that differs between joined files has its file's name after its own.
    name = column.name.partition(" (")[0]
    is_named = Standard.CODE.names(name) or _CODE_NAME.fullmatch(" ".join(name_words(name)))
    return CODE if is_named and column.is_whole else None


def _why_no_measure(column: Column, is_declared: bool) -> str | None:
    if column.levels is not None:
        return DESCRIBES
    if len(known := column.present) == 0 or known.min() == known.max():
        return Unusable.CONSTANT if len(known) else Unusable.EMPTY
    return None if is_declared else _kind_of_code(column) or why_unusable(column)


def _is_count(column: Column) -> bool:
    field, _ = precision_field(column.name) or (None, None)
    return bool(field == "cases" and column.is_whole and column.present.max() > 30)


def _twins(columns: Sequence[Column]) -> dict[str, str]:
    """Measures that repeat an earlier one, perhaps in other units, on the rows that have both."""
    rows = sample(np.arange(len(columns[0].values)), 5_000, seed=0)
    values = np.array([column.values[rows] for column in columns]).T
    known = (~np.isnan(values)).astype(float)
    centred = np.nan_to_num(values - np.nansum(values, axis=0) / np.maximum(known.sum(axis=0), 1))
    both, sums = np.maximum(known.T @ known, 1), centred.T @ known
    squares = (centred**2).T @ known - sums**2 / both
    alike = ((centred.T @ centred - sums * sums.T / both) ** 2 > 0.995 * squares * squares.T) & (both >= 20)
    pairs = zip(*np.nonzero(np.triu(alike & (squares > 1e-12) & (squares.T > 1e-12), 1)), strict=True)
    return {columns[second].name: f"the same as '{columns[first].name}'" for first, second in pairs}


def doubtful_measures(columns: Sequence[Column], dictionary: Dictionary) -> dict[str, str]:
    """The columns of numbers that look like codes, counts or repeats, unless the user has declared them."""
    numbers = [column for column in columns if column.levels is None]
    undeclared = [c for c in numbers if not (dictionary[c.name].direction or dictionary[c.name].type)]
    doubts = {c.name: why for c in undeclared if (why := _kind_of_code(c) or "a count of cases" * _is_count(c))}
    return (_twins(numbers) if 1 < len(numbers) <= limits.MEASURES else {}) | doubts


def select_measures(table: Table, dictionary: Dictionary, *, drop: Collection[str]) -> Measures:
    """Numbers are measures. Text and dropped columns describe the rows, and ignored ones are forgotten."""
    columns, left_out, precision = [], {}, dictionary.precision_columns
    for name, cells in table.columns.items():
        entry, reason = dictionary[name], None
        if name in precision:
            reason = PRECISE
        elif entry.type in ("ignore", "describe", "category"):
            reason = f"marked '{entry.type}' in the dictionary"
        elif name in drop or entry.weight == 0:
            reason = "dropped" if name in drop else "of weight 0"
        elif is_date(cells):
            reason = Unusable.DATE
        else:
            column = declared_column(table, name, dictionary)
            if (reason := _why_no_measure(column, bool(entry.type or entry.direction))) is None:
                columns.append(column)
                limits.enforce(table.name, len(columns), limits.MEASURES, "measures")
        if reason is not None:
            left_out[name] = reason
    ask(columns)
    features = Features(tuple(columns), left_out)
    if len(columns) < 2:
        raise InputError(f"Cards need two measures, and {table.name} has {len(columns)}: {features.why_left_out()}.")
    kept = (name for name, why in left_out.items() if why not in (Unusable.EMPTY, PRECISE))
    describing = tuple(name for name in kept if dictionary[name].type != "ignore")
    return Measures(features, describing, doubtful_measures(columns, dictionary))


def measure_notices(measures: Measures, dictionary: Dictionary) -> list[Notice]:
    notices = measures.features.notices()
    if codes := measures.features.why_left_out([CODE]):
        notices.append(Notice(Code.NOT_MEASURES, f"Kept only to describe the rows: {codes}."))
    if measures.doubts:
        each = listing((f"'{name}' looks like {why}" for name, why in measures.doubts.items()), most=12, quote=False)
        notices.append(Notice(Code.NOT_MEASURES, f"Used as measures, but {each}. --drop leaves a column out."))
    texts = [name for name, why in measures.features.left_out.items() if why == DESCRIBES]
    if unused := [name for name in texts if dictionary[name].direction or dictionary[name].weight]:
        message = (
            f"The dictionary gives a direction or weight to {listing(unused)}, which hold text and aren't measures."
        )
        notices.append(Notice(Code.DICTIONARY, message))
    if undirected := [c.name for c in measures.features.columns if not dictionary[c.name].direction]:
        message = (
            f"No direction was declared for {listing(undirected, most=4)}: ratings decide it, and stated weights alone "
            "leave such measures out."
        )
        notices.append(Notice(Code.NO_DIRECTION, message))
    return notices
