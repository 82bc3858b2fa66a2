"""A table that is its own history: start-stop rows, or a row for each visit."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Vector
from anchormap.files.table import Table
from anchormap.histories.lines import HistoryFile
from anchormap.messages import InputError, listing
from anchormap.settings import OutcomeColumns
from anchormap.survival.outcome import Outcome
from anchormap.survival.shapes import chained_column
from anchormap.tables.columns import number_column


def start_column(table: Table, ids: Array, given: OutcomeColumns) -> str:
    stops = number_column(table, table.find(given.time or "", "--time")).values
    if (found := given.entry or chained_column(table, stops, pd.factorize(ids)[0], is_start=True)) is None:
        raise InputError(
            "--landmark needs a --history. If the table has a row for each visit, name their times in --history-time."
        )
    return found


def _ends(patient: Indices, time: Vector) -> tuple[Indices, Indices]:
    """Each patient's first line and last."""
    order = np.lexsort((time, patient))
    order = order[patient[order] >= 0]
    return order[np.diff(patient[order], prepend=-1) != 0], order[np.diff(patient[order], append=-1) != 0]


def patient_rows(rows: HistoryFile, ids: Array, given: OutcomeColumns) -> tuple[Table, Indices]:
    """Each patient's first row with the outcome of their last, and which those first rows are."""
    table, (first, last) = rows.file, _ends(rows.patient, rows.time)
    if lost := list(np.delete(ids, rows.patient[first])):
        raise InputError(f"No row of {listing(lost, most=3)} has a time in '{rows.columns.time}'. Give each one.")
    outcome = [found for name in (given.time, given.event) if (found := table.match(name or ""))]
    if len(outcome) == 2:
        stops, codes = (table.text(name) for name in outcome)
        is_earlier = (rows.patient >= 0) & (stops != stops[last][rows.patient]) & pd.notna(codes)
        if len(said := pd.unique(codes[is_earlier])) > 1:
            raise InputError(
                f"Before patients' last rows, '{outcome[1]}' holds {listing(said, most=3)}. Follow-up ends with the "
                "first event, so remove each patient's rows after it."
            )
    ended = {name: table.columns[name].take(last) for name in outcome}
    return replace(own := table.take(first), columns=own.columns | ended, index=None), first


def fixed_columns(rows: HistoryFile, until: float) -> list[str]:
    """Those in which no patient has two values by then."""
    seen = np.flatnonzero((rows.patient >= 0) & (rows.time <= until))
    frame = pd.DataFrame({name: rows.file.text(name)[seen] for name in rows.file.named})
    return [name for name, most in frame.groupby(rows.patient[seen]).nunique(dropna=False).max().items() if most <= 1]


def future_columns(rows: HistoryFile, outcome: Outcome, besides: Collection[str]) -> list[str]:
    """In a history of start-stop rows, the stop and the event: they tell what happened after a row's time."""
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
