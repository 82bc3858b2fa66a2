"""A column with a meaning: numbers or categories, with gaps."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from anchormap.arrays import Array, Indices, Mask, Vector
from anchormap.files.numbers import (
    GAP_WORDS,
    NEVER_A_VALUE,
    Numbers,
    level_key,
    minus_signs,
    read_literal,
    read_numbers,
    shown_decimal,
)
from anchormap.files.table import Table, as_text, coded_texts, is_among, is_date, is_text
from anchormap.messages import FEW_ROWS, InputError
from anchormap.people import count_people, once_each

_OUTSIDE = re.compile(r"outside (\S+) to (\S+)")


def range_code(low: float, high: float) -> str:
    """The code that stands for every number outside a range."""
    return f"outside {low:.15g} to {high:.15g}"


def possible_range(codes: Sequence[str]) -> tuple[float, float]:
    """The numbers that these codes leave possible, with both ends."""
    low, high = -np.inf, np.inf
    for found in filter(None, map(_OUTSIDE.fullmatch, codes)):
        try:
            low, high = max(low, float(found[1])), min(high, float(found[2]))
        except ValueError as error:
            raise InputError(f"--missing has '{found[0]}'. Give two numbers, as in 'outside 0 to 120'.") from error
    if low > high:
        raise InputError(f"No number is possible from {low:g} to {high:g}. Give the lower end of a range first.")
    return low, high


def _number(text: str, decimal: str | None) -> float:
    with suppress(InputError):
        return read_literal(text, decimal)[0]
    return np.nan


def is_code(cell: str, codes: Sequence[str], decimal: str | None) -> bool:
    """Whether a cell is one of the codes, as a word or as a number."""
    return any(
        level_key(cell, decimal) == level_key(code, decimal) or _number(cell, decimal) == _number(code, ".")
        for code in codes
    )


def _coded_texts(distinct: pa.Array, codes: Sequence[str], decimal: str | None) -> pa.Array:
    """The texts that are codes. Plain numbers, of which there may be millions, are compared all at once."""
    decimal = shown_decimal(distinct[:2000].to_pylist()) or decimal
    is_plain = pc.match_substring_regex(distinct, r"^-?[0-9]+(\.[0-9]+)?$" if decimal == "." else "^-?[0-9]+$")
    plain, others = distinct.filter(is_plain), distinct.filter(pc.invert(is_plain)).to_pylist()
    numbers = plain.filter(np.isin(plain.cast(pa.float64()).to_numpy(), [_number(code, ".") for code in codes]))
    return pa.array([*numbers.to_pylist(), *(cell for cell in others if is_code(cell, codes, decimal))], pa.string())


def without_codes(table: Table, name: str) -> tuple[pa.Array, Counter[str]]:
    """A column's cells with its declared codes emptied, and how often each stood there."""
    cells, codes = table.as_codes(name), table.codes(name)
    if not codes or is_date(cells):
        return cells, Counter()
    if is_text(cells):
        found = pc.is_in(cells, _coded_texts(pc.unique(cells).drop_null(), codes, table.decimal))
    else:
        # A code such as 999.9 may have been stored in single precision.
        numbers = np.array([_number(code, ".") for code in codes])
        found = pa.array(np.isin(cells.to_numpy(zero_copy_only=False), [*numbers, *numbers.astype(np.float32)]))
    return pc.if_else(found, None, cells), Counter(as_text(cells.filter(found)).to_pylist())


MAX_NUMERIC_LEVELS = 5
POOL = "(other)"


def _round_beyond(value: float, start: float) -> float:
    """A round number past `value` as seen from `start`, by at most two fifths of the way there, and never past 0."""
    most = abs(value - start) * 0.4
    step = max(each for size in (1, 2, 5) if (each := size * 10 ** np.floor(np.log10(most))) <= most * 1.001)
    beyond = (np.floor(value / step + 1e-9) + 1 if value > start else np.ceil(value / step - 1e-9) - 1) * step
    return 0.0 if beyond * value <= 0 < value - beyond else float(f"{beyond:.15g}")


