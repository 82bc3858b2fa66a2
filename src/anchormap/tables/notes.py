"""What is to be said of each row's inputs. A row's note depends on that row and the fitted codings alone."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Mask
from anchormap.tables.columns import POOL, Column
from anchormap.tables.encoding import Coding

Bounds = Mapping[str, tuple[float, float]]


def _about(coding: Coding, column: Column, held: Bounds, gap: str) -> Iterator[tuple[str, Mask]]:
    values, impossible = column.values, False if column.impossible is None else column.impossible
    yield gap, ~(column.known | impossible)
    if coding.levels is not None:
        codes = coding.codes(column)
        yield "is an unseen category", column.known & (codes < 0)
        if POOL in coding.levels:
            yield "is a rare or unseen category", codes == coding.levels.index(POOL)
        return
    if column.impossible is not None:
        yield f"is outside its declared range, and {gap}", column.impossible
    if column.at_limit is not None:
        yield "was read at its limit", column.at_limit & column.known
    least, most = coding.extent or (-np.inf, np.inf)
    low, high = held.get(coding.name, (-np.inf, np.inf))
    for side, is_beyond, bound, is_held in (
        ("below", values < least, low, values < low),
        ("above", values > most, high, values > high),
    ):
        yield f"is {side} the fitted range", is_beyond & ~is_held
        yield f"is {side} the fitted range, and was held at {bound:.4g}", is_beyond & is_held
        yield f"was held at {bound:.4g}", is_held & ~is_beyond


def joined_notes(said: Iterable[tuple[str, Mask]], rows: int) -> Array:
    """Each row's remarks as the text of the column `notes`. Rows with the same remarks share it."""
    which, texts = np.zeros(rows, int), [""]
    for remark, applies in said:
        places, earlier = pd.factorize(which[applies])
        which[applies] = len(texts) + places
        texts += [f"{texts[at]}; {remark}" if at else remark for at in earlier]
    return np.array(texts, object)[which]


def remarks(
    codings: Sequence[Coding], columns: Sequence[Column], *, held: Bounds | None = None, gap: str = "was filled in"
) -> Iterator[tuple[str, Mask]]:
    """Each thing that may be said, with the rows of which it is true.

    `held` has, by name, the bounds at which the model holds a number, and `gap` says what it does about a gap.
    """
    for coding, column in zip(codings, columns, strict=True):
        yield from ((f"{coding.name} {remark}", rows) for remark, rows in _about(coding, column, held or {}, gap))
