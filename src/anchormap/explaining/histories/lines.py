"""A history's file, with each measure's cells, however it was laid out."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from anchormap import limits
from anchormap.arrays import Array, Indices, Mask, Vector, name_rows
from anchormap.catalogue.codes import Code
from anchormap.files.numbers import GAP_WORDS, level_key, unit_key
from anchormap.files.table import Table, as_text, coded_texts, is_date, measure_key
from anchormap.messages import InputError, Notice, count, listing
from anchormap.settings import OutcomeColumns
from anchormap.survival.design import chained_column, way_to_choose
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import number_column
from anchormap.tables.dates import clock_changes, clock_times, read_dates, time_numbers
from anchormap.tables.ids import locate_ids
from anchormap.tables.standards import own_unit_column, unit_column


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


def _patients(file: Table, name: str, ids: Array, table: str) -> tuple[Indices, list[Notice]]:
    """Each line's patient, or -1. If most patients have no line, the other ids are likelier theirs in another form."""
    codes, texts = coded_texts(file.columns[name])
    places = locate_ids(own := np.array(texts, object), ids, file.name, table)
    patient, others, lacking = np.append(places, -1)[codes], own[places < 0], len(ids) - int((places >= 0).sum())
    if patient.max(initial=-1) < 0 or (len(others) and lacking >= len(ids) / 2):
        such = f" It has others, such as {listing(others, most=3)}." * bool(len(others))
        raise InputError(
            f"{file.name} has no line of {lacking:,} of the {len(ids):,} ids of {table}.{such} Correct them."
        )
    lost = {
        f"of {count(len(others), 'id')} that {table} lacks": (patient < 0) & (codes >= 0),
        "without an id": codes < 0,
    }
    if not (said := [f"{count(int(lines.sum()), 'line')} {whose}" for whose, lines in lost.items() if lines.any()]):
        return patient, []
    unseen = f" {count(lacking, 'patient')} of the table had no line." * bool(lacking)
    such = f"The ids are {listing(others, most=3)}." * bool(len(others))
    return patient, [Notice(Code.HISTORY, f"Left out of {file.name}: {listing(said, quote=False)}.{unseen}", such)]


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
    hours = clock_times(file.columns[name]) - clock_times(table.columns[start])[patient]
    hours -= clock_changes(file.columns[name], table.columns[start], patient)
    # Round-off must not put a reading that was taken at the landmark after it.
    return np.round(days - began[patient] + hours, 9)


