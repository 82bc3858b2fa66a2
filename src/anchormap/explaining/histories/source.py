"""A table of patients with its history, whose times must fit the follow-up."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy

from anchormap.arrays import Array, Indices, Mask, Vector, thinned
from anchormap.catalogue.codes import Code
from anchormap.explaining.histories.landmarks import Places, measure_column, track
from anchormap.explaining.histories.lines import HistoryColumns, HistoryFile, absences, patient_rows
from anchormap.explaining.histories.settings import CheckedHistory
from anchormap.files.numbers import is_time_unit, unit_key
from anchormap.files.reader import read_table
from anchormap.files.table import Table, is_among, name_words
from anchormap.messages import InputError, Notice, count
from anchormap.options import several
from anchormap.settings import OutcomeColumns, Reading, Source
from anchormap.survival.design import way_to_choose
from anchormap.survival.outcome import Outcome
from anchormap.survival.reading import read_outcome
from anchormap.tables.columns import Column
from anchormap.tables.dictionary import Dictionary, read_dictionary
from anchormap.tables.features import ReadAs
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


# A few lines are filed after a death, and after a relapse up to about half.
SOME_LATE, MOST_LATE = 0.1, 0.6
# In another unit, patients' last lines still follow their events: at least this closely, and not by chance.
FOLLOWS, P_LIMIT = 0.4, 1e-3
# Weeks and months, the closest units, are 4.3 apart.
APART, LEAST_STEPS, MOST_PATIENTS = 4, 20, 2_000
_WAY_OUT = "Give the history's times and the landmark on the scale of --time, from the same start."


def require_scale(rows: HistoryFile, outcome: Outcome | None, unit: str, landmark: float) -> list[Notice]:
    """On one scale, some patients' last lines lie near their events, and the landmark lies among the lines.

    A history that was cut short, or that goes on after the event, may miss the first. But then it neither follows the
    events from afar, nor misses the landmark as well.
    """
    name, where = rows.columns.time, f"'{rows.columns.time}' of {rows.file.name}"
    patient, time = rows.patient[rows.patient >= 0], rows.time[rows.patient >= 0]
    if not (time <= landmark).any():
        raise InputError(f"No time in {where} is at or before the landmark, {landmark:g}. {_WAY_OUT}")
    if is_among(name, rows.file.real):
        return []
    way_out = f"{_WAY_OUT} If they are so already, give --real {shlex.quote(name)}."
    said = [unit_key(word) for word in name_words(name) if len(word) > 2 and is_time_unit(word)]
    if is_time_unit(unit) and said and unit_key(unit) not in said and rows.columns.start is None:
        raise InputError(f"{where} seems to be in {said[0]}, and the follow-up is in {unit}. {way_out}")
    if (time.max() > 0 or outcome is None) and 0 <= time.max() < landmark / APART:
        raise InputError(f"{where} ends at {time.max():g}, long before the landmark, {landmark:g}. {way_out}")
    if outcome is None:
        return []
    last = pd.Series(time).groupby(patient).max().reindex(range(len(outcome))).to_numpy()
    if not (ended := outcome.event & (last > 0)).any():
        return []
    last, end = last[ended], outcome.time[ended]
    nearest, quartile = np.quantile(end / last, [0.05, 0.25])
    is_late = time > outcome.time[patient]
    late = is_late[outcome.event[patient]].mean()
    fact = f"Of the times in {where} of patients with the event, {late:.0%} come after it."
    is_early = (time <= landmark).mean() < 1 / APART**2 or (end <= landmark).mean() > 0.5
    if quartile < 1 / (APART - 1) and (is_early or late > MOST_LATE or _follows(last, end)):
        raise InputError(f"{fact} {way_out}")
    if nearest > APART - 1 and _follows(last, end):
        raise InputError(
            f"A patient's last time in {where} follows that of their event, but is about {np.median(end / last):.0f} "
            f"times smaller. In a larger unit, the history would show what came after the landmark. {way_out}"
        )
    # Visits go on after a relapse. But whoever is seen is still followed, so the censored have none after their end.
    is_censored = (outcome.known & ~outcome.event & ~outcome.competing)[patient]
    if late > SOME_LATE and (is_late & is_censored).sum() > SOME_LATE * is_censored.sum():
        raise InputError(f"{fact} Censored patients' lines go on after their follow-up too. {way_out}")
    advice = "Check that it counts from the same start as --time."
    return [Notice(Code.TIME_SCALE, f"{fact} {advice}")] if late > SOME_LATE else []


def _follows(last: Vector, end: Vector) -> bool:
    if not (np.ptp(last) > 0 and np.ptp(end) > 0):
        return False
    found = scipy.stats.spearmanr(last, end)
    return bool(found.statistic > FOLLOWS and found.pvalue < P_LIMIT)


def pace(rows: HistoryFile, until: float) -> float:
    """The usual time from one of a patient's moments to the next, or NaN if few have two."""
    some = np.isin(rows.patient, thinned(np.arange(rows.patient.max() + 1), MOST_PATIENTS)) & (rows.time <= until)
    order = np.lexsort((rows.time[some], rows.patient[some]))
    steps = np.diff(rows.time[some][order])[np.diff(rows.patient[some][order]) == 0]
    return float(np.median(steps[steps > 0])) if (steps > 0).sum() >= LEAST_STEPS else np.nan


