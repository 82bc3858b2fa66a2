"""A later table with its history, read as the first was."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Mask, Vector
from anchormap.explaining.explained import Explained
from anchormap.explaining.histories import wording
from anchormap.explaining.histories.landmarks import LANDMARK, History, Places, Readings
from anchormap.explaining.histories.lines import Lines
from anchormap.explaining.histories.source import Followed, as_history, require_pace, require_scale, with_history
from anchormap.explaining.settings import NewRows
from anchormap.files.table import Table, is_among, measure_key, near_name
from anchormap.messages import InputError, Notice, listing
from anchormap.models.model import Request
from anchormap.settings import OutcomeColumns, Source
from anchormap.survival.reading import OutcomeReading, read_outcome
from anchormap.tables.columns import number_column
from anchormap.tables.encoding import joined_notes, remarks
from anchormap.tables.rereading import (
    EMPTY_BY_CHANCE,
    ROWS_TO_BE_EMPTY,
    ROWS_TO_REFUSE,
    drift_notices,
    judge_units,
    tally_table,
)

# Where so many of the first cohort had a reading, a patient without any was likelier missed by an export.
NEARLY_ALL = 0.95
Remarks = dict[str, Readings]
"""What is to be said of some lines, and those lines."""


def asked_landmarks(history: History | None, given: NewRows) -> tuple[float, ...]:
    """The first, unless others are given. Each has a baseline hazard of its own, so there is none in between."""
    if history is None:
        if given.history is not None or given.landmarks:
            raise InputError("This model learned from no history. Omit --history and --landmark.")
        return ()
    if unknown := [f"{each:g}" for each in given.landmarks if each not in history.landmarks]:
        known = listing((f"{each:g}" for each in history.landmarks), quote=False)
        raise InputError(f"--landmark is {unknown[0]}, and this model predicts from {known}. Run `explain` with it.")
    return given.landmarks or history.landmarks[:1]


def follow(history: History, table: Table, given: NewRows, outcome: OutcomeColumns) -> Followed:
    columns = replace(history.columns, start=outcome.start, date_order=outcome.date_order)
    if given.history is not None:
        return with_history(table, given.history, columns, given, is_later=True)
    if not history.is_table:
        raise InputError("This model predicts from a history. Give these patients' with --history.")
    measured = {table.match(name) for name in (*history.owners.values(), *columns.long)}
    return as_history(table, columns, outcome).without(set(filter(None, measured)))


def _own_lines(history: History, followed: Followed, until: float) -> dict[str, Lines]:
    """By the fitted names. A measure that none of these patients has is refused, unless that may be chance."""
    found = {name: own for name, own in followed.rows.measures(until).items() if len(own.time)}
    known = {*history.owners.values(), *history.unused}
    spelled = {measure_key(name): name for name in found if name not in known}
    new = [name for key, name in spelled.items() if key not in set(map(measure_key, known))]
    patients, lines = len(followed.ids), {}
    for measure in history.measures:
        if is_among(name := measure.coding.name, followed.table.without):
            continue
        if (own := found.get(name if name in found else spelled.get(measure_key(name), name))) is not None:
            lines[name] = own.called(name)
            continue
        near = near_name(name, new, cutoff=0.6)
        if near or (patients >= ROWS_TO_BE_EMPTY and (1 - measure.share) ** patients < EMPTY_BY_CHANCE):
            hint = f" It has '{near}'." if near else ""
            raise InputError(
                f"{followed.rows.file.name} has no reading of '{name}' by the landmark.{hint} Rename or add it. To do "
                f"without it, which changes the results, give --without '{name}'."
            )
        lines[name] = Lines.none(name)
    return lines


def wild_remarks(history: History, readings: Mapping[str, Readings]) -> Remarks:
    return {
        f"an extreme reading of {each.coding.name} was damped in sums": own.take(each.is_wild(own.value))
        for each in history.measures
        if (own := readings.get(each.coding.name))
    }


def place_notes(noted: Remarks, places: Places) -> Array:
    """Each row's `notes` on its own patient's lines, up to its landmark."""
    firsts = {said: pd.Series(own.time).groupby(own.patient).min() for said, own in noted.items()}
    applies = ((said, own.reindex(places.patient).to_numpy(float) <= places.landmark) for said, own in firsts.items())
    return joined_notes(applies, len(places.patient))


def read_later(
    history: History, followed: Followed, until: float, *, same_units: bool
) -> tuple[dict[str, Readings], Remarks, list[Notice]]:
    """A few patients may have many readings, all of them extreme or close together, so theirs show no other unit."""
    name, lines = followed.rows.file.name, _own_lines(history, followed, until)
    if not (same_units := same_units or len(followed.ids) < ROWS_TO_REFUSE):
        require_pace(followed.rows, history.pace, history.landmarks[0])
    if not same_units and len(followed.ids) >= ROWS_TO_BE_EMPTY and not np.isnan(history.pace):
        require_scale(followed.rows, None, "", until)
    measures = {each.coding.name: each for each in history.measures if each.coding.name in lines}
    readings, noted, wild = {}, Remarks(), {}
    for key, measure in measures.items():
        column, readings[key], wild[key] = measure.read(lines[key])
        every = Readings(lines[key].patient, lines[key].time, column.values)
        marks = remarks([measure.coding], [column], gap="was left out")
        noted |= {f"a reading of {said}": every.take(own) for said, own in marks if own.any()}
    codings = [each.coding for key, each in measures.items() if len(lines[key].time)]
    tallies = [tally_table(replace(lines[each.name].cells, may_lack=True), [each])[0] for each in codings]
    drift = drift_notices(name, codings, tallies, same_units=same_units)
    return readings, wild_remarks(history, readings) | noted, [*followed.rows.notices, *drift, *wording.wild(wild)]


@dataclass(frozen=True)
class Later:
    """The `table` that the model reads. With a history its rows are at some `places`, and one `is_over` if its
    follow-up is known to have ended before, or it has no history. `notes` are on each row's own lines."""

    table: Table
    notices: Sequence[Notice] = ()
    places: Places | None = None
    is_over: Mask | None = None
    notes: Sequence[str] = ()

    def marked(self, lines: pd.DataFrame) -> pd.DataFrame:
        """Lines for these rows with their landmarks, and no figures for those that are over."""
        if self.places is None or self.is_over is None:
            return lines
        lines = lines.copy()
        lines.loc[self.is_over, lines.select_dtypes("float").columns] = np.nan
        theirs = np.where(self.is_over, "", lines["notes"])
        lines["notes"] = ["; ".join(filter(None, pair)) for pair in zip(self.notes, theirs, strict=True)]
        lines.insert(2, LANDMARK, self.places.landmark)
        return lines

    def indexed(self, curves: pd.DataFrame) -> pd.DataFrame:
        """The same for curves by id, which at several landmarks are by id and landmark."""
        if self.places is None or self.is_over is None:
            return curves
        curves.loc[self.is_over] = np.nan
        is_one = np.ptp(self.places.landmark) == 0
        return curves if is_one else curves.set_index(pd.Index(self.places.landmark, name=LANDMARK), append=True)


