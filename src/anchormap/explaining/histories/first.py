"""The first cohort's history: what is learned of its measures, the rows at its landmarks, and what they add."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Mask, Vector
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.judge import Judge
from anchormap.explaining.histories import wording
from anchormap.explaining.histories.landmarks import (
    LANDMARK,
    History,
    Places,
    Readings,
    Summaries,
    Tracked,
    is_plain,
    measure_column,
    summary_name,
    track,
    with_summaries,
)
from anchormap.explaining.histories.later import SavedHistory
from anchormap.explaining.histories.lines import HistoryColumns, Lines, fixed_columns, future_columns, start_column
from anchormap.explaining.histories.source import Followed, as_history, pace, require_scale, with_history
from anchormap.explaining.inputs import Frames, Input, Rows
from anchormap.explaining.settings import CohortSettings
from anchormap.explaining.summary import Entries, HistorySummary
from anchormap.files.table import Table, is_among
from anchormap.messages import InputError, Notice
from anchormap.models.predictions import Predictions
from anchormap.models.resampling import Role
from anchormap.options import several
from anchormap.results import Line
from anchormap.survival.curves import event_free
from anchormap.survival.estimates import LEVEL
from anchormap.survival.horizons import given_horizons, own_horizons
from anchormap.survival.outcome import Outcome
from anchormap.survival.reading import read_outcome
from anchormap.tables.columns import Column
from anchormap.tables.dictionary import Dictionary, Entry, read_dictionary
from anchormap.tables.features import reading_notices
from anchormap.tables.ids import read_ids

# A patient's latest quarter of the time before the first landmark is recent.
RECENT = 0.25
MEASURES, MOMENTS = 3, 8
# The quartiles of fewer patients would all but be somebody's readings.
LEAST_PATIENTS = 10
# The few who were measured early are not like the rest.
MOST_OF_THEM = 0.7
PLACES = {"least like it": (0.0, 0.2), "in the middle": (0.4, 0.6), "most like it": (0.8, 1.0)}


def _course(measure: Tracked, readings: Readings, rank: Vector, moments: Vector) -> Iterator[Line]:
    """`rank` is each patient's along the anchor. At each moment a patient has their latest value, so the points are of
    the same patients. A category, or a number with few values, gets a mean, since its median would hardly move."""
    own, level = readings.take(~np.isnan(rank[readings.patient])), ""
    if levels := measure.coding.levels:
        leaning = [(own.value == at) @ (rank[own.patient] - rank[own.patient].mean()) for at in range(len(levels))]
        own, level = replace(own, value=1.0 * (own.value == np.argmax(leaning))), levels[int(np.argmax(leaning))]
    is_coarse = len(np.unique(own.value)) <= 4
    latest = np.array([Summaries(own.until(moment), len(rank)).of("last") for moment in moments])
    for place, (low, high) in PLACES.items():
        values = [each[~np.isnan(each)] for each in latest[:, (rank > low) & (rank <= high)]]
        for moment, known in zip(moments, values, strict=True):
            if len(known) >= max(LEAST_PATIENTS, MOST_OF_THEM * len(values[-1])):
                figures = [known.mean()] if is_coarse else np.quantile(known, [0.5, 0.25, 0.75])
                line = {"measure": measure.coding.name, "name": measure.label, "level": level, "place": place}
                yield (
                    line
                    | {"time": moment, "patients": len(known)}
                    | dict(zip(("value", "low", "high"), figures, strict=False))
                )


@dataclass(frozen=True)
class Landmarked(Input):
    """The `readings` by measure, of so many `patients` as the table had, and which of them each row is.
    Follow-up is cut a `window` after each landmark."""

    history: History
    readings: Mapping[str, Readings]
    places: Places
    patients: int
    window: float
    smaller: ClassVar[Mapping[str, Callable[[Column], bool]]] = {
        "table": lambda column: not column.measure,
        "last_values": is_plain,
    }

    @property
    def keys(self) -> dict[str, Vector]:
        return {LANDMARK: self.places.landmark}

    @property
    def owners(self) -> dict[str, str]:
        return self.history.owners

    def saved(self, background: Indices) -> SavedHistory:
        """The readings are only ever drawn, so single precision will do."""
        patients, firsts = np.unique(self.places.patient, return_index=True)
        rows = pd.Series(firsts, patients).reindex(range(self.patients), fill_value=-1).to_numpy(np.int32)
        kept = (each.take(rows[each.patient] >= 0) for each in self.readings.values())
        readings = (Readings(rows[own.patient], own.time.astype("f4"), own.value.astype("f4")) for own in kept)
        return SavedHistory(self.history, tuple(readings))

    def first_rows(self, groups: dict[str, Indices]) -> dict[str, Indices]:
        first = self.history.landmarks[0]
        return {f"{name} at {first:g}": rows[self.places.landmark[rows] == first] for name, rows in groups.items()}

    def _courses(self, features: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
        """Of the view rows at the last landmark, whose histories are the longest. `rows` are indexed by patient."""
        measures, end, parts = (
            {each.coding.name: each for each in self.history.measures},
            self.history.landmarks[-1],
            [],
        )
        counted = rows[(rows[LANDMARK] == end) & (rows["split"] == "view")]
        start = np.median([np.quantile(own.time, 0.01) for own in self.readings.values()])
        for anchor, ranked in features[features["q_value"] <= LEVEL].groupby("anchor", sort=False):
            rank = counted[anchor].rank(pct=True).reindex(range(self.patients)).to_numpy(float)
            owners = ranked["feature"].map(self.owners).dropna()
            # A measure that few patients have says little about them all.
            strengths = ranked["effect"][owners.index] * [measures[name].share for name in owners]
            for name in strengths.groupby(owners).max().nlargest(MEASURES).index:
                found = _course(measures[name], self.readings[name], rank, np.linspace(start, end, MOMENTS + 1))
                parts += [{"anchor": anchor} | each for each in found]
        return pd.DataFrame(parts, columns=Tables.COURSES.columns)

    def tables(self, tables: Frames, outcome: Outcome, horizons: Sequence[float]) -> dict[str, pd.DataFrame]:
        """Each row's landmark, the courses, and the observed risk from each landmark on."""
        rows, times = tables[Tables.ROWS].copy(), np.union1d(tables[Tables.COHORT_CURVE]["time"], horizons)
        rows.insert(2, LANDMARK, self.places.landmark)
        outcomes = {each: outcome.take(self.places.landmark == each) for each in self.history.landmarks}
        curves = (
            pd.DataFrame({LANDMARK: each, "time": times, "risk": 1 - event_free(own.take(own.known)).at(times)})
            for each, own in outcomes.items()
        )
        return {
            Tables.ROWS: rows,
            Tables.COURSES: self._courses(tables[Tables.FEATURES], rows.set_index(self.places.patient)),
            Tables.LANDMARK_CURVES: pd.concat(curves, ignore_index=True),
        }

    def summary(self, judge: Judge, predictions: Predictions, rivals: Mapping[str, Predictions]) -> Entries:
        history, ours = self.history, judge.harrell(predictions)
        gains = {name: ours - judge.harrell(rivals[name]) for name in self.smaller if name in rivals}
        own: HistorySummary = {
            "landmarks": list(history.landmarks),
            "at_risk": [int((self.places.landmark == each).sum()) for each in history.landmarks],
            "patients": self.patients,
            "measures": len(history.measures),
            "summaries": len(history.owners),
            "recent": history.recent,
            "window": self.window,
            "gains": {name: list(gain.estimate(judge.own)) for name, gain in gains.items()},
        }
        return {"history": own}