def require_pace(rows: HistoryFile, before: float, until: float) -> None:
    """In a much smaller unit, no patient may have a second moment by the landmark."""
    now = pace(rows, until)
    now = pace(rows, np.inf) if np.isnan(now) and rows.patient.max() >= 2 * LEAST_STEPS else now
    if max(now / before, before / now) > APART:
        raise InputError(
            f"The unit of time seems to have changed: a patient's lines in {rows.file.name} are about {now:.3g} apart, "
            f"and those of the first history {before:.3g}. Convert it, or give --same-units if the unit is the same."
        )


CheckedLine = tuple[str, str, str, int | None, str, Column | None]
"""A measure's line of the table of inputs, and its readings. Its gaps are the patients without one."""


def checked_measures(
    table: Table, settings: CheckedHistory
) -> tuple[Table, Dictionary, list[CheckedLine], list[Notice]]:
    """For `check`: the history's file, the dictionary, and how each measure will be read."""
    if not ((ids := several(settings.id)) and settings.history_time):
        raise InputError("A history needs --id and --history-time.")
    long = tuple(np.ravel(settings.long).tolist()[:2])
    columns = HistoryColumns(ids[0], settings.history_time, long, settings.start, settings.date_order)
    followed = with_history(table, settings.history, columns, settings)
    rows, until, lines = followed.rows, max(settings.landmarks, default=np.inf), list[CheckedLine]()
    notices = list(rows.notices)
    if settings.time and settings.event and settings.landmarks:
        read = read_outcome(table, settings, followed.ids)
        notices += require_scale(rows, read.outcome, read.unit, settings.landmarks[0])
    measures = rows.measures(until, list(filter(None, (settings.time, settings.event))))
    dictionary = read_dictionary(settings.dictionary, table.with_empty(list(measures)))
    for name, own in measures.items():
        own = replace(own, cells=own.cells.declaring(dictionary.codes))
        column, why = measure_column(name, own, dictionary)
        if why:
            lines.append((name, column.label, ReadAs.LEFT_OUT.value, None, why, None))
            continue
        _, readings, wild = track(column).read(own)
        note = f"{count(len(readings.time), 'reading')}, at {readings.time.min():.4g} to {readings.time.max():.4g}"
        note += f"; {wild:,} far from the rest" * bool(wild)
        kind, lacking = (
            ReadAs.CATEGORY if column.levels else ReadAs.NUMBER,
            len(table) - len(np.unique(readings.patient)),
        )
        lines.append((name, column.label, kind.value, lacking, note, replace(column, values=readings.value)))
    return rows.file, dictionary, lines, notices
