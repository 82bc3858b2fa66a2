"""A table of patients with its history, however the two were given."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Mask, Vector
from anchormap.files.reader import read_table
from anchormap.files.table import Table
from anchormap.histories.intervals import absences, patient_rows
from anchormap.histories.landmarks import Places
from anchormap.histories.lines import HistoryColumns, HistoryFile
from anchormap.messages import InputError
from anchormap.settings import OutcomeColumns, Reading, Source
from anchormap.survival.outcome import Outcome
from anchormap.survival.visits import way_to_choose
from anchormap.tables.ids import read_ids, repeated_people, require_unique


@dataclass(frozen=True)
class Followed:
    """A `table` with a row for each of the `ids`. If it was its own history, those are its `firsts` rows, and a
    patient has `entered` at the time of theirs, and may be `away` between two."""

    table: Table
    ids: Array
    rows: HistoryFile
    firsts: Indices | slice
    entered: Vector | float = -np.inf
    away: pd.DataFrame | None = None

    def at_risk(self, outcome: Outcome, landmarks: Sequence[float]) -> list[Mask]:
        entry = np.maximum(self.entered, -np.inf if outcome.entry is None else outcome.entry)
        found = [(outcome.time > landmark) & (entry <= landmark) for landmark in landmarks]
        for landmark, own in zip(landmarks, found, strict=True):
            if (away := self.away) is not None:
                own[away["patient"][(away["since"] <= landmark) & (landmark < away["until"])]] = False
        if idle := [each for each, own in zip(landmarks, found, strict=True) if not outcome.event[own].any()]:
            raise InputError(f"Nobody at risk at the landmark {idle[0]:g} has the event later. Choose another.")
        return found

    def seen_until(self, places: Places) -> Vector:
        """When each row's patient next left observation. An event while they were away would not have been seen."""
        if self.away is None:
            return np.full(len(places.patient), np.inf)
        rows = pd.DataFrame(vars(places)).reset_index().merge(self.away).query("since > landmark")
        return rows.groupby("index")["since"].min().reindex(range(len(places.patient))).fillna(np.inf).to_numpy(float)

    def without(self, names: Collection[str]) -> "Followed":
        columns = {name: cells for name, cells in self.table.columns.items() if name not in names}
        return replace(self, table=replace(self.table, columns=columns))


def with_history(
    table: Table, history: Source, columns: HistoryColumns, reading: Reading, *, is_later: bool = False
) -> Followed:
    """A later table may well be of a few of the history's patients, which needs no note."""
    if (person := repeated_people(ids := read_ids(table, table.find(columns.id, "--id")))) is not None:
        require_unique(ids, table, f"Beside a history, give one row for each patient. {way_to_choose(table, person)}")
    file = read_table(history, replace(reading, sheet=None), name="The history")
    return Followed(table, ids, HistoryFile.of(file, table, ids, columns, is_later=is_later), slice(None))


def as_history(table: Table, columns: HistoryColumns, outcome: OutcomeColumns) -> Followed:
    """Of start-stop rows, or a row for each visit."""
    patient, ids = pd.factorize(read_ids(table, table.find(columns.id, "--id")))
    start = table.match(columns.start or "") or table.find(columns.id, "--id")
    dated = pd.Series(pd.notna(table.text(start))).groupby(patient).idxmax().to_numpy()
    rows = HistoryFile.of(table, table.take(dated), ids, columns)
    patients, firsts = patient_rows(rows, patient, outcome)
    rows = replace(rows, notices=rows.notices[len(table.notices) :])
    return Followed(patients, ids, rows, firsts, np.nan_to_num(rows.time[firsts], nan=-np.inf), absences(rows, outcome))