@dataclass(frozen=True)
class Column:
    """`values` holds numbers or, if there are `levels`, each row's level as a number. A gap is NaN.

    `words` counts the text that was read as a gap, and `merged` the spellings that joined another.
    `labels` has the file's value labels by their codes.
    `decimal` is the mark that its cells use, and `missing` has the codes that were declared to be gaps.
    `limits` counts the cells such as `>15`, which were read at their `bounds`, in the rows that are `at_limit`.
    `impossible` marks the rows that are gaps for lying outside the declared range.
    `is_real` says that the user vouches for its numbers, and `pooled` counts the levels made one.
    A summary of a history names its `measure`. `person` is each row's, where ids repeat.
    """

    name: str
    label: str
    values: Vector
    levels: tuple[str, ...] | None = None
    words: Counter[str] = field(default_factory=Counter)
    merged: tuple[str, ...] = ()
    unit: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    decimal: str | None = "."
    missing: tuple[str, ...] = ()
    limits: Counter[str] = field(default_factory=Counter)
    bounds: tuple[float, ...] = ()
    at_limit: Mask | None = None
    impossible: Mask | None = None
    is_real: bool = False
    pooled: Counter[str] = field(default_factory=Counter)
    measure: str = ""
    person: Indices | None = None

    @property
    def known(self) -> Mask:
        return ~np.isnan(self.values)

    @property
    def present(self) -> Vector:
        """The values without the gaps."""
        return self.values[self.known]

    @cached_property
    def places(self) -> Indices:
        """Each row's among the distinct values, from 1, and 0 for a gap. Any rows can then be ranked by counting."""
        return (self.known * (1 + np.unique(self.values, return_inverse=True)[1])).astype(np.int32)

    @cached_property
    def extent(self) -> tuple[float, ...]:
        """Round numbers between which all its values lie. None is what only a few people have."""
        if count_people(self.known, self.person) < FEW_ROWS:
            return ()
        known = once_each(self.values, self.person)
        median, ends = float(np.median(known)), (float(known.min()), float(known.max()))
        are_common = [end in (0, median) or (known == end).sum() >= FEW_ROWS for end in ends]
        return tuple(
            end if common else _round_beyond(end, median) for end, common in zip(ends, are_common, strict=True)
        )

    @property
    def is_whole(self) -> bool:
        return bool((self.present == self.present.round()).all())

    @property
    def is_flag(self) -> bool:
        return bool(np.isin(self.present, (0, 1)).all())

    def take(self, rows: Indices) -> "Column":
        at_limit, impossible, person = (
            None if each is None else each[rows] for each in (self.at_limit, self.impossible, self.person)
        )
        return replace(self, values=self.values[rows], at_limit=at_limit, impossible=impossible, person=person)

    def code(self, value: str) -> str:
        """The code that has this label, or else the value itself."""
        return next((code for code, label in self.labels.items() if level_key(label) == level_key(value)), value)

    @property
    def keys(self) -> list[str]:
        return [level_key(level, self.decimal) for level in self.levels or ()]

    @property
    def stated_levels(self) -> list[str]:
        """The levels but for `unknown` and the like, which are no outcome and no rating."""
        gaps = GAP_WORDS - NEVER_A_VALUE
        return [level for level, key in zip(self.levels or (), self.keys, strict=True) if key not in gaps]

    @property
    def odd_words(self) -> list[str]:
        """The words among its numbers that don't plainly stand for a gap."""
        words = (word for word in self.words if level_key(word) not in GAP_WORDS - {"infinity"})
        return [word for word in words if not is_code(word, self.missing, self.decimal)]

    @property
    def sizes(self) -> Counter[str]:
        """Each level's number of people."""
        if not (levels := self.levels):
            return Counter()
        counts = np.bincount(once_each(self.values, self.person).astype(int), minlength=len(levels)).tolist()
        return Counter(dict(zip(levels, counts, strict=True)))

    def may_quote(self, text: str) -> bool:
        """Whether a word or a limit is common enough, here or anywhere, for a result to name it."""
        # One person may have written it on all their rows.
        each = 1 if self.person is None else np.bincount(self.person + 1).max()
        is_common = self.words[text] + self.limits[text] > (FEW_ROWS - 1) * each or level_key(text) in GAP_WORDS
        return is_common or is_code(text, self.missing, self.decimal)

    def rows_at(self, level: str) -> Mask | None:
        """The rows whose category is `level`, or None if there is no such category."""
        keys, key = self.keys, level_key(level, self.decimal)
        if key not in keys and list(self.labels.values()).count(self.labels.get(key, "")) == 1:
            key = level_key(self.labels[key])
        if key not in keys:
            folded = [each.casefold() for each in keys]
            return self.values == folded.index(key.casefold()) if key.casefold() in folded else None
        return self.values == keys.index(key)


def natural_order(text: str) -> list[tuple[float, str]]:
    """A sort key under which `stage 2` comes before `stage 10`."""
    parts = re.split(r"((?:^-)?[0-9]+(?:\.[0-9]+)?)", text.casefold())
    return [(float(part), "") if at % 2 else (np.inf, part) for at, part in enumerate(parts) if part]


def _column(table: Table, name: str, read: Numbers, **more: Any) -> Column:
    """What was read from a column's cells, with what its table says of it."""
    labels = table.labels.get(name, {})
    return Column(name, name, labels=labels, missing=table.codes(name), person=table.person, **vars(read) | more)


