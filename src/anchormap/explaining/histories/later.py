"""A later table with its history, read as the first was."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import ClassVar

import numpy as np
import pandas as pd

from anchormap.arrays import PRIVATE_FIELD, Array, Indices, Mask, Vector
from anchormap.attribution.shapley import Game
from anchormap.catalogue.tables import Tables
from anchormap.explaining.histories import wording
from anchormap.explaining.histories.landmarks import LANDMARK, History, Places, Readings, summary_name
from anchormap.explaining.histories.lines import Lines
from anchormap.explaining.histories.source import Followed, as_history, require_pace, require_scale, with_history
from anchormap.explaining.inputs import Chosen, Frames, IdReader, Later, SavedInput, Stated
from anchormap.explaining.settings import NewRows, WhySettings
from anchormap.files.table import Table, is_among, measure_key, near_name
from anchormap.messages import InputError, Notice, listing
from anchormap.results import chosen_rows
from anchormap.settings import OutcomeColumns
from anchormap.survival.reading import OutcomeReading, read_outcome
from anchormap.tables.columns import by_level, number_column
from anchormap.tables.encoding import joined_notes, remarks
from anchormap.tables.rereading import (
    EMPTY_BY_CHANCE,
    ROWS_TO_BE_EMPTY,
    ROWS_TO_REFUSE,
    drift_notices,
    tally_table,
)

# Where so many of the first cohort had a reading, a patient without any was likelier missed by an export.
NEARLY_ALL = 0.95
Remarks = dict[str, Readings]
"""What is to be said of some lines, and those lines."""


def asked_landmarks(history: History, given: NewRows) -> tuple[float, ...]:
    """The first, unless others are given. Each has a baseline hazard of its own, so there is none in between."""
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


def _first_outcome(first: Stated) -> OutcomeColumns:
    return OutcomeColumns(**{name: first[name] for name in ("time", "event", "start", "date_order") if name in first})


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


@dataclass(frozen=True, kw_only=True)
class Trajectories(Chosen):
    """The table has some patients at each landmark that they reached: its rows are at `places`, and have `every` id."""

    history: History
    readings: Mapping[str, Readings]
    places: Places
    every: Array

    def cohort_curve(self, tables: Frames) -> pd.DataFrame | None:
        """Of several landmarks, the sheet's own."""
        if len(self.history.landmarks) == 1:
            return super().cohort_curve(tables)
        curves = tables.get(Tables.LANDMARK_CURVES)
        return None if curves is None else curves[curves[LANDMARK] == self.summary["landmark"]]

    def _measurements(self) -> pd.DataFrame:
        """Up to each patient's last landmark."""
        ends, parts = pd.Series(self.places.landmark).groupby(self.places.patient).max(), []
        ids = pd.Series(self.every).groupby(self.places.patient).first()
        for coding in (each.coding for each in self.history.measures if each.coding.name in self.readings):
            own = self.readings[coding.name]
            own = own.take(own.time <= ends.reindex(own.patient).to_numpy(own.time.dtype))
            lines = {"id": ids[own.patient].to_numpy(), "measure": coding.name, "time": own.time}
            if coding.levels is None:
                lines["value"] = own.value
            else:
                lines["level"] = by_level(own.value, np.array(coding.levels, object), None)
            parts += [pd.DataFrame(lines)] * bool(len(own.time))
        return pd.concat(parts or [pd.DataFrame()], ignore_index=True).reindex(columns=Tables.MEASUREMENTS.columns)

    def tables(self, answer: Callable[[Array], tuple[pd.DataFrame, Game]]) -> dict[str, pd.DataFrame]:
        """The changes of a patient's contributions add up to that of their log risk."""
        lines, game = answer(self.every)
        risks = pd.DataFrame({"id": self.every, LANDMARK: self.places.landmark, "log_risk": lines["log_risk"]})
        risks["risk"] = lines["risk"]
        tables: dict[str, pd.DataFrame] = {Tables.MEASUREMENTS: self._measurements(), Tables.LANDMARK_RISKS: risks}
        if len(later := np.flatnonzero(np.diff(self.places.patient) == 0) + 1):
            parts = game.shapley_values(np.array([]))[1][:, :, 0]
            # Rounded, so that measures which did not move keep their order.
            changes = np.round(parts[later] - parts[later - 1], 12)
            moves = risks.iloc[later.repeat(len(game.players)), :2].assign(
                feature=np.tile(game.players, len(later)), change=changes.ravel()
            )
            order = np.lexsort((-moves["change"].abs(), later.repeat(len(game.players))))
            tables[Tables.MOVES] = moves.iloc[order].reset_index(drop=True)
        return tables


