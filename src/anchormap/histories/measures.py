"""What is learned of one measure: its type, the range of its usual readings, and the summaries worth making."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from anchormap.arrays import Mask, Vector
from anchormap.histories.lines import Lines
from anchormap.histories.readings import OF_CATEGORIES, OF_FLAGS, OF_NUMBERS, SHARE, Readings, Summaries, summary_name
from anchormap.messages import FEW_ROWS
from anchormap.people import count_people
from anchormap.tables.columns import Column, pool_rare
from anchormap.tables.dictionary import Dictionary
from anchormap.tables.encoding import Coding, commonest_first, learn_coding
from anchormap.tables.features import Unusable, declared_column, why_unusable
from anchormap.tables.questions import ask
from anchormap.tables.rereading import reread_column
from anchormap.tables.standards import Standard

# A reading is wild if it lies this many times the width of the central 90% beyond them. For a normal measure that is
# eight standard deviations from the mean.
TAIL, REACH = 0.05, 2
# Doses, grades and flags may lie any distance apart.
LEAST_DISTINCT = 10
# Among so many lines, a measure repeats a value or steps back.
LEAST_NUMBERED = 20
SUMS = ("mean", "recent", "rise", "spread")
ALIKE, MOST_SHARES = 0.97, 6
# A tenth of the usual sum of squares hardly shrinks a usual patient's slope.
DAMPING = 0.1


@dataclass(frozen=True)
class Tracked:
    """A measure, read by its `coding`. Numbers outside `low` and `high` are wild. `kinds` are its summaries,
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

    def is_wild(self, values: Vector) -> Mask:
        return (values < self.low) | (values > self.high)

    def damped(self, values: Vector) -> Vector:
        """Past a bound, a value counts by the logarithm of its excess. It keeps its order, and swamps no sum."""
        damped, wild = values.copy(), self.is_wild(values)
        bound = np.clip(values[wild], self.low, self.high)
        # Signed as the excess is, and about as wide as the usual readings on that side.
        unit = (bound - self.coding.median) / (2 * REACH + 1)
        damped[wild] = bound + unit * np.log1p((values[wild] - bound) / unit)
        return damped

    def read(self, lines: Lines) -> tuple[Column, Readings, int]:
        """Its cells, its readings, and the number of wild ones."""
        column, are_levels = reread_column(lines.cells, self.coding), self.coding.levels is not None
        values = np.where((codes := self.coding.codes(column)) < 0, np.nan, codes) if are_levels else column.values
        readings = Readings.of(lines.patient, lines.time, values, are_levels=are_levels)
        return column, readings, int(self.is_wild(readings.value).sum())

    def summaries(self, readings: Readings, patients: int, landmark: float, recent: float) -> Iterator[Vector]:
        """The first, last, lowest and highest are readings as they stand. The SUMS are of damped ones."""
        known = Summaries(seen := readings.until(landmark), patients, landmark - recent, self.damping)
        damped = replace(known, readings=replace(seen, value=self.damped(seen.value)))
        for kind in self.kinds:
            if kind.startswith(SHARE):
                yield _printable(known.share((self.coding.levels or ()).index(kind.removeprefix(SHARE))))
            else:
                yield _printable(damped.of(kind)) if kind in SUMS else known.of(kind)


def _printable(values: Vector) -> Vector:
    """Sums get six digits, so that a cut at one of them can be printed."""
    scale = 10 ** (5 - np.floor(np.log10(np.abs(values), out=np.zeros(len(values)), where=values != 0)))
    return np.round(values * scale) / scale


def usual_range(values: Vector) -> tuple[float, float]:
    """A positive measure may reach as far up as its logarithm allows, for a long tail is real."""
    first, middle, last = np.quantile(values, [TAIL, 0.5, 1 - TAIL])
    if first == last or len(np.unique(values)) < LEAST_DISTINCT:
        return -np.inf, np.inf
    by_logarithm = last * (last / middle) ** REACH if first >= 0 and middle > 0 else -np.inf
    return float(first - REACH * (last - first)), float(max(last + REACH * (last - first), by_logarithm))


def _numbers_the_lines(column: Column, lines: Lines) -> bool:
    """Whole numbers that only rise, that never repeat where chance would repeat ten, or that count each patient's."""
    values, patient = column.present, lines.patient[column.known]
    if column.levels is not None or len(values) < LEAST_NUMBERED or not column.is_whole:
        return False
    if (np.diff(values) > 0).all() or (len(values) ** 2 > 20 * np.ptp(values) and pd.Series(values).is_unique):
        return True
    if values.min() not in (0, 1) or column.is_flag:
        return False
    return bool(
        (pd.Series(lines.time[column.known]).groupby(patient).rank() - values == 1 - values.min()).mean() > 0.95
    )


def measure_column(name: str, lines: Lines, dictionary: Dictionary, *, is_category: bool = False) -> tuple[Column, str]:
    """A measure's cells, and why it is left out if it is. A type that the user declared keeps it."""
    column = replace(declared_column(lines.cells, name, dictionary, is_category=is_category), person=lines.patient)
    why = why_unusable(column)
    if why is not Unusable.EMPTY and (is_category or dictionary[name].type in ("number", "category")):
        why = None
    elif why is not Unusable.EMPTY and Standard.EVENT_NAME.names(name):
        return column, "the name of a visit"
    elif Standard.LINE_NUMBER.names(name) or _numbers_the_lines(column, lines):
        why = Unusable.ROW_NUMBER
    if why not in (None, Unusable.CONSTANT):
        return column, "without a usable value" if why is Unusable.EMPTY else str(why)
    ask([column])
    is_copy = pd.DataFrame({"patient": lines.patient, "time": lines.time, "value": column.values}).duplicated()
    column = pool_rare(column.take(np.flatnonzero(~is_copy)))
    return column, "" if column.known.any() else "in categories that few patients have"


def track(column: Column) -> Tracked:
    """From the cells that may be learned from."""
    column = column.take(np.flatnonzero(column.known))
    coding = learn_coding(column, np.arange(len(column.values)))
    if column.levels is not None:
        others = commonest_first(column.values)[1 : MOST_SHARES + 1].astype(int)
        return Tracked(coding, column.label, kinds=(*OF_CATEGORIES, *(SHARE + column.levels[at] for at in others)))
    # Over many readings, more than one patient in a hundred has a wild one. Another unit would hide behind those.
    central = np.clip(np.quantile(column.values, [0.01, 0.99]), coding.low, coding.high).tolist()
    coding = replace(coding, low=central[0], high=central[1])
    low, high = (-np.inf, np.inf) if column.is_real else usual_range(column.values)
    return Tracked(coding, column.label, low, high, kinds=OF_FLAGS if column.is_flag else OF_NUMBERS)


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
    person = np.concatenate([np.flatnonzero(own) for _, own in taught])
    for kind, own in zip(measure.kinds, np.hstack(by_landmark), strict=True):
        ranks, is_other = pd.Series(own).rank().to_numpy(), ~np.isnan(own) & ~np.isin(own, commonest_first(own)[:1])
        rivals = [*kept.values(), *(counts if kind == "count" else ())]
        if count_people(is_other, person) >= FEW_ROWS and not any(_says_the_same(ranks, each) for each in rivals):
            kept[kind] = ranks
    counts += [kept["count"]] if "count" in kept else []
    return replace(measure, kinds=tuple(kept), share=round(float(share), 2))
