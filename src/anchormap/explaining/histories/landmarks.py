"""Each measure's readings, and their summaries for each patient and landmark."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from anchormap.arrays import Indices, Mask, Vector
from anchormap.explaining.histories.lines import HistoryColumns, Lines
from anchormap.files.table import Table, is_among
from anchormap.messages import FEW_ROWS, InputError, listing
from anchormap.people import count_people
from anchormap.survival.design import read_strata
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column, by_level, category_column, pool_rare
from anchormap.tables.dictionary import Dictionary
from anchormap.tables.encoding import Coding, commonest_first, learn_coding
from anchormap.tables.features import Unusable, declared_column, why_unusable
from anchormap.tables.ids import repeated_people
from anchormap.tables.questions import ask
from anchormap.tables.rereading import reread_column
from anchormap.tables.standards import Standard

WORDS = {
    "last": "last {}",
    "rise": "rise in {}",
    "lowest": "lowest {}",
    "highest": "highest {}",
    "ever": "{} at any time",
    "mean": "mean {}",
    "recent": "recent {}",
    "first": "first {}",
    "spread": "variation in {}",
    "count": "number of {} readings",
}
"""Each summary's name. Of two that say the same, the earlier is kept."""
OF_NUMBERS = tuple(kind for kind in WORDS if kind != "ever")
OF_FLAGS, OF_CATEGORIES, SHARE = ("last", "ever", "mean", "count"), ("last", "first", "count"), "share:"


def summary_name(kind: str, measure: str) -> str:
    return f"share of {measure} = {kind.removeprefix(SHARE)}" if kind.startswith(SHARE) else WORDS[kind].format(measure)


def is_plain(column: Column) -> bool:
    """Whether it is the table's own, or a measure's last value."""
    return not column.measure or column.name == summary_name("last", column.measure)


@dataclass(frozen=True)
class Readings:
    """In the order of `patient` and then of `time`. A `value` is a number, or a level's place."""

    patient: Indices
    time: Vector
    value: Vector

    @classmethod
    def of(cls, patient: Indices, time: Vector, value: Vector, *, are_levels: bool = False) -> "Readings":
        """From lines in any order, with gaps. Copies count once. Numbers of one moment are averaged, and of levels
        the last in the alphabet stands."""
        known = np.flatnonzero(~np.isnan(value))
        found = cls(patient, time, value).take(known[np.lexsort((value[known], time[known], patient[known]))])
        is_new = (np.diff(found.patient, prepend=-1) != 0) | (np.diff(found.time, prepend=np.nan) != 0)
        is_own = is_new | (np.diff(found.value, prepend=np.nan) != 0)
        found, moment = found.take(is_own), np.cumsum(is_new[is_own]) - 1
        last = found.take(np.diff(moment, append=len(moment) + 1) != 0)
        return last if are_levels else replace(last, value=np.bincount(moment, found.value) / np.bincount(moment))

    def take(self, lines: Indices | Mask) -> "Readings":
        return Readings(self.patient[lines], self.time[lines], self.value[lines])

    def until(self, moment: float) -> "Readings":
        return self.take(self.time <= moment)


