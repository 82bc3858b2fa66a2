"""A column with a meaning: numbers or categories, with gaps."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from anchormap.arrays import Array, Mask, Vector
from anchormap.files.numbers import Numbers, read_numbers
from anchormap.files.table import Table, as_text
from anchormap.files.words import GAP_WORDS, NEVER_A_VALUE, level_key

MAX_NUMERIC_LEVELS = 5


@dataclass(frozen=True)
class Column:
    """`values` holds numbers or, if there are `levels`, each row's level as a number. A gap is NaN.

    `words` counts the text that was read as a gap, and `merged` the spellings that joined another.
    `labels` has the file's value labels by their codes.
    """

    name: str
    label: str
    values: Vector
    levels: tuple[str, ...] | None = None
    words: Counter[str] = field(default_factory=Counter)
    merged: tuple[str, ...] = ()
    unit: str = ""
    labels: dict[str, str] = field(default_factory=dict)

    @property
    def known(self) -> Mask:
        return ~np.isnan(self.values)

    def code(self, value: str) -> str:
        """The code that has this label, or else the value itself."""
        return next((code for code, label in self.labels.items() if level_key(label) == level_key(value)), value)

    def rows_at(self, level: str) -> Mask | None:
        """The rows whose category is `level`, or None if there is no such category."""
        keys = [level_key(each) for each in self.levels or ()]
        key = level_key(level)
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


def category_column(table: Table, name: str) -> Column:
    """The column as categories, in natural order, each under its most common spelling."""
    coded = as_text(table.as_labels(name)).dictionary_encode()
    spellings = coded.dictionary.to_pylist()
    codes = coded.indices.fill_null(len(spellings)).to_numpy()
    counts = np.bincount(codes, minlength=len(spellings) + 1)
    keys = [level_key(spelling) for spelling in spellings]
    shown: dict[str, str] = {}
    words: Counter[str] = Counter()
    merged = []
    for at in sorted(range(len(keys)), key=lambda at: (-counts[at], spellings[at])):
        if keys[at] in NEVER_A_VALUE:
            words[spellings[at]] = int(counts[at])
        elif keys[at] in shown:
            merged.append(spellings[at])
        else:
            shown[keys[at]] = _spelling(spellings[at], keys[at])
    order = {key: at for at, key in enumerate(sorted(shown, key=lambda key: (natural_order(key), key)))}
    values = np.array([order.get(key, np.nan) for key in keys] + [np.nan])[codes]
    return Column(
        name, name, values, tuple(shown[key] for key in order), words, tuple(merged), labels=table.labels.get(name, {})
    )


def _spelling(text: str, key: str) -> str:
    return key if key in ("true", "false") or key.lstrip("-").isdigit() else " ".join(text.split())


def _number_column(table: Table, name: str, numbers: Numbers) -> Column:
    return Column(name, name, numbers.values, words=numbers.words, unit=numbers.unit, labels=table.labels.get(name, {}))


def number_column(table: Table, name: str) -> Column:
    """The column as numbers, whatever else it holds."""
    return _number_column(table, name, read_numbers(table.as_codes(name), decimal=table.decimal, name=name))


def _are_numbers(numbers: Numbers) -> bool:
    """Whether the words in a column stand for gaps, or the numbers in it for categories."""
    strange = [word for word in numbers.words if level_key(word) not in GAP_WORDS]
    if not strange:
        return True
    known = numbers.values[~np.isnan(numbers.values)]
    distinct, odd = len(np.unique(known)), sum(numbers.words[word] for word in strange)
    return (distinct > 10 and len(strange) <= distinct / 4) or (distinct > 5 and odd <= len(known) / 20)


def typed_column(table: Table, name: str) -> Column:
    """The column as numbers if that is what it holds, and as categories otherwise."""
    if name not in table.categories:
        numbers = read_numbers(table.columns[name], decimal=table.decimal, name=name)
        if _are_numbers(numbers):
            return _number_column(table, name, numbers)
    return category_column(table, name)


def by_level(codes: ArrayLike, values: ArrayLike, gap: object) -> Array:
    """For each of a column's level numbers, that level's value; for NaN, `gap`."""
    return np.append(values, np.array([gap]))[np.nan_to_num(codes, nan=-1).astype(int)]
