"""A table that is its own history: start-stop rows, or a row for each visit."""

from dataclasses import replace

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Vector
from anchormap.files.table import Table
from anchormap.histories.lines import HistoryFile
from anchormap.messages import InputError, listing
from anchormap.settings import OutcomeColumns
from anchormap.survival.outcome import Outcome
from anchormap.survival.visits import chained_column, way_to_choose
from anchormap.tables.columns import number_column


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
