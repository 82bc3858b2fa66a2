"""Codes that stand for a gap: those that the user declared, and values that look like one."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anchormap.arrays import Vector
from anchormap.catalogue.codes import Code
from anchormap.files.numbers import read_literal, shown_decimal
from anchormap.files.table import Table, as_text, is_date, is_text
from anchormap.files.words import level_key
from anchormap.messages import InputError, Notice, count, listing

_CUSTOMARY = re.compile(r"-[1-9]|-?(9+[5-9]?|8+|7+|6{3,})(\.(9+|8+))?|-1{3,}|-10{2,}")
FarValue = tuple[str, str, int]
"""A column, a value as it is written there, and its number of rows."""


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


def is_customary(value: float) -> bool:
    """Whether a number is of the kind that registries use for a gap: -1, -9, 99, 998, 8888, 999.9."""
    return bool(_CUSTOMARY.fullmatch(f"{value:.15g}") or (value % 1 and _CUSTOMARY.fullmatch(f"{value:.7g}")))


def _apart_above(core: Vector, tail: Vector, *, are_negative: bool) -> Vector:
    """The part of a rising tail of customary codes that a clear gap parts from the core.

    With `are_negative`, the values are mirrored, and the codes are the only negative ones of the column.
    """
    gaps, step = np.diff([core[-1], *tail]), np.median(np.diff(core))
    if are_negative:
        is_apart = (gaps > 2.5 * step) | (np.diff([0, *tail]) > 2)
    else:
        is_apart = gaps > np.maximum(2.5 * step, np.ptp(core) / np.where(np.abs(tail) < 100, 2, 4))
    return tail[is_apart.argmax() :] if is_apart.any() else tail[:0]


def far_values(
    values: Vector, *, repeats: int = 2, is_usual: Callable[[float], bool] = is_customary
) -> dict[float, int]:
    """The values that repeat far from all others, each with its number of rows.

    A customary code needs only a clear gap. Any other value must lie twice the others' range away from them.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    first, end = 0, len(distinct)
    while end - first > 2 and is_usual(distinct[end - 1]):
        end -= 1
    while end - first > 2 and is_usual(distinct[first]):
        first += 1
    if len(core := distinct[first:end]) < 2:
        return {}
    far = [
        *_apart_above(core, distinct[end:], are_negative=False),
        *-_apart_above(-core[::-1], -distinct[:first][::-1], are_negative=distinct[0] < 0 <= core[0]),
    ]
    if len(core) > 10:
        far += [core[0]] if core[1] - core[0] > 2 * (core[-2] - core[1]) else []
        far += [core[-1]] if core[-1] - core[-2] > 2 * (core[-2] - core[1]) else []
    return {float(value): int(n) for value in sorted(far) if (n := counts[distinct.searchsorted(value)]) >= repeats}


def far_numbers(name: str, values: Vector, *, repeats: int = 2) -> list[FarValue]:
    return [(name, f"{value:.15g}", n) for value, n in far_values(values, repeats=repeats).items()]


def far_notices(found: Iterable[FarValue]) -> list[Notice]:
    if not (found := list(found)):
        return []
    each = listing((f"{value} in '{name}' ({count(n, 'row')})" for name, value, n in found), most=12, quote=False)
    message = (
        f"Far from all other values, and read as real: {each}. If such a value stands for a gap, say so with "
        f"--missing '{found[0][0]}={found[0][1]}', or in the dictionary."
    )
    return [Notice(Code.FAR_VALUES, message)]
