"""Codes that stand for a gap, as the user declared them."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anchormap.files.numbers import read_literal, shown_decimal
from anchormap.files.table import Table, as_text, is_date, is_text
from anchormap.files.words import level_key
from anchormap.messages import InputError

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
