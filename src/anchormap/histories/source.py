"""A table of patients with its history, however the two were given."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Mask, Vector
from anchormap.files.reader import read_table
from anchormap.files.table import Table
from anchormap.histories.intervals import patient_rows
from anchormap.histories.lines import HistoryColumns, HistoryFile
from anchormap.messages import InputError
from anchormap.settings import OutcomeColumns, Reading, Source
from anchormap.survival.outcome import Outcome
from anchormap.tables.ids import read_ids, require_unique


@dataclass(frozen=True)
class Followed:
    """A `table` with a row for each of the `ids`. If it was its own history, those are its `firsts` rows, and a
    patient has `entered` at the time of theirs."""

    table: Table
    ids: Array
    rows: HistoryFile
    firsts: Indices | slice
    entered: Vector | float = -np.inf

    def at_risk(self, outcome: Outcome, landmarks: Sequence[float]) -> list[Mask]:
        entry = np.maximum(self.entered, -np.inf if outcome.entry is None else outcome.entry)
        found = [(outcome.time > landmark) & (entry <= landmark) for landmark in landmarks]
        if idle := [each for each, own in zip(landmarks, found, strict=True) if not outcome.event[own].any()]:
            raise InputError(f"Nobody at risk at the landmark {idle[0]:g} has the event later. Choose another.")
        return found

    def without(self, names: Collection[str]) -> "Followed":
        columns = {name: cells for name, cells in self.table.columns.items() if name not in names}
        return replace(self, table=replace(self.table, columns=columns))


def with_history(
    table: Table, history: Source, columns: HistoryColumns, reading: Reading, *, is_later: bool
) -> Followed:
    ids = read_ids(table, table.find(columns.id, "--id"))
    require_unique(ids, table, "Beside a history, the table has one row for each patient.")
    file = read_table(history, replace(reading, sheet=None), name="The history")
    return Followed(table, ids, HistoryFile.of(file, table, ids, columns, is_later=is_later), slice(None))


def as_history(table: Table, columns: HistoryColumns, outcome: OutcomeColumns) -> Followed:
    """Of start-stop rows, or a row for each visit."""
    every = read_ids(table, table.find(columns.id, "--id"))
    firsts = np.flatnonzero(~pd.Series(every).duplicated())
    rows = HistoryFile.of(table, table.take(firsts), ids := every[firsts], columns, is_later=False)
    patients, firsts = patient_rows(rows, ids, outcome)
    return Followed(patients, ids, replace(rows, notices=rows.notices[len(table.notices) :]), firsts, rows.time[firsts])