@dataclass(frozen=True)
class HistoryFile:
    """A line's `patient` is its row in the table, or -1 if it is another's or has no `time`."""

    file: Table
    columns: HistoryColumns
    patient: Indices
    time: Vector
    notices: tuple[Notice, ...] = ()

    @classmethod
    def of(
        cls, file: Table, table: Table, ids: Array, given: HistoryColumns, *, is_later: bool = False
    ) -> "HistoryFile":
        patient, others = _patients(file, file.find(given.id, "--id"), ids, table.name)
        time = _times(file, name := file.find(given.time, "--history-time"), table, patient, given)
        lost = (patient >= 0) & ~np.isfinite(time)
        message = f"Left out {count(int(lost.sum()), 'line')} of {file.name} with no time in '{name}'."
        notices = (*file.notices, *others * (not is_later), *[Notice(Code.HISTORY, message)] * bool(lost.any()))
        return cls(file, given, np.where(lost, -1, patient), time, notices)

    def _lines(self, name: str, source: str, rows: Indices, units: str | None) -> Lines:
        """The cells of `source`, of which the column of `units` may name only one."""
        file = self.file
        said = [] if units is None else as_text(file.as_labels(units).take(rows).unique().drop_null()).to_pylist()
        # OMOP writes 0 for a unit that it has no concept of.
        said = [unit for unit in said if level_key(unit) not in {*GAP_WORDS, "0"}]
        if len(set(map(unit_key, said))) > 1:
            raise InputError(f"{file.name} has '{name}' in {listing(said)} ('{units}'). Convert it to one unit.")
        cells = replace(
            file,
            columns={name: file.columns[source].take(pa.array(rows))},
            categories=frozenset({name} if source in file.categories else ()),
            labels={name: file.labels[source]} if source in file.labels else {},
            units={name: said[0] if said else file.units.get(source, "")},
            missing=(*file.codes(source), *file.missing),
        )
        return Lines(self.patient[rows], self.time[rows], cells)

    def _long(self, is_seen: Mask) -> Iterator[tuple[str, Lines]]:
        file = self.file
        named, value = (file.find(each, "--long") for each in self.columns.long)
        codes, spellings = coded_texts(file.as_labels(named))
        has_value = file.columns[value].is_valid().to_numpy(False)
        if not has_value.any():
            raise InputError(f"Column '{value}' of {file.name} is empty. Name the column of values in --long.")
        if (nameless := is_seen & has_value & (codes < 0)).any():
            raise InputError(f"Column '{named}' of {file.name} names no measure in {name_rows(nameless)}.")
        keys = pd.factorize(np.array([measure_key(each) for each in spellings], object))[0]
        sizes = np.bincount(codes[is_seen & (codes >= 0)], minlength=len(keys))
        limits.enforce(f"Column '{named}' of {file.name}", len(np.unique(keys[sizes > 0])), limits.MEASURES, "measures")
        measure = keys.astype(np.int32)[codes[rows := np.flatnonzero(is_seen & has_value)]]
        units = unit_column(file, value)
        for key in np.unique(keys[sizes > 0]):
            name = min((-sizes[at], spellings[at]) for at in np.flatnonzero(keys == key))[1]
            yield name, self._lines(name, value, rows[measure == key], units)

    def measures(self, until: float, besides: Collection[str] = ()) -> dict[str, Lines]:
        """By name. Nothing later than `until` is looked at, so it can't even sway how a cell is read. A measure
        may have no line with a value."""
        file, is_seen = self.file, (self.patient >= 0) & (self.time <= until)
        if self.columns.long:
            return dict(sorted(self._long(is_seen), key=lambda pair: pair[0]))
        others = {file.match(each) for each in (self.columns.id, self.columns.time, *besides)}
        units = {name: own_unit_column(file, name) for name in file.named}
        others |= set(units.values())
        names = sorted(name for name in file.named if name not in others and not is_date(file.columns[name]))
        limits.enforce(file.name, len(names), limits.MEASURES, "measures")
        rows = {name: np.flatnonzero(is_seen & file.columns[name].is_valid().to_numpy(False)) for name in names}
        # Columns that are filled together share one count, under the first's name, so a constant remark goes last.
        names.sort(key=lambda name: len(file.columns[name].take(rows[name]).unique()) == 1)
        return {name: self._lines(name, name, rows[name], units[name]) for name in names}


def start_column(table: Table, ids: Array, given: OutcomeColumns) -> str:
    stops = number_column(table, table.find(given.time or "", "--time")).values
    if (found := given.entry or chained_column(table, stops, pd.factorize(ids)[0], is_start=True)) is None:
        raise InputError(
            "--landmark needs a --history. If the table has a row for each visit, name their times in --history-time."
        )
    return found


def _ends(patient: Indices, time: Vector) -> tuple[Indices, Indices]:
    """Each patient's first line and last. Lines without a time come last."""
    order = np.lexsort((time, patient))
    order = order[patient[order] >= 0]
    return order[np.diff(patient[order], prepend=-1) != 0], order[np.diff(patient[order], append=-1) != 0]


