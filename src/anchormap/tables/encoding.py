"""Features as a net's inputs, learned on the training rows alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from anchormap.arrays import Indices, Matrix, Vector
from anchormap.catalogue.codes import Code
from anchormap.files.words import level_key
from anchormap.messages import Notice, listing
from anchormap.tables.columns import Column, by_level

# One mistyped value must not decide a row's place, nor a net's weights.
CLIP = 6.0
# Nor may it flatten all the others: values this many central ranges away don't count toward the scale.
WILD = 10.0


@dataclass(frozen=True)
class Coding:
    """One feature: a z-score with gaps at the median, or an indicator for each level seen in training.

    A feature with gaps in training gets one more input that marks them. `low` and `high` bound the
    central 98% of the training values, to catch a change of units later. The fields after them are of the whole
    first table, whose own rows must never be taken for such a change: its `extent`, its number of `tiny`
    values, and its `other_texts` beside the levels. `missing` has its codes for a gap.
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
    tiny: int = 0
    other_texts: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return (1 if self.levels is None else len(self.levels)) + self.marks_gaps

    def count_tiny(self, values: Vector) -> int:
        """Fractions in place of percentages may stay in range, but crowd into its lowest part."""
        return int(((values != 0) & (np.abs(values) < abs(self.median) / 8)).sum())

    def codes(self, column: Column) -> Indices:
        """Each row's place among the training levels; -1 for a gap or a level never seen."""
        places = {level_key(level, column.decimal): at for at, level in enumerate(self.levels or ())}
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
    coding, known = _learn_inputs(column, rows), column.values[column.known]
    texts = tuple(sorted(set(column.levels or column.words) - set(coding.levels or ())))
    extent = (float(known.min()), float(known.max())) if len(known) else ()
    return replace(coding, extent=extent, tiny=coding.count_tiny(known), other_texts=texts, missing=column.missing)


def _learn_inputs(column: Column, rows: Indices) -> Coding:
    values = column.values[rows]
    known = np.sort(values[~np.isnan(values)])
    has_gaps = len(known) < len(values)
    if column.levels is not None:
        return Coding(column.name, tuple(column.levels[int(at)] for at in np.unique(known)), has_gaps)
    if len(known) == 0 or known[0] == known[-1]:
        # Nothing was learned about it, so later values must not reach the untrained weights.
        value = float(known[0]) if len(known) else 0.0
        return Coding(column.name, None, has_gaps, value, value, np.inf, value, value)
    last = len(known) - 1
    median = (known[last // 2] + known[-(last // 2) - 1]) / 2
    tail = max(last // 100, int(last >= 20))
    low, high = known[tail], known[last - tail]
    sane = known[np.abs(known - median) <= WILD * (high - low)] if high > low else known
    median, mean, scale, low, high = map(float, (median, sane.mean(), sane.std(), low, high))
    return Coding(column.name, None, has_gaps, median, mean, scale, low, high)


def encode(codings: Sequence[Coding], columns: Sequence[Column]) -> Matrix:
    """Inputs of shape (rows, sum of the codings' widths), in single precision."""
    inputs = np.empty((len(columns[0].values), sum(c.width for c in codings)), np.float32, order="F")
    at = 0
    for coding, column in zip(codings, columns, strict=True):
        for values in coding.encode(column):
            inputs[:, at] = values
            at += 1
    return np.ascontiguousarray(inputs)


def encoding_notices(codings: Sequence[Coding], columns: Sequence[Column]) -> list[Notice]:
    """Count the gaps that were filled and the categories that training never saw."""
    notices = []
    if gaps := [n for column in columns if (n := int((~column.known).sum()))]:
        message = (
            f"{sum(gaps):,} missing values in {len(gaps):,} of {len(columns):,} features were filled from "
            "the training rows, and marked as missing for the net."
        )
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