@dataclass(frozen=True)
class Summaries:
    """Of some `readings`, for each of so many `patients`. Those after `recently` are recent.

    A rise is the least-squares slope, with `damping` added to the times' sum of squares: two readings a moment apart
    then give no wild one.
    """

    readings: Readings
    patients: int
    recently: float = -np.inf
    damping: float = 0.0

    def _sum(self, values: Vector | Mask) -> Vector:
        return np.bincount(self.readings.patient, values, self.patients)

    def _ratio(self, top: Vector, bottom: Vector, least: int = 1) -> Vector:
        return np.divide(top, bottom, out=np.full(self.patients, np.nan), where=(self.count >= least) & (bottom > 0))

    def _at(self, values: Vector) -> Vector:
        found = np.full(self.patients, np.nan)
        found[self.count > 0] = values
        return found

    def _centred(self, values: Vector) -> Vector:
        """From the first, so that readings that are all alike leave exactly 0."""
        values = values - self._at(values[self._starts])[self.readings.patient]
        return values - self._ratio(self._sum(values), self.count)[self.readings.patient]

    @cached_property
    def count(self) -> Vector:
        return np.bincount(self.readings.patient, minlength=self.patients).astype(float)

    @cached_property
    def _starts(self) -> Indices:
        return np.flatnonzero(np.diff(self.readings.patient, prepend=-1))

    @cached_property
    def time_squares(self) -> Vector:
        return self._sum(self._centred(self.readings.time) ** 2)

    def share(self, level: int) -> Vector:
        return self._ratio(self._sum(self.readings.value == level), self.count)

    def of(self, kind: str) -> Vector:
        """A patient with no reading has a gap, but for the count, and so has one with too few for a rise."""
        time, value = self.readings.time, self.readings.value
        match kind:
            case "first":
                return self._at(value[self._starts])
            case "last":
                return self._at(value[np.r_[self._starts, len(value)][1:] - 1])
            case "lowest" | "highest" | "ever":
                return self._at((np.minimum if kind == "lowest" else np.maximum).reduceat(value, self._starts))
            case "mean":
                return self._ratio(self._sum(value), self.count)
            case "recent":
                found = self._ratio(self._sum(value * (time > self.recently)), self._sum(time > self.recently))
                return np.where(np.isnan(found), self.of("last"), found)
            case "spread":
                return np.sqrt(self._ratio(self._sum(self._centred(value) ** 2), self.count - 1))
            case "rise":
                products = self._sum(self._centred(time) * self._centred(value))
                return self._ratio(products, self.time_squares + self.damping, least=2)
        return self.count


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


def _standard(values: Vector) -> Vector:
    """The product of two of these is their correlation, or 0 if one is constant."""
    centred = values - values.sum() / len(values)
    return centred / (np.sqrt(centred @ centred) or 1)


def _says_the_same(first: Vector, second: Vector) -> bool:
    """Both are ranks."""
    both = ~np.isnan(first + second)
    return bool(both.sum() >= FEW_ROWS and abs(_standard(first[both]) @ _standard(second[both])) > ALIKE)


def with_summaries(
    measure: Tracked, readings: Readings, taught: Sequence[tuple[float, Mask]], recent: float, counts: list[Vector]
) -> Tracked:
    """With those that tell the patients who are `taught` at each landmark apart, and repeat no other. Measures that
    are taken together have the same count, so its standardised ranks are set against the earlier `counts`, and
    join them."""
    patients = len(taught[0][1])
    first = Summaries(readings.until(taught[0][0]), patients)
    squares, share = first.time_squares[taught[0][1]], (first.count[taught[0][1]] > 0).mean()
    measure = replace(measure, damping=DAMPING * float(np.median(squares[squares > 0])) if squares.any() else 0.0)
    by_landmark = [np.array(list(measure.summaries(readings, patients, at, recent)))[:, own] for at, own in taught]
    kept: dict[str, Vector] = {}
    person = np.concatenate([np.flatnonzero(own) for _, own in taught])
    for kind, own in zip(measure.kinds, np.hstack(by_landmark), strict=True):
        ranks, is_other = pd.Series(own).rank().to_numpy(), ~np.isnan(own) & ~np.isin(own, commonest_first(own)[:1])
        if count_people(is_other, person) < FEW_ROWS or any(_says_the_same(ranks, each) for each in kept.values()):
            continue
        if kind == "count":
            standard = _standard(ranks)
            if any(abs(standard @ each) > ALIKE for each in counts):
                continue
            counts.append(standard)
        kept[kind] = ranks
    return replace(measure, kinds=tuple(kept), share=round(float(share), 2))


LANDMARK = "landmark"


@dataclass(frozen=True)
class Places:
    """Each row's `patient` and `landmark`."""

    patient: Indices
    landmark: Vector

    @classmethod
    def of(cls, landmarks: Sequence[float], counted: Sequence[Mask]) -> "Places":
        """The patients who are `counted` at each landmark, one patient's together."""
        patient, at = np.nonzero(np.column_stack(counted))
        return cls(patient, np.array(landmarks, float)[at])