def first_outcome(result: Explained) -> OutcomeColumns:
    said = result.summary["settings"]
    return OutcomeColumns(**{name: said.get(name) for name in ("time", "event", "start", "date_order")})  # type: ignore[arg-type]


def follow_up(followed: Followed, outcome: OutcomeColumns) -> Vector:
    """Each patient's, where the table has it as a number. It goes on if a row without a stop starts where it ends."""
    if (name := None if outcome.start else followed.table.match(outcome.time or "")) is None:
        return np.full(len(followed.ids), np.nan)
    time, rows = number_column(followed.table, name).values.copy(), followed.rows
    if followed.away is not None:
        time[rows.patient[pd.isna(rows.file.text(name)) & (rows.time == time[rows.patient])]] = np.nan
    return time


def unmeasured(history: History, readings: Mapping[str, Readings], places: Places) -> Mask:
    """The rows without any reading by their landmark, if the first cohort had hardly any such. An export has likelier
    missed them."""
    found = np.full(len(places.patient), max(each.share for each in history.measures) >= NEARLY_ALL and bool(readings))
    for landmark, own in product(np.unique(places.landmark), readings.values()):
        found &= (places.landmark != landmark) | ~np.isin(places.patient, own.until(landmark).patient)
    return found


def later_rows(result: Explained, table: Table, given: NewRows) -> Later:
    """Every patient, at each landmark that is asked for."""
    landmarks = asked_landmarks(history := result.fitted.history, given)
    if history is None:
        return Later(table)
    followed = follow(history, table, given, outcome := first_outcome(result))
    readings, noted, notices = read_later(history, followed, landmarks[-1], same_units=given.same_units)
    places = Places.of(landmarks, [np.ones(len(followed.ids), bool)] * len(landmarks))
    is_over = follow_up(followed, outcome)[places.patient] < places.landmark
    is_lost = unmeasured(history, readings, places) & ~is_over
    notices += [*wording.over(int(is_over.sum())), *wording.lost(followed.ids[places.patient][is_lost])]
    reasons = ["follow-up ends before the landmark", "there is no reading by the landmark"]
    notes = np.select([is_over, is_lost], reasons, place_notes(noted, places))
    return Later(history.table(followed.table, readings, places), notices, places, is_over | is_lost, list(notes))


def place_whole(result: Explained, table: Table, source: Source, given: NewRows) -> tuple[pd.DataFrame, list[Notice]]:
    """What `apply` gives for a table that is held whole."""
    later = later_rows(result, table, given)
    drift = judge_units(later.table, result.fitted.given_codings, same_units=given.same_units)
    lines, notices = result.fitted.place(Request(later.table, source=source), given)
    return later.marked(lines), [*later.notices, *drift, *notices]


def judged_rows(
    history: History, followed: Followed, columns: OutcomeColumns, landmarks: Sequence[float], *, same_units: bool
) -> tuple[Table, OutcomeReading]:
    """Those at risk at each landmark, with their outcomes from then on."""
    read = read_outcome(followed.table, columns, followed.ids)
    doubts = require_scale(followed.rows, read.outcome, read.unit, landmarks[0])
    places = Places.of(landmarks, followed.at_risk(read.outcome, landmarks))
    readings, _, notices = read_later(history, followed, landmarks[-1], same_units=same_units)
    if (is_lost := unmeasured(history, readings, places)).any():
        notices += wording.lost(followed.ids[places.patient][is_lost], is_shared=True)
        places = Places(places.patient[~is_lost], places.landmark[~is_lost])
    table = history.table(followed.table, readings, places)
    outcome = history.outcome(read.outcome, table, places, followed.seen_until(places))
    return table, replace(read, outcome=outcome, notices=(*read.notices, *doubts, *notices))