def _followed(table: Table, settings: CohortSettings) -> tuple[Followed, dict[str, Lines]]:
    """With the measures' lines. A column that a flag has claimed is no measure."""
    id, until = table.find(str(settings.id), "--id"), settings.landmarks[-1]
    time = settings.history_time or start_column(table, read_ids(table, id), settings)
    columns = HistoryColumns(id, time, several(settings.long), settings.start, settings.date_order)
    claimed = [settings.time, settings.event, settings.start, settings.entry, settings.weights, settings.strata]
    besides = [name for name in (*claimed, settings.text, settings.split) if name is not None]
    if settings.history is not None:
        followed = with_history(table, settings.history, columns, settings)
        return followed, followed.rows.measures(until, besides)
    followed = as_history(table, columns, settings)
    lines = followed.rows.measures(until, [*besides, *fixed_columns(followed.rows, followed.table, until)])
    own = {table.match(name) for name in (time, *columns.long)} - {table.match(name) for name in besides}
    return followed.without({*lines, *filter(None, own)}), lines


def _tracked(
    lines: Mapping[str, Lines], may_teach: Mask, dictionary: Dictionary, settings: CohortSettings
) -> tuple[dict[str, Tracked], dict[str, str]]:
    """And why any measure is left out. Nothing is asked about one that the user leaves out."""
    found, left_out, drop = {}, {}, set(several(settings.drop))
    for name, own in lines.items():
        if dictionary[name].type in ("ignore", "describe") or name in drop or is_among(name, drop - set(lines)):
            continue
        is_category = is_among(name, several(settings.categorical))
        column, why = measure_column(name, own.take(may_teach[own.patient]), dictionary, is_category=is_category)
        if why:
            left_out[name] = why
        else:
            found[name] = track(column)
    return found, left_out