@dataclass(frozen=True)
class History:
    """How a history becomes features. The last `recent` time before a landmark is recent, and `pace` is the usual time
    between a patient's lines. It `is_table` if the table's own rows are the history. `strata` are the user's, and
    the `unused` measures were there but are in no feature."""

    columns: HistoryColumns
    landmarks: tuple[float, ...]
    measures: tuple[Tracked, ...]
    recent: float
    pace: float
    is_table: bool
    strata: str | None
    unused: tuple[str, ...] = ()

    @property
    def owners(self) -> dict[str, str]:
        """Each summary's measure."""
        return {name: measure.coding.name for measure in self.measures for name in measure.names}

    @property
    def stratum_column(self) -> str | None:
        """Each of several landmarks has its own baseline hazard, and patients are compared only at one."""
        if len(self.landmarks) == 1:
            return self.strata
        return LANDMARK if self.strata is None else f"{self.strata} and {LANDMARK}"

    def _places(self, table: Table, places: Places) -> dict[str, pa.Array]:
        names = [f"{each:.15g}" for each in places.landmark]
        found = {LANDMARK: pa.array(names, pa.string())}
        if len(self.landmarks) > 1 and self.strata and (name := table.match(self.strata)):
            column = category_column(table, name)
            own = by_level(column.values[places.patient], np.array(column.levels, object), None)
            joined = [each and f"{each} at {time}" for each, time in zip(own, names, strict=True)]
            found[str(self.stratum_column)] = pa.array(joined, pa.string())
        return found

    def _summaries(self, measure: Tracked, readings: Readings, patients: int, places: Places) -> dict[str, pa.Array]:
        values = np.empty((len(measure.kinds), len(places.patient)))
        for landmark in np.unique(places.landmark):
            own, found = places.landmark == landmark, measure.summaries(readings, patients, landmark, self.recent)
            values[:, own] = np.array(list(found))[:, places.patient[own]]
        levels = np.array(measure.coding.levels or (), object)
        return {
            name: pa.array(by_level(own, levels, None), pa.string())
            if measure.is_category(kind)
            else pa.array(own, from_pandas=True)
            for kind, name, own in zip(measure.kinds, measure.names, values, strict=True)
        }

    def table(self, table: Table, readings: Mapping[str, Readings], places: Places) -> Table:
        """A measure without `readings` is done without. No summary is taken for a code of a gap."""
        made = self._places(table, places)
        for measure in (each for each in self.measures if each.coding.name in readings):
            made |= self._summaries(measure, readings[measure.coding.name], len(table), places)
        if taken := [name for name in made if table.match(name) is not None]:
            raise InputError(f"{table.name} has {listing(taken)}, and so has what is made of its history. Rename it.")
        own = table.take(places.patient)
        lacking = [name for name, measure in self.owners.items() if measure not in readings]
        without = [name for name in table.without if not any(is_among(m.coding.name, [name]) for m in self.measures)]
        real = (*own.real, *made)
        return replace(own, columns=own.columns | made, index=None, real=real, without=(*without, *lacking))

    def outcome(self, whole: Outcome, table: Table, places: Places, seen_until: Vector) -> Outcome:
        """That of the rows of such a `table`, from their landmarks on, for as long as they were under observation."""
        own, repeats = whole.take(places.patient), repeated_people(places.patient)
        own = replace(own.without(own.time > seen_until), time=np.minimum(own.time, seen_until))
        name = self.stratum_column if len(self.landmarks) > 1 and table.match(str(self.stratum_column)) else None
        codes = own.stratum if name is None else read_strata(table, name).values
        stratum = None if codes is None or np.ptp(codes) == 0 else np.unique(codes, return_inverse=True)[1]
        return Outcome(own.time - places.landmark, own.event, own.competing, None, own.weight, stratum, repeats)