def _require_one_outcome(rows: HistoryFile, patient: Indices, last: Indices, given: OutcomeColumns) -> None:
    table, (time, event) = rows.file, (rows.file.find(name or "", "--time") for name in (given.time, given.event))
    stops, codes = table.text(time), table.text(event)
    lines = pd.DataFrame({"patient": patient, "moment": rows.time, "stop": stops})[pd.notna(stops)].drop_duplicates()
    if len(rivals := lines[lines.duplicated(["patient", "moment"], keep=False)]):
        moment = rivals.groupby(["patient", "moment"], dropna=False).ngroup().to_numpy()
        way_out = way_to_choose(table.take(rivals.index.to_numpy()), moment, given)
        raise InputError(f"Rows of one patient and moment differ in '{time}', as with several endpoints. {way_out}")
    is_earlier = (stops != stops[last][patient]) & pd.notna(stops) & pd.notna(codes)
    if len(said := pd.unique(codes[is_earlier])) > 1:
        raise InputError(
            f"Before patients' last rows, '{event}' holds {listing(said, most=3)}. Follow-up ends with the "
            "first event, so remove each patient's rows after it."
        )


def patient_rows(rows: HistoryFile, patient: Indices, given: OutcomeColumns) -> tuple[Table, Indices]:
    """Each patient's first row with the outcome of the last that has one, and which those first rows are.

    A form that is filled in once, as in REDCap, has no time. If it opens a patient's rows, it fills the first's gaps.
    """
    table, first = rows.file, _ends(patient, rows.time)[0]
    opening = np.unique(patient, return_index=True)[1]
    opening = np.where(np.isnan(rows.time[opening]), opening, first)
    columns = {name: cells.take(first).fill_null(cells.take(opening)) for name, cells in table.columns.items()}
    if outcome := [found for name in (given.time, given.event) if (found := table.match(name or ""))]:
        has_outcome = np.any([pd.notna(table.text(name)) for name in outcome], axis=0)
        last = _ends(patient, np.where(has_outcome, rows.time, -np.inf))[1]
        columns |= {name: table.columns[name].take(last) for name in outcome}
        if len(outcome) == 2:
            _require_one_outcome(rows, patient, last, given)
    return replace(table, columns=columns, index=None), first


def absences(rows: HistoryFile, given: OutcomeColumns) -> pd.DataFrame:
    """Each `patient`'s spans `since` one start-stop row ended and `until` the next began."""
    name = None if given.start else rows.file.match(given.time or "")
    stops = np.nan if name is None else number_column(rows.file, name).values
    lines = pd.DataFrame({"patient": rows.patient, "start": rows.time, "since": stops}).query("patient >= 0")
    lines = lines.sort_values(["patient", "start"])
    lines["until"] = lines.groupby("patient")["start"].shift(-1)
    # The time of a visit itself, in place of a stop, leaves no span.
    is_away = (lines["start"] < lines["since"]) & (lines["since"] < lines["until"])
    return lines[is_away & ~np.isclose(lines["since"], lines["until"], rtol=1e-9)]


def fixed_columns(rows: HistoryFile, patients: Table, until: float) -> list[str]:
    """Those in which no row by then has another value than the one that its patient began with."""
    seen = np.flatnonzero((rows.patient >= 0) & (rows.time <= until))
    pairs = ((name, rows.file.text(name)[seen], patients.text(name)[rows.patient[seen]]) for name in rows.file.named)
    return [name for name, own, first in pairs if (pd.isna(own) | (own == first)).all()]


def future_columns(rows: HistoryFile, outcome: Outcome) -> list[str]:
    """In a history of start-stop rows, the stop and the event: they tell what happened after a row's time."""
    besides = {rows.file.match(name) for name in (rows.columns.id, rows.columns.time)}
    own = replace(rows.file, columns={name: rows.file.columns[name] for name in rows.file.named if name not in besides})
    if rows.columns.long or (stop := chained_column(own, rows.time, rows.patient, is_start=False)) is None:
        return []
    last = _ends(rows.patient, rows.time)[1]
    event, found = outcome.event[rows.patient[last]], [stop]
    for name in own.columns:
        counts = pd.crosstab(own.text(name)[last].astype(str), event)
        if 1 < len(counts) <= 5 and counts.min(axis=1).sum() <= 0.02 * min(event.sum(), (~event).sum()):
            found.append(name)
    return found
