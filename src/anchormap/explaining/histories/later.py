"""A later table with its history, read as the first was."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa

from anchormap.arrays import PRIVATE_FIELD, Array, Indices, Mask, Vector
from anchormap.attribution.shapley import Game
from anchormap.catalogue.tables import Tables
from anchormap.explaining.histories import wording
from anchormap.explaining.histories.landmarks import LANDMARK, History, Places, Readings, summary_name
from anchormap.explaining.histories.lines import Lines
from anchormap.explaining.histories.source import Followed, as_history, require_pace, require_scale, with_history
from anchormap.explaining.inputs import Chosen, Frames, IdReader, Later, SavedInput, Stated
from anchormap.explaining.settings import NewRows, WhySettings
from anchormap.files.numbers import GAP_WORDS
from anchormap.files.table import Table, is_among, measure_key, near_name
from anchormap.messages import InputError, Notice, listing
from anchormap.results import chosen_rows
from anchormap.settings import OutcomeColumns
from anchormap.survival.reading import OutcomeReading, read_outcome
from anchormap.tables.columns import by_level, number_column
from anchormap.tables.encoding import Coding, joined_notes, remarks
from anchormap.tables.printing import changed_table
from anchormap.tables.rereading import EMPTY_BY_CHANCE, ROWS_TO_BE_EMPTY, ROWS_TO_REFUSE, drift_notices, tally_table

# Where so many of the first cohort had a reading, a patient without any was likelier missed by an export.
NEARLY_ALL = 0.95
Remarks = dict[str, Readings]
"""What is to be said of some lines, and those lines."""


def asked_landmarks(history: History, given: NewRows) -> tuple[float, ...]:
    """All, unless some are given. Each has a baseline hazard of its own, so there is none in between."""
    if unknown := [f"{each:g}" for each in given.landmarks if each not in history.landmarks]:
        known = listing((f"{each:g}" for each in history.landmarks), quote=False)
        raise InputError(f"--landmark is {unknown[0]}, and this model predicts from {known}. Run `explain` with it.")
    return given.landmarks or history.landmarks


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


def _drift(name: str, history: History, lines: Mapping[str, Lines], *, same_units: bool) -> list[Notice]:
    codings = [each.coding for each in history.measures if (own := lines.get(each.coding.name)) and len(own.time)]
    tallies = [tally_table(replace(lines[each.name].cells, may_lack=True), [each])[0] for each in codings]
    return drift_notices(name, codings, tallies, same_units=same_units)


def read_later(
    history: History, followed: Followed, until: float, *, same_units: bool, about: Indices | None = None
) -> tuple[dict[str, Readings], Remarks, list[Notice]]:
    """A few patients may have many readings, all of them extreme or close together, so theirs show no other unit.

    The whole file may be refused for its units, but the warnings count only the patients whom they are `about`.
    """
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
        # A cell that says `NA` is as blank as an empty one: there was no reading to leave out.
        is_reading = ~pd.Series(lines[key].cells.text(key), dtype="string").str.lower().isin(GAP_WORDS).to_numpy()
        is_reading |= column.known
        noted |= {f"a reading of {said}": every.take(own & is_reading) for said, own in marks if own[is_reading].any()}
    drift = _drift(name, history, lines, same_units=same_units)
    if about is not None:
        lines = {key: own.take(np.isin(own.patient, about)) for key, own in lines.items()}
        readings = {key: own.take(np.isin(own.patient, about)) for key, own in readings.items()}
        wild = {key: int(measures[key].is_wild(own.value).sum()) for key, own in readings.items()}
        drift = _drift(name, history, lines, same_units=True)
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


def reached(followed: Followed, time: Vector, landmarks: Sequence[float], least: float) -> list[Mask]:
    """Who has reached each landmark, by their follow-up `time`. One without a time has come as far as their history
    goes, and at `least` so far."""
    latest = pd.Series(followed.rows.time).groupby(followed.rows.patient).max().reindex(range(len(time))).to_numpy()
    end = np.where(np.isnan(time), np.fmax(latest, least), time)
    return [each <= end for each in landmarks]


def unmeasured(history: History, readings: Mapping[str, Readings], places: Places) -> Mask:
    """The rows without any reading by their landmark, if the first cohort had hardly any such. An export has likelier
    missed them."""
    found = np.full(len(places.patient), max(each.share for each in history.measures) >= NEARLY_ALL and bool(readings))
    for landmark, own in product(np.unique(places.landmark), readings.values()):
        found &= (places.landmark != landmark) | ~np.isin(places.patient, own.until(landmark).patient)
    return found


def _with_latest(readings: Readings, places: Places, values: Vector) -> Readings:
    """Each row as a patient of its own, whose latest reading by the landmark has another value. A gap removes that
    reading, and one who had none gets it at the landmark."""
    parts = []
    for row, (patient, landmark, value) in enumerate(zip(places.patient, places.landmark, values, strict=True)):
        own = readings.take(readings.patient == patient).until(landmark)
        time = own.time if len(own.time) else np.array([landmark])
        parts.append((np.full(len(time), row), time, np.r_[own.value[:-1], value]))
    found = Readings(*map(np.concatenate, zip(*parts, strict=True)))
    return found.take(~np.isnan(found.value))


@dataclass(frozen=True, kw_only=True)
class Trajectories(Chosen):
    """The table has some patients at each landmark that they reached: its rows are at `places`, and have `every` id."""

    history: History
    readings: Mapping[str, Readings]
    places: Places
    every: Array

    def cohort_curves(self, tables: Frames) -> list[pd.DataFrame | None]:
        """Of several landmarks, each sheet's own."""
        if len(self.history.landmarks) == 1:
            return super().cohort_curves(tables)
        curves = tables.get(Tables.LANDMARK_CURVES)
        return [None if curves is None else curves[curves[LANDMARK] == each] for each in self.keys[LANDMARK]]

    def changed(self, table: Table, coding: Coding, value: str) -> Table:
        """A measure's latest reading is replaced, and all its summaries follow."""
        measure = next(each for each in self.history.measures if each.coding == coding)
        cells = changed_table(Table("--set", {coding.name: pa.nulls(len(table))}), {coding.name: value}, [coding])
        places, rows = Places(self.places.patient[self.rows], self.keys[LANDMARK]), np.arange(len(table))
        typed = measure.read(Lines(rows, places.landmark, cells))[1]
        values = pd.Series(typed.value, typed.patient).reindex(rows).to_numpy(float)
        readings = {coding.name: _with_latest(self.readings[coding.name], places, values)}
        made = replace(self.history, measures=(measure,)).table(cells, readings, replace(places, patient=rows))
        return replace(table, columns=table.columns | {name: made.columns[name] for name in measure.names})

    def _last_values(self, rows: Indices, player: str) -> Array:
        found = self.table.match(self.shown.get(player, player))
        return np.full(len(rows), None) if found is None else self.table.text(found)[rows]

    def _measurements(self) -> pd.DataFrame:
        """Up to each patient's last landmark."""
        ends, parts = pd.Series(self.places.landmark).groupby(self.places.patient).max(), []
        ids = pd.Series(self.every).groupby(self.places.patient).first()
        for coding in (each.coding for each in self.history.measures if each.coding.name in self.readings):
            own = self.readings[coding.name]
            own = own.take(own.time <= ends.reindex(own.patient).to_numpy(float))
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
            for name, rows in {"before": later - 1, "after": later}.items():
                moves[name] = np.column_stack([self._last_values(rows, each) for each in game.players]).ravel()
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
        """Every patient, at each landmark that is asked for, or else at the first and each other that they have
        reached. Those whose follow-up is known to have ended before, or who have no history, get no figures."""
        landmarks = asked_landmarks(history := self.history, given)
        followed = follow(history, table, given, outcome := _first_outcome(first))
        time, sure = follow_up(followed, outcome), given.landmarks or landmarks[:1]
        counted = reached(followed, time, landmarks, landmarks[0])
        places = Places.of(landmarks, [own | (each in sure) for each, own in zip(landmarks, counted, strict=True)])
        readings, noted, notices = read_later(history, followed, places.landmark.max(), same_units=given.same_units)
        is_over = time[places.patient] < places.landmark
        is_lost = unmeasured(history, readings, places) & ~is_over
        notices += [*wording.over(int(is_over.sum())), *wording.lost(followed.ids[places.patient][is_lost])]
        reasons = ["follow-up ends before the landmark", "there is no reading by the landmark"]
        notes = np.select([is_over, is_lost], reasons, place_notes(noted, places))
        table, keys = history.table(followed.table, readings, places), {LANDMARK: places.landmark}
        notes, is_void = np.array(list(notes), object), is_over | is_lost
        return Later(table, notices, keys=keys, notes=notes, is_void=is_void, may_repeat=len(landmarks) > 1)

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
        """Each patient's sheet is of the last landmark that is asked for, or else of the latest that they reached."""
        landmark = asked_landmarks(self.history, given)[-1] if given.landmarks else None
        if fitted is None:
            return self._new(table, given, _first_outcome(first), landmark)
        if given.history is not None:
            raise InputError("--history goes with a table of its patients. Give that too, or neither.")
        every, firsts = fitted["id"].to_numpy(), self.described(fitted)
        wanted = every[firsts][chosen_rows(given.ids, every[firsts], "The cohort at its landmarks", may_take_all=False)]
        rows = np.flatnonzero(pd.Index(every).isin(wanted))
        places = Places(firsts[pd.Index(every[firsts]).get_indexer(every[rows])], fitted[LANDMARK].to_numpy()[rows])
        saved = zip(self.history.measures, self.readings or (), strict=False)
        readings = {
            each.coding.name: _as_written(own.take(np.isin(own.patient, places.patient))) for each, own in saved
        }
        table = replace(table.take(rows), index=None, real=tuple(self.owners))
        main, noted = _main_rows(every[rows], places, wanted, landmark), wild_remarks(self.history, readings)
        return self._trajectories(table, every[rows], places, main, readings, noted)

    def _new(self, table: Table, given: WhySettings, outcome: OutcomeColumns, landmark: float | None) -> Trajectories:
        followed = follow(history := self.history, table, given, outcome)
        chosen = chosen_rows(given.ids, followed.ids, table.name, may_take_all=True)
        counted = reached(followed, follow_up(followed, outcome), history.landmarks, landmark or history.landmarks[0])
        places = Places.of(history.landmarks, [own & np.isin(range(len(own)), chosen) for own in counted])
        main = _main_rows(ids := followed.ids[places.patient], places, followed.ids[chosen], landmark)
        until = places.landmark.max()
        readings, noted, notices = read_later(history, followed, until, same_units=given.same_units, about=chosen)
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
            summary={"landmark": float(places.landmark[main].max())},
            keys={LANDMARK: places.landmark[main]},
            sources=[each.coding for each in self.history.measures if each.coding.name in readings],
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


def _as_written(saved: Readings) -> Readings:
    """In single precision, a reading at 0.1 would lie after a landmark at 0.1."""
    return Readings(saved.patient, saved.time.astype(str).astype(float), saved.value.astype(str).astype(float))


def _main_rows(ids: Array, places: Places, wanted: Array, landmark: float | None) -> Indices:
    """Each wanted patient's row at the landmark or, without one, their last."""
    rows = np.flatnonzero(~pd.Index(ids).duplicated("last") if landmark is None else places.landmark == landmark)
    if (found := pd.Index(ids[rows]).get_indexer(wanted)).min() < 0:
        which = "the first landmark" if landmark is None else f"the landmark {landmark:g}"
        raise InputError(f"The follow-up of {listing(wanted[found < 0])} ends before {which}.")
    return rows[found]