@dataclass(frozen=True)
class SavedHistory(SavedInput):
    """`readings` has each measure's, under each patient's first fitted row."""

    history: History
    readings: tuple[Readings, ...] | None = field(default=None, metadata=PRIVATE_FIELD)
    is_streamed: ClassVar[bool] = False

    @property
    def owners(self) -> dict[str, str]:
        return self.history.owners

    def strata(self, named: str | None) -> str | None:
        return self.history.stratum_column if len(self.history.landmarks) > 1 else named

    def described(self, rows: pd.DataFrame) -> Indices:
        """Each patient, as they were at their first landmark."""
        return np.flatnonzero(~rows["id"].duplicated())

    def without_rows(self) -> SavedInput:
        return replace(self, readings=None)

    def later(self, table: Table, given: NewRows, first: Stated) -> Later:
        """Every patient, at each landmark that is asked for. Those whose follow-up is known to have ended before, or
        who have no history, get no figures."""
        landmarks = asked_landmarks(history := self.history, given)
        followed = follow(history, table, given, outcome := _first_outcome(first))
        readings, noted, notices = read_later(history, followed, landmarks[-1], same_units=given.same_units)
        places = Places.of(landmarks, [np.ones(len(followed.ids), bool)] * len(landmarks))
        is_over = follow_up(followed, outcome)[places.patient] < places.landmark
        is_lost = unmeasured(history, readings, places) & ~is_over
        notices += [*wording.over(int(is_over.sum())), *wording.lost(followed.ids[places.patient][is_lost])]
        reasons = ["follow-up ends before the landmark", "there is no reading by the landmark"]
        notes = np.select([is_over, is_lost], reasons, place_notes(noted, places))
        table, keys = history.table(followed.table, readings, places), {LANDMARK: places.landmark}
        return Later(table, notices, keys=keys, notes=np.array(list(notes), object), is_void=is_over | is_lost)

    def judged(
        self, table: Table, given: NewRows, columns: OutcomeColumns, ids: IdReader
    ) -> tuple[Later, OutcomeReading]:
        """Those at risk at each landmark, with their outcomes from then on. One that no event follows is passed over,
        unless it was asked for."""
        landmarks = asked_landmarks(history := self.history, given)
        followed = follow(history, table, given, columns)
        read = read_outcome(followed.table, columns, followed.ids)
        doubts = require_scale(followed.rows, read.outcome, read.unit, landmarks[0])
        if not given.landmarks:
            last = read.outcome.time[read.outcome.event].max(initial=0)
            landmarks = tuple(each for each in landmarks if each < last) or landmarks
        places = Places.of(landmarks, followed.at_risk(read.outcome, landmarks))
        readings, _, notices = read_later(history, followed, landmarks[-1], same_units=given.same_units)
        if (is_lost := unmeasured(history, readings, places)).any():
            notices += wording.lost(followed.ids[places.patient][is_lost], is_shared=True)
            places = Places(places.patient[~is_lost], places.landmark[~is_lost])
        table = history.table(followed.table, readings, places)
        outcome = history.outcome(read.outcome, table, places, followed.seen_until(places))
        later = Later(table, summary={"landmarks": list(landmarks)}, keys={LANDMARK: places.landmark})
        return later, replace(read, outcome=outcome, notices=(*read.notices, *doubts, *notices))

    def chosen(
        self, table: Table, given: WhySettings, first: Stated, ids: IdReader, fitted: pd.DataFrame | None
    ) -> Chosen:
        landmark = asked_landmarks(self.history, given)[-1]
        if fitted is None:
            return self._new(table, given, _first_outcome(first), landmark)
        if given.history is not None:
            raise InputError("--history goes with a table of its patients. Give that too, or neither.")
        every, firsts = fitted["id"].to_numpy(), self.described(fitted)
        wanted = every[firsts][chosen_rows(given.ids, every[firsts], "The cohort at its landmarks", may_take_all=False)]
        rows = np.flatnonzero(pd.Index(every).isin(wanted))
        places = Places(firsts[pd.Index(every[firsts]).get_indexer(every[rows])], fitted[LANDMARK].to_numpy()[rows])
        readings = dict(zip((each.coding.name for each in self.history.measures), self.readings or (), strict=False))
        table = replace(table.take(rows), index=None, real=tuple(self.owners))
        main, noted = _main_rows(every[rows], places, wanted, landmark), wild_remarks(self.history, readings)
        return self._trajectories(table, every[rows], places, main, readings, noted)

    def _new(self, table: Table, given: WhySettings, outcome: OutcomeColumns, landmark: float) -> Trajectories:
        """Without a follow-up time, a patient has reached a later landmark if their history goes on to it."""
        followed = follow(history := self.history, table, given, outcome)
        chosen = chosen_rows(given.ids, followed.ids, table.name, may_take_all=True)
        rows, time = followed.rows, follow_up(followed, outcome)
        latest = pd.Series(rows.time).groupby(rows.patient).max().reindex(range(len(time))).to_numpy()
        end, is_chosen = np.where(np.isnan(time), np.fmax(latest, landmark), time), np.isin(range(len(time)), chosen)
        places = Places.of(history.landmarks, [is_chosen & (each <= end) for each in history.landmarks])
        main = _main_rows(ids := followed.ids[places.patient], places, followed.ids[chosen], landmark)
        readings, noted, notices = read_later(history, followed, places.landmark.max(), same_units=given.same_units)
        if (is_lost := unmeasured(history, readings, places)[main]).any():
            raise InputError(
                f"The history has no reading by the landmark of {listing(ids[main][is_lost])}. Add theirs."
            )
        table = history.table(followed.table, readings, places)
        return replace(self._trajectories(table, ids, places, main, readings, noted), notices=notices)

    def _trajectories(
        self, table: Table, ids: Array, places: Places, main: Indices, readings: Mapping[str, Readings], noted: Remarks
    ) -> Trajectories:
        names = {each.coding.name: each.label for each in self.history.measures}
        return Trajectories(
            table,
            summary={"landmark": float(places.landmark[main[0]])},
            notes=place_notes(noted, places)[main],
            rows=main,
            ids=ids[main],
            names=names,
            shown={name: summary_name("last", name) for name in names},
            history=self.history,
            readings=readings,
            places=places,
            every=ids,
        )


def _main_rows(ids: Array, places: Places, wanted: Array, landmark: float) -> Indices:
    rows = np.flatnonzero(places.landmark == landmark)
    if (found := pd.Index(ids[rows]).get_indexer(wanted)).min() < 0:
        raise InputError(f"The follow-up of {listing(wanted[found < 0])} ends before the landmark {landmark:g}.")
    return rows[found]
