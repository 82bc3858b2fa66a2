"""A history's file, as each measure's cells with their patients and times."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from anchormap import limits
from anchormap.arrays import Array, Indices, Mask, Vector, name_rows
from anchormap.catalogue.codes import Code
from anchormap.files.table import Table, as_text, coded_texts, is_date, name_key
from anchormap.files.units import unit_key
from anchormap.files.words import GAP_WORDS, level_key
from anchormap.messages import InputError, Notice, count, listing
from anchormap.tables.dates import clock_times, read_dates, time_numbers
from anchormap.tables.ids import locate_ids


@dataclass(frozen=True)
class HistoryColumns:
    """A history's `id` and `time`, and the measure and value of a `long` one. Its dates count from the table's
    `start`."""

    id: str
    time: str
    long: tuple[str, ...] = ()
    start: str | None = None
    date_order: str | None = None


@dataclass(frozen=True)
class Lines:
    """One measure's `cells`, under its name."""

    patient: Indices
    time: Vector
    cells: Table

    @classmethod
    def none(cls, name: str) -> "Lines":
        return cls(np.zeros(0, int), np.zeros(0), Table(name, {name: pa.array([], pa.string())}))

    def called(self, name: str) -> "Lines":
        return replace(self, cells=replace(self.cells, columns={name: next(iter(self.cells.columns.values()))}))

    def take(self, lines: Mask) -> "Lines":
        return Lines(self.patient[lines], self.time[lines], self.cells.take(np.flatnonzero(lines)))


def _patients(file: Table, name: str, ids: Array, table: str, *, may_have_others: bool) -> Indices:
    """Each line's patient. Others' lines are -1, unless they may be the missing ones of a patient without any."""
    codes, texts = coded_texts(file.columns[name])
    if (codes < 0).any():
        raise InputError(f"Column '{name}' of {file.name} is empty in {name_rows(codes < 0)}. Each line needs an id.")
    places = locate_ids(own := np.array(texts, object), ids, file.name, table)
    if (places < 0).any() and not (may_have_others and (places >= 0).sum() > len(ids) / 2):
        raise InputError(
            f"{file.name} has {count(int((places < 0).sum()), 'id')} that {table} lacks, such as "
            f"{listing(own[places < 0], most=3)}. Correct them, or remove their lines."
        )
    return places[codes]


def _times(file: Table, name: str, table: Table, patient: Indices, given: HistoryColumns) -> Vector:
    if (column := time_numbers(file, name, has_start=given.start is not None)) is not None:
        if odd := [*column.odd_words, *column.limits]:
            raise InputError(f"Column '{name}' of {file.name} holds {listing(odd, most=3)}, and should hold times.")
        return column.values
    if given.start is None:
        raise InputError(
            f"Column '{name}' of {file.name} holds dates. Give the outcome by its dates too, with --start and --time, "
            "or write the history's times on the scale of --time."
        )
    start, own = table.find(given.start, "--start"), f"{name} of {file.name}"
    both = replace(file, columns={start: table.columns[start], own: file.columns[name]})
    began, days = read_dates(both, (start, own), given.date_order)
    return days + clock_times(file.columns[name]) - (began + clock_times(table.columns[start]))[patient]


@dataclass(frozen=True)
class HistoryFile:
    """A line's `patient` is its row in the table, or -1 if it is another's or has no `time`."""

    file: Table
    columns: HistoryColumns
    patient: Indices
    time: Vector
    notices: tuple[Notice, ...] = ()

    @classmethod
    def of(cls, file: Table, table: Table, ids: Array, given: HistoryColumns, *, is_later: bool) -> "HistoryFile":
        """A later table may be of a few of the history's patients."""
        patient = _patients(file, file.find(given.id, "--id"), ids, table.name, may_have_others=is_later)
        time = _times(file, name := file.find(given.time, "--history-time"), table, patient, given)
        lost = (patient >= 0) & ~np.isfinite(time)
        message = f"Left out {count(int(lost.sum()), 'line')} of {file.name} with no time in '{name}'."
        notices = (*file.notices, *[Notice(Code.HISTORY, message)] * bool(lost.any()))
        return cls(file, given, np.where(lost, -1, patient), time, notices)

    def _lines(self, name: str, source: str, rows: Indices, unit: str = "") -> Lines:
        file = self.file
        cells = replace(
            file,
            columns={name: file.columns[source].take(pa.array(rows))},
            categories=frozenset({name} if source in file.categories else ()),
            labels={name: file.labels[source]} if source in file.labels else {},
            units={name: unit or file.units.get(source, "")},
            missing=(*file.codes(source), *file.missing),
        )
        return Lines(self.patient[rows], self.time[rows], cells)

    def _long(self, is_seen: Mask) -> Iterator[tuple[str, Lines]]:
        file = self.file
        named, value = (file.find(each, "--long") for each in self.columns.long)
        codes, spellings = coded_texts(file.as_labels(named))
        is_seen = is_seen & file.columns[value].is_valid().to_numpy(False)
        if file.columns[value].null_count == len(file):
            raise InputError(f"Column '{value}' of {file.name} is empty. Name the column of values in --long.")
        if (nameless := is_seen & (codes < 0)).any():
            raise InputError(f"Column '{named}' of {file.name} names no measure in {name_rows(nameless)}.")
        # As in a category, a last period makes no other name.
        keys = pd.factorize(np.array([name_key(each).removesuffix(".") for each in spellings], object))[0]
        rows = np.flatnonzero(is_seen)
        sizes, measure = np.bincount(codes[rows], minlength=len(keys)), keys.astype(np.int32)[codes[rows]]
        limits.enforce(f"Column '{named}' of {file.name}", len(np.unique(keys[sizes > 0])), limits.MEASURES, "measures")
        units = next((file.as_labels(found) for each in ("unit", "units") if (found := file.match(each))), None)
        for key in np.unique(keys[sizes > 0]):
            name = min((-sizes[at], spellings[at]) for at in np.flatnonzero(keys == key))[1]
            own = rows[measure == key]
            said = [] if units is None else as_text(units.take(own).unique().drop_null()).to_pylist()
            said = [unit for unit in said if level_key(unit) not in GAP_WORDS]
            if len(set(map(unit_key, said))) > 1:
                raise InputError(f"{file.name} has '{name}' in {listing(said)}. Convert it to one unit.")
            yield name, self._lines(name, value, own, *said[:1])

    def measures(self, until: float, besides: Collection[str] = ()) -> dict[str, Lines]:
        """By name. Nothing later than `until` is looked at, so it can't even sway how a cell is read."""
        file, is_seen = self.file, (self.patient >= 0) & (self.time <= until)
        if self.columns.long:
            return dict(sorted(self._long(is_seen), key=lambda pair: pair[0]))
        others = {file.match(each) for each in (self.columns.id, self.columns.time, *besides)}
        names = sorted(name for name in file.named if name not in others and not is_date(file.columns[name]))
        limits.enforce(file.name, len(names), limits.MEASURES, "measures")
        rows = {name: np.flatnonzero(is_seen & file.columns[name].is_valid().to_numpy(False)) for name in names}
        # Columns that are filled together share one count, under the first's name, so a constant remark goes last.
        names.sort(key=lambda name: len(file.columns[name].take(rows[name]).unique()) == 1)
        return {name: self._lines(name, name, rows[name]) for name in names if len(rows[name])}
