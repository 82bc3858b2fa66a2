"""Cells among numbers that can be read in two ways. Only the user knows which, so they are refused with both."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from anchormap.arrays import Mask, Vector
from anchormap.files.table import name_words
from anchormap.messages import FEW_ROWS, InputError, count, listing
from anchormap.people import once_each
from anchormap.tables.columns import Column, range_code
from anchormap.tables.encoding import Coding

_CUSTOMARY = re.compile(r"-[1-9]|-?(9+[5-9]?|8+|7+|6{3,})(\.(9+|8+))?|-1{3,}|-10{2,}")
# MIMIC-III makes those over 89 about 300 years old at their first stay, and follows them for up to 12 years.
HIDDEN_AGES = 299, 312
# Nobody is older than this.
OLDEST = 125
# As from 0 to 10.
LONGEST_SCALE = 11


def is_customary(value: float) -> bool:
    """Whether a number is of the kind that registries use for a gap: -1, -9, 99, 998, 8888, 999.9."""
    return bool(_CUSTOMARY.fullmatch(f"{value:.15g}") or (value % 1 and _CUSTOMARY.fullmatch(f"{value:.7g}")))


def _codes_above(core: Vector, tail: Vector, *, are_negative: bool, is_thin: bool) -> Vector:
    """The part of a rising tail of customary codes that a clear gap parts from the core.

    With `are_negative`, the values are mirrored, and the codes are the only negative ones of the column.
    `is_thin` says that few rows have the core's last value.
    """
    gaps, step = np.diff([core[-1], *tail]), np.median(np.diff(core))
    if are_negative:
        # A short scale may start at -1, but counts and amounts don't.
        is_apart = (gaps > 2.5 * step) | (np.diff([0, *tail]) > 2) | (len(core) > LONGEST_SCALE and len(tail) == 1)
    else:
        is_apart = gaps > np.maximum(2.5 * step, np.ptp(core) / np.where(np.abs(tail) < 100, 2, 4))
        # A 7 or an 8 may well be the next of doses that double, or of counts that thin out.
        is_apart &= (np.abs(tail) >= 10) | ((gaps > 2.5 * (core[-1] - core[-2])) & (gaps >= np.ptp(core) * is_thin))
    return tail[is_apart.argmax() :] if is_apart.any() else tail[:0]


def far_values(values: Vector, *, repeats: int = 2) -> dict[float, int]:
    """The customary codes that a clear gap parts from the other values, each with its number of rows. One of them must
    have `repeats` rows."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    # A few typing errors beyond a common code must not hide it.
    for at in range(max(len(distinct) - FEW_ROWS, 2), len(distinct) - 1):
        beyond = [each for each in range(at + 1, len(distinct)) if not is_customary(distinct[each])]
        if counts[at] >= FEW_ROWS > counts[beyond].sum() and distinct[at] >= 99 and is_customary(distinct[at]):
            distinct, counts = np.delete(distinct, beyond), np.delete(counts, beyond)
            break
    first, end = 0, len(distinct)
    while end - first > 2 and is_customary(distinct[end - 1]):
        end -= 1
    while end - first > 2 and distinct[first] < 0 and is_customary(distinct[first]):
        first += 1
    if len(core := distinct[first:end]) < 2:
        return {}
    is_thin, are_negative = counts < FEW_ROWS, distinct[0] < 0 <= core[0]
    codes = [
        *_codes_above(core, distinct[end:], are_negative=False, is_thin=is_thin[end - 1]),
        *-_codes_above(-core[::-1], -distinct[:first][::-1], are_negative=are_negative, is_thin=is_thin[first]),
    ]
    is_code = np.isin(distinct, codes)
    is_code &= counts[is_code].max(initial=0) >= repeats
    return dict(zip(distinct[is_code].tolist(), counts[is_code].tolist(), strict=True))


