"""Cells among numbers that can be read in two ways. Only the user knows which, so they are refused with both."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from anchormap.messages import InputError, count, listing
from anchormap.people import once_each
from anchormap.tables.columns import Column
from anchormap.tables.encoding import Coding
from anchormap.tables.far_values import OLDEST, far_from, far_values, hidden_ages
from anchormap.tables.missing_codes import range_code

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
