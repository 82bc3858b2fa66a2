"""Conditions such as `age >= 70 and cancer == metastatic`. They are parsed, never evaluated as Python.

A comparison with a missing value is neither true nor false, and stays so under `not`.
"""

import operator
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from anchormap.arrays import Mask, Vector
from anchormap.files.numbers import TRUTH, level_key, read_literal, unit_key
from anchormap.files.table import Table
from anchormap.messages import InputError, listing, shorten
from anchormap.tables.columns import Column, by_level, typed_column
from anchormap.tables.questions import ask

_TOKEN = re.compile(r"""\s*("[^"]*"|'[^']*'|`[^`]*`|[<>=!]=|[<>=≤≥≠()]|[^\s<>=!≤≥≠()"'`][^\s<>=!≤≥≠()]*)""")
_ORDERS = {"<": operator.lt, "<=": operator.le, "≤": operator.le}
_ORDERS |= {">": operator.gt, ">=": operator.ge, "≥": operator.ge}
_EQUALITIES = {"==": operator.eq, "=": operator.eq, "!=": operator.ne, "≠": operator.ne}
_COMPARISONS = _ORDERS | _EQUALITIES
_RESERVED = {"and", "or", "not", "(", ")", *_COMPARISONS}
MAX_TOKENS = 200
# Truth is 1, falsehood 0 and ignorance a half, so that `and` is the least and `or` the greatest.
UNKNOWN = 0.5


def _tokens(text: str) -> list[str]:
    tokens, at = [], 0
    while found := _TOKEN.match(text, at):
        tokens.append(found[1])
        at = found.end()
    if text[at:].strip():
        raise InputError(f"it can't be read from '{shorten(text[at:])}' on")
    if len(tokens) > MAX_TOKENS:
        raise InputError(f"it is past the limit of {MAX_TOKENS} words and signs")
    return tokens


def _number(column: Column, value: str) -> float:
    if (truth := TRUTH.get(value.casefold())) is not None:
        return truth
    if value.casefold().lstrip("+-") in ("inf", "infinity"):
        return float(value)
    number, unit = read_literal(value, column.decimal)
    if np.isnan(number):
        raise InputError(f"'{column.name}' holds numbers, and '{value}' is not one")
    if unit and unit_key(unit) != unit_key(column.unit):
        raise InputError(f"the cells of '{column.name}' are not marked '{unit}', so give the number in their own unit")
    return number


def _compare(column: Column, sign: str, value: str) -> Vector:
    if column.levels is None:
        # A code would pass for a high or a low value. `age != 999` is right either way.
        ask([column] if sign in _ORDERS else [])
        value = value if re.fullmatch(r"[-\d.]+", value) else column.code(value)
        holds = _COMPARISONS[sign](column.values, _number(column, value))
    elif sign in _ORDERS:
        raise InputError(f"'{column.name}' holds categories, so compare it with == or !=")
    elif (rows := column.rows_at(value)) is None:
        raise InputError(f"'{column.name}' holds {listing(column.levels)}, and never '{value}'")
    else:
        holds = _EQUALITIES[sign](rows, True)
    return np.where(column.known, holds, UNKNOWN)


@dataclass
class _Parser:
    tokens: list[str]
    lookup: Callable[[str], Column]

    def accept(self, word: str) -> bool:
        found = bool(self.tokens) and self.tokens[0].lower() == word
        if found:
            self.tokens.pop(0)
        return found

    def phrase(self, what: str) -> str:
        """A name or a value: quoted text, or the words up to the next sign."""
        words = []
        while self.tokens and self.tokens[0].lower() not in _RESERVED:
            word = self.tokens.pop(0)
            words.append(word[1:-1] if word[0] in "\"'`" else word)
        if not words:
            raise InputError(f"{what} is missing " + (f"before '{self.tokens[0]}'" if self.tokens else "last"))
        return " ".join(words)

    def either(self) -> Vector:
        truth = self.both()
        while self.accept("or"):
            truth = np.maximum(truth, self.both())
        return truth

    def both(self) -> Vector:
        truth = self.term()
        while self.accept("and"):
            truth = np.minimum(truth, self.term())
        return truth

    def term(self) -> Vector:
        if self.accept("not"):
            return 1 - self.term()
        if self.accept("("):
            truth = self.either()
            if not self.accept(")"):
                raise InputError("a bracket is never closed")
            return truth
        column = self.lookup(self.phrase("a column"))
        if self.tokens and self.tokens[0] in _COMPARISONS:
            return _compare(column, self.tokens.pop(0), self.phrase("a value"))
        return _yes_or_no(column)


def _yes_or_no(column: Column) -> Vector:
    """A column that stands alone, as in `not diabetes`."""
    values = column.values
    if column.levels is not None:
        values = by_level(values, [TRUTH.get(level_key(level), -1) for level in column.levels], 0)
    if not np.isin(values[column.known], (0, 1)).all():
        raise InputError(f"'{column.name}' is not a yes-or-no column, so compare it with a value")
    return np.where(column.known, values, UNKNOWN)


def rows_meeting(condition: str, lookup: Callable[[str], Column]) -> Mask:
    """The rows for which the condition is true. `lookup` gives the column behind a name."""
    try:
        parser = _Parser(_tokens(condition), lookup)
        truth = parser.either()
        if parser.tokens:
            raise InputError(f"'{parser.tokens[0]}' is out of place; join comparisons with 'and' or 'or'")
    except InputError as error:
        raise InputError(f"In the condition '{shorten(condition)}': {str(error).rstrip('.')}.") from None
    return truth == 1


def chosen_rows(table: Table, condition: str | None) -> Table:
    """The rows for which the condition is true. They remember their places, for files that follow the table's order."""
    if condition is None:
        return table
    rows = np.flatnonzero(rows_meeting(condition, lambda name: typed_column(table, table.find(name, "--where"))))
    if not len(rows):
        raise InputError(f"No row of {table.name} meets --where '{shorten(condition)}'.")
    return table.only(rows)


@contextmanager
def counted_among_chosen(condition: str | None) -> Iterator[None]:
    """A refusal counts and numbers the chosen rows, not the file's, and must say so."""
    try:
        yield
    except InputError as error:
        if condition is None:
            raise
        raise InputError(f"Among the rows where {shorten(condition)}: {error}") from error