def category_column(table: Table, name: str, *, fitted: Sequence[str] = ()) -> Column:
    """The column as categories, in natural order, each under its most common spelling.

    `fitted` has the levels of an earlier table, which may show that a dash is one.
    """
    codes, spellings = coded_texts(table.as_labels(name))
    counts = np.bincount(codes + 1)[1:]
    decimal = shown_decimal(spellings[:2000]) or table.decimal
    keys = [level_key(spelling, decimal) for spelling in spellings]
    gaps = NEVER_A_VALUE - minus_signs([*keys, *fitted])
    shown: dict[str, str] = {}
    words: Counter[str] = Counter()
    merged = []
    for at in sorted(range(len(keys)), key=lambda at: (-counts[at], spellings[at])):
        if keys[at] in gaps or is_code(spellings[at], table.codes(name), decimal):
            words[spellings[at]] = int(counts[at])
        elif keys[at] in shown:
            merged.append(spellings[at])
        else:
            shown[keys[at]] = _spelling(spellings[at], keys[at])
    order = {key: at for at, key in enumerate(sorted(shown, key=lambda key: (natural_order(key), key)))}
    values = np.array([order.get(key, np.nan) for key in keys] + [np.nan])[codes]
    levels = tuple(shown[key] for key in order)
    return _column(table, name, Numbers(values, words, decimal=decimal), levels=levels, merged=tuple(merged))


def pool_levels(column: Column, levels: Collection[str], *, into: str | None = POOL) -> Column:
    """The column with these levels made one, which comes last, or made gaps if they go `into` None."""
    if not (levels := set(levels)):
        return column
    sizes = column.sizes
    places = {level: at for at, level in enumerate(each for each in sizes if each not in levels and each != into)}
    values = by_level(column.values, [places.get(each, len(places) if into else np.nan) for each in sizes], np.nan)
    pooled = Counter({level: n for level, n in sizes.items() if level in levels})
    return replace(column, values=values, levels=(*places, *filter(None, [into])), pooled=pooled)


def pool_rare(column: Column) -> Column:
    """The column with the levels that few rows have made one. If even together they are few, they are gaps."""
    rare = {level: n for level, n in column.sizes.items() if n < FEW_ROWS}
    if rare:
        rare |= {level: n for level, n in column.sizes.items() if level_key(level) == POOL}
    return pool_levels(column, rare, into=POOL if sum(rare.values()) >= FEW_ROWS else None)


def _spelling(text: str, key: str) -> str:
    return key if key in ("true", "false") or key.lstrip("-").isdigit() else " ".join(text.split())


def _number_column(table: Table, name: str) -> tuple[Column, bool]:
    """The column as numbers, and whether that is what it holds."""
    cells, coded = without_codes(table, name)
    numbers = read_numbers(cells, decimal=table.decimal, name=name)
    column = _column(table, name, numbers, words=numbers.words + coded, unit=numbers.unit or table.units.get(name, ""))
    low, high = possible_range(column.missing)
    # Single precision may put a value that is at an end just beyond it.
    if (outside := (column.values < low - abs(low) * 1e-7) | (column.values > high + abs(high) * 1e-7)).any():
        column = replace(column, values=np.where(outside, np.nan, column.values), impossible=outside)
    return replace(column, is_real=is_among(name, table.real)), _are_numbers(numbers)


def number_column(table: Table, name: str) -> Column:
    """The column as numbers, whatever else it holds."""
    return _number_column(table, name)[0]


def weight_column(table: Table, name: str) -> list[float]:
    """Weights, which are often typed as fractions. Beside percentages, a fraction's scale would be a guess."""
    texts = [text or "" for text in table.text(name)]
    weights: list[float] = number_column(table, name).values.tolist()
    if any("%" in text for text in texts):
        return weights
    fractions = (re.fullmatch(r"\s*(\d+)\s*/\s*([1-9]\d*)\s*", text) for text in texts)
    return [float(own[1]) / float(own[2]) if own else weight for own, weight in zip(fractions, weights, strict=True)]


def _are_numbers(numbers: Numbers) -> bool:
    """Whether the words in a column stand for gaps, or the numbers in it for categories."""
    strange = [word for word in numbers.words if level_key(word) not in GAP_WORDS]
    if not strange and not numbers.limits:
        return True
    known = numbers.values[~np.isnan(numbers.values)]
    exact = np.setdiff1d(known, numbers.bounds)
    distinct, odd = len(exact), sum(numbers.words[word] for word in strange)
    # Among few numbers, `3+` is a level of its own; and so is `4+` below a 5.
    if numbers.limits and distinct <= 10:
        are_ends = distinct > MAX_NUMERIC_LEVELS and not any(exact[0] < each < exact[-1] for each in numbers.bounds)
        return are_ends and not strange
    return (distinct > 10 and len(strange) <= distinct / 4) or (distinct > 5 and odd <= len(known) / 20)


def typed_column(table: Table, name: str) -> Column:
    """The column as numbers if that is what it holds, and as categories otherwise."""
    if name not in table.categories:
        column, are_numbers = _number_column(table, name)
        if are_numbers:
            return column
    return category_column(table, name)


def by_level(codes: ArrayLike, values: ArrayLike, gap: object) -> Array:
    """For each of a column's level numbers, that level's value; for NaN, `gap`."""
    return np.append(values, np.array([gap]))[np.nan_to_num(codes, nan=-1).astype(int)]