def _learned(
    measures: Mapping[str, Tracked], lines: Mapping[str, Lines], taught: Sequence[tuple[float, Mask]]
) -> tuple[list[Tracked], dict[str, Readings], float, list[Notice]]:
    """The measures with their summaries, their readings, the time that is recent, and what reading them showed."""
    readings, wild, columns = {}, {}, []
    for name, measure in measures.items():
        column, readings[name], wild[name] = measure.read(lines[name])
        columns.append(column)
    (landmark, teaches), counts = taught[0], list[Vector]()
    times = (own.time[(own.time <= landmark) & teaches[own.patient]] for own in readings.values())
    recent = RECENT * float(landmark - np.median([np.quantile(own, 0.01) for own in times if len(own)] or [landmark]))
    found = [with_summaries(measure, readings[name], taught, recent, counts) for name, measure in measures.items()]
    return found, readings, recent, [*wording.wild(wild), *reading_notices(columns)]


def _chosen(
    measures: Sequence[Tracked], unused: Iterable[str], table: Table, settings: CohortSettings
) -> tuple[tuple[Tracked, ...], CohortSettings]:
    """Without what is dropped. In an option, a measure stands for all its summaries. --features that names none of
    them is about the table alone."""
    names = {name: list[str]() for name in unused} | {measure.coding.name: measure.names for measure in measures}
    made = [name for own in names.values() for name in own]
    whole = table.with_empty([*names, *made])

    def columns(patterns: object, option: str) -> list[str]:
        found = whole.find_all(several(patterns), option)
        return [
            each for name in found for each in (*names.get(name, ()), *[name] * (name in table.columns or name in made))
        ]

    features, drop = columns(settings.features, "--features"), columns(settings.drop, "--drop")
    wanted = (set(features) & set(made) or set(made)) - set(drop)
    kinds = (
        tuple(kind for kind, name in zip(each.kinds, each.names, strict=True) if name in wanted) for each in measures
    )
    own = [name for name in features if name not in made] + [name for name in made if name in wanted]
    return tuple(replace(each, kinds=kept) for each, kept in zip(measures, kinds, strict=True) if kept), replace(
        settings,
        features=None if settings.features is None else own,
        drop=[name for name in drop if name not in made],
        vouch=[name for name in columns(settings.vouch, "--vouch") if name in wanted or name not in made],
        categorical=[name for name in columns(settings.categorical, "--categorical") if name not in made],
    )