def far_from(values: Vector, least: float, most: float) -> list[float]:
    """The customary codes clearly outside a fitted range. Each value is judged alone."""
    outside = np.unique(values[(values > most) | (values < min(least, 0))])
    # An 8 or an 88 is far likelier to be real than a 99 is, so it must lie twice as far out.
    reach = (most - least) / np.where(np.abs(outside) < 99, 1, 2)
    is_apart = (np.maximum(outside - most, least - outside) > reach) | ((outside < 0) & (least >= 0))
    return list(filter(is_customary, outside[is_apart].tolist()))


def hidden_ages(values: Vector, name: str, most: float | None = None) -> Mask:
    """The rows aged about 300, if the others end at `most`. Under another name than age, they must end near 89."""
    is_hidden = (values >= HIDDEN_AGES[0]) & (values <= HIDDEN_AGES[1])
    if most is None:
        most = values[values < HIDDEN_AGES[0]].max(initial=0) if is_hidden.sum() > 1 else np.inf
    return is_hidden & (0 < most <= OLDEST if "age" in name_words(name) else 88 <= most <= 90)


# More questions, or more answers to one, than fit on a screen are better met by a dictionary.
MOST_SHOWN = 8


class _Question(NamedTuple):
    """What was seen, the codes that would make it a gap, and the other way on."""

    fact: str
    codes: list[str]
    otherwise: str


def _about_numbers(column: Column, fitted: Coding | None) -> Iterator[_Question]:
    # What was given as a limit, such as `>999`, is no code.
    values = column.values if column.at_limit is None else np.where(column.at_limit, np.nan, column.values)
    real = f"if they are real, give --real {shlex.quote(column.name)}"
    if fitted is not None and (fitted.is_real or not fitted.extent):
        return
    if (is_hidden := hidden_ages(values, column.name, fitted.extent[1] if fitted else None)).any():
        fact = f"about 300 in {count(int(is_hidden.sum()), 'row')}, which is how ages over 89 are hidden"
        ages = [f"{age:.15g}" for age in np.unique(values[is_hidden])]
        yield _Question(fact, ages if len(ages) == 1 else [range_code(0, OLDEST)], f"{real}; or write 90 for them")
    if (
        codes := far_from(values, *fitted.extent)
        if fitted
        else list(far_values(once_each(np.where(is_hidden, np.nan, values), column.person)))
    ):
        texts, rows = [f"{code:.15g}" for code in codes], count(int(np.isin(values, codes).sum()), "row")
        others = "the fitted values" if fitted else "its other values"
        yield _Question(f"{listing(texts, quote=False)} in {rows}, far from {others}", texts, real)


def _about_words(column: Column) -> Iterator[_Question]:
    if odd := Counter({word: column.words[word] for word in column.odd_words}):
        words = [word for word, _ in odd.most_common()]
        fact = f"{listing(words, most=3)} in {count(odd.total(), 'row')}, where a number belongs"
        yield _Question(fact, words, "if they are results, write them as numbers in one unit, or limits such as <50")


def _worded(name: str, question: _Question) -> str:
    flags = " ".join(f"--missing {shlex.quote(f'{name}={code}')}" for code in question.codes[:MOST_SHOWN])
    return f"Column '{name}' holds {question.fact}. If they stand for gaps, give {flags}; {question.otherwise}."


def ask(columns: Iterable[Column], fitted: Coding | None = None) -> None:
    """Refuse numbers among which are likely codes, hidden ages, or words that aren't known to mean a gap.

    A later table's column is set against the `fitted` range alone, so no row's reading depends on another's.
    """
    found = [
        (column.name, question)
        for column in columns
        if column.levels is None
        for question in (*(() if column.is_real else _about_numbers(column, fitted)), *_about_words(column))
    ]
    if not found:
        return
    said = [_worded(*each) for each in found[:MOST_SHOWN]]
    if more := dict.fromkeys(name for name, _ in found[MOST_SHOWN:]):
        said.append(f"The same goes for {listing(more, most=30)}. --missing CODE declares a code in every column.")
    raise InputError("\n".join(said))
