"""Features as a model's inputs, learned on the training rows alone, and what is to be said of each row's."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector
from anchormap.catalogue.codes import Code
from anchormap.files.numbers import level_key
from anchormap.messages import FEW_ROWS, Notice, count, listing
from anchormap.people import count_people, inner_range
from anchormap.tables.columns import POOL, Column, by_level, possible_range

# One mistyped value must not decide a row's place, nor a net's weights.
CLIP = 6.0
# Nor may it flatten all the others: values this many central ranges away don't count toward the scale.
WILD = 10.0


@dataclass(frozen=True)
class Coding:
    """One feature: a z-score with gaps at the median, or an indicator for each level seen in training.

    A feature with gaps in training gets one more input that marks them. `low` and `high` bound the
    central 98% of the training values, to catch a change of units later. The fields after them are of the whole
    first table, whose own rows must never be taken for such a change. None holds what only a few rows have.

    Attributes:
        extent: Round numbers between which all its values lie.
        other_texts: Its common levels that no training row has.
        missing: Its codes for a gap, among which is its declared range.
        unit: The unit that it declared.
        gap_share: The share of its rows without a value.
        is_real: Whether the user vouched for its numbers, so that none is asked about.
    """

    name: str
    levels: tuple[str, ...] | None
    marks_gaps: bool
    median: float = 0.0
    mean: float = 0.0
    scale: float = 1.0
    low: float = 0.0
    high: float = 0.0
    extent: tuple[float, ...] = ()
    other_texts: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    unit: str = ""
    gap_share: float = 0.5
    is_real: bool = False

    @property
    def possible(self) -> tuple[float, float]:
        """The declared range, outside which a number is a gap."""
        return possible_range(self.missing)

    @property
    def clipped(self) -> tuple[float, float]:
        """The bounds at which `encode` holds a number."""
        return self.mean - CLIP * self.scale, self.mean + CLIP * self.scale

    @property
    def width(self) -> int:
        return (1 if self.levels is None else len(self.levels)) + self.marks_gaps

    def level_keys(self, decimal: str | None) -> dict[str, int]:
        """Each training level's place, by what its spellings share."""
        return {level_key(level, decimal): at for at, level in enumerate(self.levels or ())}

    def codes(self, column: Column) -> Indices:
        """Each row's place among the training levels; -1 for a gap or a level never seen."""
        places = self.level_keys(column.decimal)
        return by_level(column.values, np.array([places.get(key, -1) for key in column.keys], int), -1)

    def encode(self, column: Column) -> list[Vector]:
        if self.levels is None:
            gaps = ~column.known
            filled = np.where(gaps, self.median, column.values)
            inputs = [np.clip((filled - self.mean) / self.scale, -CLIP, CLIP)]
        else:
            codes = self.codes(column)
            gaps = codes < 0
            inputs = [codes == level for level in range(len(self.levels))]
        return [*inputs, gaps] if self.marks_gaps else inputs


def learn_coding(column: Column, rows: Indices) -> Coding:
    """A feature's coding, from its values in `rows`."""
    coding, known = _learn_inputs(column, rows), column.present
    levels = coding.levels or ()
    return replace(
        coding,
        extent=column.extent,
        other_texts=tuple(sorted({text for text, n in column.sizes.items() if n >= FEW_ROWS} - {*levels, POOL})),
        missing=column.missing,
        is_real=column.is_real,
        unit=column.unit,
        gap_share=round(1 - len(known) / len(column.values), 2),
    )


def _learn_inputs(column: Column, rows: Indices) -> Coding:
    values, person = column.values[rows], None if column.person is None else column.person[rows]
    known = np.sort(values[~np.isnan(values)])
    has_gaps = len(known) < len(values)
    if column.levels is not None:
        return Coding(column.name, tuple(column.levels[int(at)] for at in np.unique(known)), has_gaps)
    people = count_people(~np.isnan(values), person)
    if people < 2 or known[0] == known[-1]:
        # Nothing was learned about it, so later values must not reach the untrained weights.
        value = float(known[0]) if people >= FEW_ROWS else 0.0
        return Coding(column.name, None, has_gaps, value, value, np.inf, value, value)
    median, last = (known[(len(known) - 1) // 2] + known[len(known) // 2]) / 2, people - 1
    low, high = inner_range(values, person, 1 + max(last // 100, min(FEW_ROWS - 1, last // 5)))
    sane = known[np.abs(known - median) <= WILD * (high - low)] if high > low else known
    median, mean, scale, low, high = map(float, (median, sane.mean(), sane.std(), low, high))
    return Coding(column.name, None, has_gaps, median, mean, scale, low, high)


def encode(codings: Sequence[Coding], columns: Sequence[Column]) -> Matrix:
    """Inputs of shape (rows, sum of the codings' widths), in single precision."""
    inputs = np.empty((len(columns[0].values), sum(c.width for c in codings)), np.float32, order="F")
    own = (values for coding, column in zip(codings, columns, strict=True) for values in coding.encode(column))
    for at, values in enumerate(own):
        inputs[:, at] = values
    return np.ascontiguousarray(inputs)


def encoding_notices(codings: Sequence[Coding], columns: Sequence[Column]) -> list[Notice]:
    """Count the gaps that were filled and the categories that training never saw."""
    notices = []
    if gaps := [n for column in columns if (n := int((~column.known).sum()))]:
        message = f"Filled in {count(sum(gaps), 'missing value')} in {len(gaps):,} of {count(len(columns), 'feature')}."
        notices.append(Notice(Code.GAPS, message))
    unseen = [
        f"{n:,} in '{column.name}'"
        for coding, column in zip(codings, columns, strict=True)
        if coding.levels is not None and (n := int(((coding.codes(column) < 0) & column.known).sum()))
    ]
    if unseen:
        message = f"Categories that no training row has count as unknown: {listing(unseen, quote=False)}."
        notices.append(Notice(Code.UNSEEN, message))
    return notices


def input_slices(codings: Sequence[Coding]) -> dict[str, slice]:
    """The inputs that belong to each feature."""
    ends = accumulate(coding.width for coding in codings)
    return {coding.name: slice(end - coding.width, end) for coding, end in zip(codings, ends, strict=True)}


def commonest_first(values: Vector) -> Vector:
    """The distinct known values. Of two that are equally common, the one that the rows show first leads."""
    distinct, firsts, sizes = np.unique(values[~np.isnan(values)], return_index=True, return_counts=True)
    return distinct[np.lexsort((firsts, -sizes))]


def input_codings(columns: Iterable[Column], rows: Indices) -> tuple[Coding, ...]:
    """Codings for a net, whose starting weights go by place: in an order that neither the table's order of columns
    nor the names of levels changes."""

    def coding(column: Column) -> Coding:
        if column.levels is None:
            return learn_coding(column, rows)
        levels = tuple(column.levels[int(at)] for at in commonest_first(column.values[rows]))
        return replace(learn_coding(column, rows), levels=levels)

    return tuple(map(coding, sorted(columns, key=lambda column: column.name)))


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