def _entries(history: History) -> dict[str, Entry]:
    return {
        name: Entry(summary_name(kind, each.label), type="category" if each.is_category(kind) else "number")
        for each in history.measures
        for kind, name in zip(each.kinds, each.names, strict=True)
    }


def _window_notices(outcome: Outcome, places: Places, horizons: Sequence[float]) -> list[Notice]:
    """A landmark's baseline hazard is its own. It is 0 without events, and flat past the end of its follow-up."""
    window, ends = max(horizons), {}
    for landmark in np.unique(places.landmark).tolist():
        own = outcome.take(places.landmark == landmark)
        if not own.event[own.time <= window].any():
            raise InputError(
                f"Nobody at risk at the landmark {landmark:g} has the event within {window:g} of it. Choose another "
                "landmark, or a longer --horizon."
            )
        ends[landmark] = float(own.time.max())
    return wording.short({landmark: end for landmark, end in ends.items() if end < window})


def landmark_rows(table: Table, roles: Indices, settings: CohortSettings) -> Rows | None:
    """Test rows teach nothing, not even which readings are usual."""
    if not settings.landmarks:
        return None
    (followed, lines), landmarks = _followed(table, settings), settings.landmarks
    dictionary = read_dictionary(settings.dictionary, followed.table.with_empty(list(lines)))
    table, roles = followed.table.declaring(dictionary.codes), roles[followed.firsts]
    read = read_outcome(table, settings, followed.ids, settings.time_unit or "")
    doubts = require_scale(followed.rows, read.outcome, settings.time_unit or read.unit, landmarks[0])
    counted = followed.at_risk(read.outcome, landmarks)
    may_teach = np.isin(roles, [Role.ANY, Role.TRAIN, Role.VALIDATION])
    may_teach |= not may_teach.any()
    future = [] if settings.history is None else future_columns(followed.rows, read.outcome)
    lines = {
        name: replace(own, cells=own.cells.declaring(dictionary.codes))
        for name, own in lines.items()
        if name not in future
    }
    measures, left_out = _tracked(lines, may_teach, dictionary, settings)
    taught = [(landmark, own & may_teach) for landmark, own in zip(landmarks, counted, strict=True)]
    learned, readings, recent, notices = _learned(measures, lines, taught)
    chosen, named = _chosen(learned, lines, table, settings)
    if not chosen:
        why = "".join(f" {each.message}" for each in wording.left_out(left_out))
        raise InputError(f"No measure of {followed.rows.file.name} tells patients apart by the landmark.{why}")
    unused = tuple(name for name in lines if name not in {each.coding.name for each in chosen})
    usual, is_table = pace(followed.rows, landmarks[0]), settings.history is None
    history = History(followed.rows.columns, landmarks, chosen, recent, usual, is_table, settings.strata, unused)
    places, readings = Places.of(landmarks, counted), {each.coding.name: readings[each.coding.name] for each in chosen}
    table = history.table(table, readings, places)
    left_out |= {each.coding.name: "alike in nearly all patients" for each in learned if not each.kinds}
    notices += [*followed.rows.notices, *wording.left_out(left_out | dict.fromkeys(future, "known only afterwards"))]
    notices += wording.away(int(np.isfinite(seen_until := followed.seen_until(places)).sum()))
    outcome = history.outcome(read.outcome, table, places, seen_until)
    # By default the main horizon is the longest: one further on would leave the follow-up all but uncut.
    rounded = own_horizons(outcome, settings.time_unit or read.unit)
    horizons = given_horizons(settings.horizon, 0, outcome.time.max()) or tuple(
        at for at in rounded if at <= rounded[0]
    )
    notices += _window_notices(outcome, places, horizons)
    return Rows(
        table,
        roles[places.patient],
        replace(dictionary, entries=dictionary.entries | _entries(history)),
        replace(named, strata=history.stratum_column, horizon=horizons),
        Landmarked(history, readings, places, len(followed.ids), max(horizons)),
        {LANDMARK: "the landmark"},
        replace(read, outcome=outcome, notices=(*read.notices, *doubts, *notices)),
        max(horizons),
    )
