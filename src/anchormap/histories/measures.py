"""What is learned of one measure: its type, the readings that are possible, and the summaries worth making."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from anchormap.arrays import Mask, Vector
from anchormap.files.table import is_among
from anchormap.histories.lines import Lines
from anchormap.histories.readings import OF_CATEGORIES, OF_FLAGS, OF_NUMBERS, SHARE, Readings, Summaries, summary_name
from anchormap.messages import FEW_ROWS
from anchormap.tables.columns import Column
from anchormap.tables.encoding import Coding, commonest_first, learn_coding
from anchormap.tables.rereading import reread_column

# A reading is impossible if it lies this many times as far from the median as the 5th or the 95th percentile does.
# For a normal measure that is eight standard deviations.
TAIL, REACH = 0.05, 5
# Doses, grades and flags may lie any distance apart.
LEAST_DISTINCT = 10
ALIKE, MOST_SHARES = 0.97, 6
# A tenth of the usual sum of squares hardly shrinks a usual patient's slope.
DAMPING = 0.1


@dataclass(frozen=True)
class Tracked:
    """A measure, read by its `coding`. Numbers outside `low` and `high` are impossible. `kinds` are its summaries,
    and a `share` of the patients have a reading by the first landmark."""

    coding: Coding
    label: str
    low: float = -np.inf
    high: float = np.inf
    damping: float = 0.0
    kinds: tuple[str, ...] = ()
    share: float = 0.0

    @property
    def names(self) -> list[str]:
        return [summary_name(kind, self.coding.name) for kind in self.kinds]

    def is_category(self, kind: str) -> bool:
        return self.coding.levels is not None and kind in ("last", "first")

    def read(self, lines: Lines) -> tuple[Column, Readings, int]:
        """Its cells, its readings without the impossible ones, and the number of those."""
        name, are_levels = self.coding.name, self.coding.levels is not None
        column = reread_column(replace(lines.cells, real=(name,)), self.coding)
        values = np.where((codes := self.coding.codes(column)) < 0, np.nan, codes) if are_levels else column.values
        is_odd = ((values < self.low) | (values > self.high)) & (not is_among(name, lines.cells.real))
        readings = Readings.of(lines.patient, lines.time, np.where(is_odd, np.nan, values), are_levels=are_levels)
        return column, readings, int(is_odd.sum())

    def summaries(self, readings: Readings, patients: int, landmark: float, recent: float) -> Iterator[Vector]:
        known = Summaries(readings.until(landmark), patients, landmark - recent, self.damping)
        for kind in self.kinds:
            is_share, levels = kind.startswith(SHARE), self.coding.levels or ()
            values = known.share(levels.index(kind.removeprefix(SHARE))) if is_share else known.of(kind)
            # Sums get six digits, so that a cut at one of them can be printed.
            scale = 10 ** (5 - np.floor(np.log10(np.abs(values), out=np.zeros(patients), where=values != 0)))
            is_sum = is_share or kind in ("mean", "recent", "rise", "spread")
            yield np.round(values * scale) / scale if is_sum else values


def _fences(values: Vector) -> tuple[float, float]:
    """A positive measure may reach as far up as its logarithm allows, for a long tail is real. If it stays well away
    from 0, it may reach only so far down, and 0 is impossible. A side on which values pile up has no fence."""
    first, middle, last = np.quantile(values, [TAIL, 0.5, 1 - TAIL])
    low, high = middle + REACH * (first - middle), middle + REACH * (last - middle)
    if first > 0:
        high = max(high, middle * (last / middle) ** REACH)
        low = middle * (first / middle) ** REACH if first > middle / 2 else min(low, 0)
    elif first == 0:
        high = last * REACH**2
    return low if first < middle else -np.inf, high if last > middle else np.inf


def possible_range(column: Column) -> tuple[float, float]:
    """Values that were found to be codes lie outside it too."""
    values = column.present
    low, high = _fences(values) if len(np.unique(values)) >= LEAST_DISTINCT else (-np.inf, np.inf)
    below, above = ([each for each in column.far if side * (each - np.median(values)) > 0] for side in (-1, 1))
    low = max(low, (max(below) + values.min()) / 2) if below else low
    return float(low), float(min(high, (min(above) + values.max()) / 2) if above else high)


def track(column: Column, *, is_real: bool) -> Tracked:
    """From the cells that may be learned from."""
    low, high = (-np.inf, np.inf) if is_real or column.levels is not None else possible_range(column)
    column = column.take(np.flatnonzero((column.values >= low) & (column.values <= high)))
    coding = replace(learn_coding(column, np.arange(len(column.values))), far=())
    if column.levels is not None:
        others = commonest_first(column.values)[1 : MOST_SHARES + 1].astype(int)
        return Tracked(coding, column.label, kinds=(*OF_CATEGORIES, *(SHARE + column.levels[at] for at in others)))
    kinds = OF_FLAGS if column.is_flag else OF_NUMBERS
    return Tracked(coding, column.label, low, high, kinds=kinds)


def _says_the_same(first: Vector, second: Vector) -> bool:
    """Both are ranks."""
    both = ~np.isnan(first + second)
    if both.sum() < FEW_ROWS or not (first[both].std() > 0 and second[both].std() > 0):
        return False
    return bool(abs(np.corrcoef(first[both], second[both])[0, 1]) > ALIKE)


def with_summaries(
    measure: Tracked, readings: Readings, taught: Sequence[tuple[float, Mask]], recent: float, counts: list[Vector]
) -> Tracked:
    """With those that tell the patients who are `taught` at each landmark apart, and repeat no other. Measures that
    are taken together have the same count, so its ranks are set against the earlier `counts`, and join them."""
    patients = len(taught[0][1])
    first = Summaries(readings.until(taught[0][0]), patients)
    squares, share = first.time_squares[taught[0][1]], (first.count[taught[0][1]] > 0).mean()
    measure = replace(measure, damping=DAMPING * float(np.median(squares[squares > 0])) if squares.any() else 0.0)
    by_landmark = [np.array(list(measure.summaries(readings, patients, at, recent)))[:, own] for at, own in taught]
    kept: dict[str, Vector] = {}
    for kind, own in zip(measure.kinds, np.hstack(by_landmark), strict=True):
        sizes, ranks = pd.Series(own).value_counts(), pd.Series(own).rank().to_numpy()
        rivals = [*kept.values(), *(counts if kind == "count" else ())]
        if sizes.iloc[1:].sum() >= FEW_ROWS and not any(_says_the_same(ranks, each) for each in rivals):
            kept[kind] = ranks
    counts += [kept["count"]] if "count" in kept else []
    return replace(measure, kinds=tuple(kept), share=round(float(share), 2))
